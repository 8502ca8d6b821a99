// The reports as they are now give the graph that is published already.
MATCH (earlier:EarlierShelf)
DELETE earlier
