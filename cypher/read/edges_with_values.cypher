// The edges that pass a value on into the columns $ids.
UNWIND $ids AS id
MATCH (source)-[d:DERIVES]->(:Column {id: id})<-[h:HAS_COLUMN]-()
WHERE coalesce(d.until, $g + 1) > $g AND d.since <= $g AND d.holds_value
  AND coalesce(h.until, $g + 1) > $g AND h.since <= $g
RETURN collect([source.id, id, d.copy, d.disguise, h.status = 'traced']) AS rows
