UNWIND $rows AS row
MATCH (source:Column {id: row[0]}), (target:Column {id: row[1]})
CREATE (source)-[:DERIVES {
  since: $next, via: row[2], expression: row[3], copy: row[4], wrappers: row[5],
  holds_value: row[6], line: row[7], disguise: row[8]
}]->(target)
RETURN count(*) AS applied
