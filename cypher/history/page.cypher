MATCH (past:Past) WHERE $after < past.generation <= $until
RETURN [label IN labels(past) WHERE label <> 'Past'][0] AS label, properties(past) AS properties
ORDER BY past.generation, label, past.asset, past.node, past.via
