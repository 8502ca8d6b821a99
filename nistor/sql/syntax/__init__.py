"""Text to syntax trees. sqlglot tokenizes and parses expressions; clauses are read here."""
