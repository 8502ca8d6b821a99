// Beside the one node for the whole ledger, a table has its own once a record of it was unreadable.
UNWIND $gaps AS gap
MERGE (ledger:Ledger {id: gap.asset})
SET ledger.unread_at = CASE WHEN ledger.unread_at > gap.at THEN ledger.unread_at ELSE gap.at END
