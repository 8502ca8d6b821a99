UNWIND $ids AS id
MATCH (asset:Asset {id: id})
RETURN collect([asset.id, asset.fingerprint, asset.type, asset.placeholder, asset.counts]) AS assets
