// Until the first publish nobody owns anything, so notices wait.
MATCH (graph:Graph {name: 'lineage'}) WHERE graph.generation > 0
MATCH (notice:Notice)
RETURN properties(notice) AS notice
ORDER BY notice.at
LIMIT $limit
