MATCH (latch:Latch {name: 'access'})
SET latch.configured_hash = $hash, latch.imported_hashes = null
