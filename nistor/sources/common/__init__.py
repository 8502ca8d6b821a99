"""What the readers of several tools have in common."""
