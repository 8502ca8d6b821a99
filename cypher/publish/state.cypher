OPTIONAL MATCH (graph:Graph {name: 'lineage'})
RETURN coalesce(graph.generation, 0) AS generation, graph.health AS health,
       graph.coverage AS coverage, graph.commit AS commit
