// What changed in the nodes $ids or through their SQL, in the generations after $then.
UNWIND $ids AS id
CALL (id) {
  MATCH (change:PastChange {node: id}) RETURN change
  UNION
  MATCH (change:PastChange {via: id}) RETURN change
}
WITH DISTINCT change WHERE $then < change.generation <= $g
MATCH (record:PastGeneration {generation: change.generation})
RETURN record.at AS at, record.number AS number, change.data AS data
