// Each asset with every edge that ends at it or at its columns.
UNWIND $ids AS id
MATCH (n:Asset {id: id}) WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g
RETURN id,
  coalesce(CASE WHEN n.pending <= $g THEN n.next_type END, n.type) AS type,
  coalesce(CASE WHEN n.pending <= $g THEN n.next_name END, n.name) AS name,
  coalesce(CASE WHEN n.pending <= $g THEN n.next_facts END, n.facts) AS facts,
  coalesce(CASE WHEN n.pending <= $g THEN n.next_gaps END, n.gaps) AS gaps,
  [(n)-[r:HAS_COLUMN]->(c) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), column: c.id}] AS has_column,
  [(n)<-[r:FEEDS]-(s) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), source: s.id}] AS feeds,
  [(n)<-[r:SUGGESTS]-(s) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), source: s.id}] AS suggests,
  [(n)<-[r:INFLUENCES]-(s) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), source: s.id}] AS influences,
  [(n)<-[r:NAMED_BY]-(s) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), source: s.id}] AS named_by,
  [(n)-[h:HAS_COLUMN]->(c)<-[r:DERIVES]-(s)
    WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
      AND coalesce(r.until, $g + 1) > $g AND r.since <= $g |
    r {.*, element: elementId(r), source: s.id, target: c.id}] AS derives
