OPTIONAL MATCH (graph:Graph {name: 'lineage'})
RETURN graph[$part] AS part
