MERGE (entry:AuditEntry {id: $entry.id})
SET entry = $entry
