UNWIND $costs AS row
MERGE (cost:JobCost {id: row.id})
SET cost = row {.*, at: datetime(row.at)}
