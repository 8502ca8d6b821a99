// One asset of the published generation, in one round trip. No row if it is missing, or if a publish
// overtook the read. The aggregation makes the second look at the generation come last.
MATCH (graph:Graph {name: 'lineage'})
WITH graph.generation AS g
MATCH (n:Asset {id: $node_id}) WHERE coalesce(n.until, g + 1) > g AND n.since <= g
WITH g, collect({
  id: n.id,
  type: coalesce(CASE WHEN n.pending <= g THEN n.next_type END, n.type),
  name: coalesce(CASE WHEN n.pending <= g THEN n.next_name END, n.name),
  facts: coalesce(CASE WHEN n.pending <= g THEN n.next_facts END, n.facts)
}) AS found
MATCH (after:Graph {name: 'lineage'}) WHERE after.generation = g
RETURN g AS generation, found[0] AS asset
