// Lets readers into the earlier history that an import has written.
MATCH (graph:Graph {name: 'lineage'})
MATCH (record:PastGeneration {generation: graph.history_from})
SET record.health_before = $health_before, graph.history_from = $first
