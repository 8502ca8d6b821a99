// The buckets that have changed since the last publish. One that is new since then has no data.
MATCH (shelf:EarlierShelf)
RETURN shelf.key AS key, shelf.name AS name, shelf.data AS data
