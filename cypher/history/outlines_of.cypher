// Every earlier form of each of $ids, from the generation $then on.
UNWIND $ids AS id
MATCH (past:PastAsset {asset: id}) WHERE $then < past.generation <= $g
RETURN collect(past.outline) AS outlines
