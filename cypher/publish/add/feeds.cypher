UNWIND $rows AS row
MATCH (source:Asset {id: row[0]}), (asset:Asset {id: row[-1]})
CREATE (source)-[:FEEDS {since: $next, starred: row[1], traced: row[2]}]->(asset)
RETURN count(*) AS applied
