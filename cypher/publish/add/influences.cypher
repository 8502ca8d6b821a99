UNWIND $rows AS row
MATCH (source:Column {id: row[0]}), (asset:Asset {id: row[-1]})
CREATE (source)-[:INFLUENCES {since: $next, via: row[1], clauses: row[2], columns: row[3]}]->(asset)
RETURN count(*) AS applied
