MATCH (shelf:Shelf) WHERE shelf.key IN $keys
RETURN shelf.key AS key, shelf.data AS data
