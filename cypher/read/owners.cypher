MATCH (n:Asset) WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g
WITH n, coalesce(CASE WHEN n.pending <= $g THEN n.next_owners END, n.owners) AS owners
WHERE size(owners) > 0
RETURN collect([n.id, owners]) AS rows
