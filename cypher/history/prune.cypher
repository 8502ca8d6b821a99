// Deletes a batch of what no answer reads: what has aged out, and what was never published.
OPTIONAL MATCH (graph:Graph {name: 'lineage'})
WITH coalesce(graph.history_from, 0) AS first, coalesce(graph.generation, 0) AS last
CALL (first, last) {
  MATCH (past:Past) WHERE past.generation <= first
    AND NOT (past:PastGeneration AND past.generation = first)
  RETURN past
  UNION
  MATCH (past:Past) WHERE past.generation > last RETURN past
}
WITH past LIMIT $limit
DELETE past
RETURN count(*) AS deleted
