// One word is in the column's path. The others may be in its asset's id, or span the two.
MATCH (column:Column) WHERE column.search CONTAINS $word
MATCH (n)-[h:HAS_COLUMN]->(column)
WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
WITH n, h, replace(replace(toLower(column.id), '[]', ''), '#', '.') AS dotted
WHERE all(word IN $words WHERE dotted CONTAINS word)
WITH n, h LIMIT $candidates
RETURN collect([
  n.id,
  coalesce(CASE WHEN n.pending <= $g THEN n.next_type END, n.type),
  coalesce(CASE WHEN n.pending <= $g THEN n.next_name END, n.name),
  h.path
]) AS rows
