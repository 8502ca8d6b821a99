MATCH (origin:Column {id: $id})
MATCH p = (origin)-[:DERIVES*1..20]-(n)
WHERE all(r IN relationships(p) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g
                                  AND r.copy AND all(w IN coalesce(r.wrappers, []) WHERE w IN $kinds))
WITH origin, n, min(length(p)) AS distance
WHERE n <> origin
WITH n, distance ORDER BY distance, n.id LIMIT $limit
MATCH (asset)-[h:HAS_COLUMN]->(n) WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
WITH asset, h, n, distance ORDER BY distance, n.id
RETURN collect([asset.id, h.path, distance]) AS rows
