MATCH (record:PastGeneration {generation: $generation})
MATCH (change:Past {generation: $generation}) WHERE change:PastChange
RETURN record.at AS at, record.number AS number, change.data AS data
ORDER BY change.node LIMIT $limit
