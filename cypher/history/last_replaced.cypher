MATCH (past:PastAsset {asset: $id}) WHERE $then < past.generation <= $g
MATCH (record:PastGeneration {generation: past.generation})
RETURN max(record.at) AS at
