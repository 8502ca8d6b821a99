MATCH (shelf:Shelf {name: $name})
WITH shelf.key AS key ORDER BY key
RETURN collect(key) AS keys
