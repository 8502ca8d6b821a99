// The health of the generation $then, if it has changed since.
MATCH (record:PastGeneration) WHERE $then < record.generation <= $g AND record.health_before IS NOT NULL
RETURN record.health_before AS health
ORDER BY record.generation LIMIT 1
