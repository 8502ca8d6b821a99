"""What a node, a rule, an incident or a change to a field reaches."""
