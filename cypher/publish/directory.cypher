MERGE (graph:Graph {name: 'lineage'})
SET graph += $parts
