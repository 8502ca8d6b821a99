UNWIND $rows AS row
MERGE (shelf:Shelf {key: row.key})
// What the published graph was made from is set aside, until a publish has taken in the change.
FOREACH (_ IN CASE WHEN $name STARTS WITH 'report:' THEN [1] ELSE [] END |
  MERGE (earlier:EarlierShelf {key: row.key})
  ON CREATE SET earlier.name = $name, earlier.data = shelf.data
)
SET shelf.name = $name, shelf.data = row.data
WITH shelf WHERE shelf.data IS NULL
DELETE shelf
