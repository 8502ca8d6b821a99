UNWIND $ids AS id
MATCH (n:Asset {id: id}) WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g
WITH id, CASE WHEN n.pending <= $g THEN n.next_owners ELSE n.owners END AS owners
WHERE size(owners) > 0
RETURN collect([id, owners]) AS rows
