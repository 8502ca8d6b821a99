"""A folder of the user's: its `nistor.toml`, its files and their owners."""
