UNWIND $tables AS table
MATCH (ledger:Ledger {id: table[1]}) WHERE ledger.unread_at >= $since
RETURN collect(table[0]) AS ids
