// The columns of the tables $ids: whether an asset reads each, and the paths that assets name it by.
// To unnest an array of structs names all of their fields, and reads none.
// A column that a user has flagged as a primary key counts as read.
UNWIND $ids AS id
MATCH (:Asset {id: id})-[h:HAS_COLUMN]->(column) WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
WITH id, h, column,
  [(column)-[n:NAMED_BY]->() WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g | n] AS names
WITH id, h, names, (
  any(n IN names WHERE any(clause IN n.clauses WHERE clause <> 'unnest'))
  OR EXISTS { MATCH (flag:ColumnFlag {id: column.id}) WHERE flag.primary_key }
  OR EXISTS {
    (column)-[r:DERIVES|INFLUENCES]->() WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g
  }
) AS is_read
ORDER BY h.position
RETURN id, collect([h.path, h.type, is_read, reduce(all = [], n IN names | all + n.paths)]) AS columns
