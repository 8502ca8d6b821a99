// Every value edge into the columns of $ids. With $sources, only from those assets.
UNWIND $ids AS id
MATCH (:Asset {id: id})-[h:HAS_COLUMN]->()<-[d:DERIVES]-(input)
WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
  AND coalesce(d.until, $g + 1) > $g AND d.since <= $g
// One pattern never uses an edge twice, and `s` is `h` for a column that is computed from itself.
MATCH (input)<-[s:HAS_COLUMN]-(source)
WHERE coalesce(s.until, $g + 1) > $g AND s.since <= $g
  AND ($sources IS NULL OR source.id IN $sources)
RETURN collect([source.id, s.path, id, h.path, d.via, d.expression, d.copy, coalesce(d.wrappers, [])]) AS rows
