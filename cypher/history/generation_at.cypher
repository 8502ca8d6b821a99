// The generation that was current at a time.
MATCH (record:PastGeneration) WHERE record.at <= $at AND $first <= record.generation <= $g
RETURN record.generation AS generation, record.number AS number
ORDER BY record.at DESC LIMIT 1
