UNWIND $ids AS id
MATCH (:Asset {id: id})-[h:HAS_COLUMN]->(column) WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
OPTIONAL MATCH (flag:ColumnFlag {id: column.id})
WITH id, h, flag ORDER BY h.position
RETURN id, collect([
  h.path, h.type, h.status, h.expression, coalesce(h.policy_tags, []),
  coalesce(flag.primary_key, h.primary_key),
  coalesce(flag.personal_data, h.tagged, false)
]) AS columns
