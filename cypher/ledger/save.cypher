// One round trip stores the writes and their costs, and finds which of $written trigger a rule.
CALL () {
  UNWIND $rows AS row
  MATCH (write:Write {id: row.id})
  SET write = row {.*, at: datetime(row.at)}
}
CALL () {
  UNWIND $costs AS row
  MERGE (cost:JobCost {id: row.id})
  SET cost = row {.*, at: datetime(row.at)}
}
WITH $written AS written WHERE written <> []
MATCH (rule:Rule {status: 'active'})
UNWIND [id IN rule.triggers WHERE id IN written] AS id
RETURN collect(DISTINCT id) AS triggers
