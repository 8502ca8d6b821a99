// A new asset is hidden by its `since`. An old one shows its `next_*` properties from the flip on.
UNWIND $rows AS row
MERGE (asset:Asset {id: row.id})
ON CREATE SET
  asset.since = $next, asset.type = row.type, asset.name = row.name, asset.facts = row.facts,
  asset.gaps = row.gaps, asset.search = row.search
ON MATCH SET
  asset.next_type = row.type, asset.next_name = row.name, asset.next_facts = row.facts,
  asset.next_gaps = row.gaps, asset.next_search = row.search
SET asset.pending = $next, asset.next_label = row.label, asset.next_counts = row.counts,
    asset.next_placeholder = row.placeholder, asset.next_fingerprint = row.fingerprint,
    asset.next_owners = row.owners
RETURN count(*) AS applied
