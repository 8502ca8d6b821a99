// The hash of each NISTOR_ADMIN_TOKEN in effect. There are several only from an import to the next start.
OPTIONAL MATCH (latch:Latch {name: 'access'})
RETURN [hash IN [latch.configured_hash] + coalesce(latch.imported_hashes, []) WHERE hash IS NOT NULL]
  AS hashes
