MATCH (shelf:Shelf) WHERE shelf.name STARTS WITH $prefix
RETURN collect(DISTINCT shelf.name) AS names
