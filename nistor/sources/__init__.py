"""A module or package for each tool. docs/adding-a-source.md says how to add one."""
