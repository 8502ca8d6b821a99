// All that can change about a column is on this edge, so that it changes with the generation.
UNWIND $rows AS owned
MATCH (asset:Asset {id: owned.asset})
FOREACH (row IN owned.columns |
  MERGE (column:Column {id: row[0]})
  ON CREATE SET column.search = toLower(left(row[1], 4000))
  SET column.path = row[1]
  CREATE (asset)-[:HAS_COLUMN {
    since: $next, path: row[1], type: row[2], position: row[3], status: row[4], expression: row[5],
    primary_key: row[6], policy_tags: row[7], tagged: CASE WHEN size(row[7]) > 0 THEN true END
  }]->(column)
)
RETURN count(*) AS applied
