UNWIND $rows AS row
MATCH (source:Asset {id: row[0]}), (asset:Asset {id: row[-1]})
CREATE (source)-[:SUGGESTS {since: $next}]->(asset)
RETURN count(*) AS applied
