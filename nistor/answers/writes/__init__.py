"""What the ledger and BigQuery say of a table's writes and rows."""
