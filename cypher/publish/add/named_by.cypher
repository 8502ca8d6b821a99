UNWIND $rows AS row
MATCH (source:Column {id: row[0]}), (asset:Asset {id: row[-1]})
CREATE (source)-[:NAMED_BY {since: $next, paths: row[1], clauses: row[2], lines: row[3]}]->(asset)
RETURN count(*) AS applied
