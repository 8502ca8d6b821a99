// Each column's asset, path and type, with the value edges that end at it.
UNWIND $ids AS id
MATCH (asset)-[h:HAS_COLUMN]->(column:Column {id: id})
WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
RETURN collect([id, asset.id, h.path, h.type, h.status,
  [(column)<-[d:DERIVES]-(source) WHERE coalesce(d.until, $g + 1) > $g AND d.since <= $g |
    [source.id, d.via, d.expression, d.copy, coalesce(d.wrappers, [])]]
]) AS rows
