UNWIND $ids AS id
MATCH (asset:Asset {id: id})
CALL (asset) {
  // An asset that is new in this generation has nothing old.
  WITH asset WHERE asset.since < asset.pending
  CALL (asset) {
    MATCH (asset)-[:HAS_COLUMN]->()<-[edge:DERIVES]-() WHERE edge.until <= $g
    WITH DISTINCT edge
    DELETE edge
  }
  CALL (asset) {
    MATCH (asset)<-[edge:FEEDS|SUGGESTS|INFLUENCES|NAMED_BY]-() WHERE edge.until <= $g
    DELETE edge
  }
  MATCH (asset)-[edge:HAS_COLUMN]->(column) WHERE edge.until <= $g
  DELETE edge
  WITH column WHERE NOT (column)<-[:HAS_COLUMN]-()
  DETACH DELETE column
}
CALL (asset) {
  WITH asset WHERE asset.until IS NULL
  REMOVE asset:Table:View:Process:Report:Service
  SET asset:$(asset.next_label),
      asset.type = coalesce(asset.next_type, asset.type),
      asset.name = coalesce(asset.next_name, asset.name),
      asset.facts = coalesce(asset.next_facts, asset.facts),
      asset.gaps = coalesce(asset.next_gaps, asset.gaps),
      asset.search = coalesce(asset.next_search, asset.search),
      asset.owners = asset.next_owners,
      asset.counts = asset.next_counts,
      asset.placeholder = asset.next_placeholder,
      asset.fingerprint = asset.next_fingerprint
  REMOVE asset.pending, asset.next_type, asset.next_name, asset.next_facts, asset.next_gaps,
         asset.next_label, asset.next_counts, asset.next_placeholder, asset.next_fingerprint,
         asset.next_owners, asset.next_search
}
WITH asset WHERE asset.until IS NOT NULL
DETACH DELETE asset
