MATCH (graph:Graph {name: 'lineage'})
SET graph.history_from = $first
