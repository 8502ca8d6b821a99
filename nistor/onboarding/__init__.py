"""`nistor init`: a first look at a folder, and the `nistor.toml` that it calls for."""
