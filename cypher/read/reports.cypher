MATCH (shelf:Shelf) WHERE shelf.name STARTS WITH $prefix
RETURN shelf.key AS key, shelf.name AS name, shelf.data AS data
