// What takes each of $ids back to the generation $then, step by step.
UNWIND $ids AS id
MATCH (past:PastAsset {asset: id}) WHERE $then < past.generation <= $g
WITH id, past ORDER BY past.generation DESC
RETURN id, collect(coalesce(past.undo, false)) AS steps
