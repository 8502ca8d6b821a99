// A plan from when a first load had written few edges would go through every node for each asset.
CYPHER replan=force
UNWIND $ids AS id
MATCH (asset:Asset {id: id})
CALL (asset) {
  CALL (asset) {
    MATCH (asset)-[:HAS_COLUMN]->()<-[edge:DERIVES]-() RETURN edge
    UNION
    MATCH (asset)<-[edge:FEEDS|SUGGESTS|INFLUENCES|NAMED_BY]-() RETURN edge
  }
  REMOVE edge.until
  WITH edge WHERE edge.since > $g
  DELETE edge
}
CALL (asset) {
  MATCH (asset)-[edge:HAS_COLUMN]->(column)
  REMOVE edge.until
  WITH edge, column WHERE edge.since > $g
  DELETE edge
  WITH column WHERE NOT (column)<-[:HAS_COLUMN]-()
  DETACH DELETE column
}
REMOVE asset.pending, asset.until, asset.next_type, asset.next_name, asset.next_facts,
       asset.next_gaps, asset.next_label, asset.next_counts, asset.next_placeholder,
       asset.next_fingerprint, asset.next_owners, asset.next_search
WITH asset WHERE asset.since > $g
DETACH DELETE asset
