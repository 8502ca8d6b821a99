"""What query history says: who reads a table or a field, and what nobody reads."""
