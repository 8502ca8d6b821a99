MATCH (shelf:Shelf {name: $name})
RETURN shelf.key AS key, shelf.data AS data
