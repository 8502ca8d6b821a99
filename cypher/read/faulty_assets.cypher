// The assets whose facts may hold a diagnostic with one of $codes.
MATCH (n:Asset) WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g
WITH n, coalesce(CASE WHEN n.pending <= $g THEN n.next_facts END, n.facts) AS facts
WHERE facts CONTAINS '"diagnostics"' AND any(code IN $codes WHERE facts CONTAINS code)
RETURN n.id AS id, facts
