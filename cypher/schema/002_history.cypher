CREATE INDEX past_generation IF NOT EXISTS FOR (n:Past) ON (n.generation);
CREATE INDEX past_asset IF NOT EXISTS FOR (n:PastAsset) ON (n.asset);
CREATE INDEX past_change_node IF NOT EXISTS FOR (n:PastChange) ON (n.node);
CREATE INDEX past_change_via IF NOT EXISTS FOR (n:PastChange) ON (n.via);
CREATE INDEX past_generation_at IF NOT EXISTS FOR (n:PastGeneration) ON (n.at);
CREATE INDEX past_generation_number IF NOT EXISTS FOR (n:PastGeneration) ON (n.generation);
// The history of a graph that has none starts now. The SET locks out another replica.
MATCH (graph:Graph {name: 'lineage'}) WHERE graph.generation > 0
SET graph.history_from = coalesce(graph.history_from, graph.generation),
    graph.history_to = coalesce(graph.history_to, graph.generation)
MERGE (first:Past:PastGeneration {generation: graph.history_from})
ON CREATE SET first.number = graph.generation, first.at = datetime.realtime().epochMillis;
