"""One function for each question, which returns the whole answer with its blind spots."""
