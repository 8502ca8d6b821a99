// What went into the asset changed, and the asset did not.
UNWIND $rows AS row
MATCH (asset:Asset {id: row.id})
SET asset.fingerprint = row.fingerprint, asset.search = row.search
RETURN count(*) AS applied
