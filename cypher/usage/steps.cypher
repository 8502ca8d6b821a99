// The steps after the key $after, newest first. With $keys, only those.
MATCH (shelf:Shelf {name: $name})
WHERE shelf.key > $after AND ($keys IS NULL OR shelf.key IN $keys)
RETURN shelf.data AS data ORDER BY shelf.key DESC
