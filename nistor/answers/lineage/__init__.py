"""Where assets and columns come from, and what they feed."""
