// The columns that hold the same field. Put your table and column on the next line.
WITH 'shop.raw.orders' AS table, 'customer.id' AS path
MATCH (origin:Column {id: table + '#' + toLower(path)})
// To leave out TRIM, CAST and the like, add `AND coalesce(r.wrappers, []) = []` after `r.copy`.
MATCH p = (origin)-[:DERIVES*0..]-(column) WHERE all(r IN relationships(p) WHERE r.copy)
WITH column, min(length(p)) AS distance
MATCH (asset)-[has:HAS_COLUMN]->(column)
RETURN asset, has, column, distance
ORDER BY distance, column.id
