// No row until the first publish, nor while a compiler that keeps no history has published last.
MATCH (graph:Graph {name: 'lineage'}) WHERE graph.history_to = graph.generation
MATCH (first:PastGeneration {generation: graph.history_from})
RETURN first.generation AS first, first.at AS begins
