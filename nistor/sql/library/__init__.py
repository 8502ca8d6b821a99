"""What BigQuery has built in, as data."""
