"""Outside formats that several parts read."""
