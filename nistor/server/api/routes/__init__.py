"""One module a topic, each with a list of `handlers` that is served under /api/v1."""
