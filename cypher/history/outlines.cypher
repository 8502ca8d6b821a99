// Each asset that has changed since the generation $then, as it was then. Null if it was not there.
MATCH (past:Past) WHERE $then < past.generation <= $g AND past:PastAsset
WITH past ORDER BY past.generation
WITH past.asset AS asset, head(collect(past)) AS earliest
RETURN collect([asset, earliest.outline]) AS rows
