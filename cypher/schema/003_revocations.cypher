CREATE CONSTRAINT revocation_id IF NOT EXISTS FOR (n:Revocation) REQUIRE n.id IS UNIQUE;
// Earlier formats kept no revocations, so any user may have had one since any earlier export.
MATCH (user:User)
MERGE (revocation:Revocation {id: 'before-format-3:' + user.name})
ON CREATE SET revocation.user = user.name, revocation.at = datetime(), revocation.is_deletion = false;
MATCH (entry:AuditEntry {action: 'delete_user'})
MERGE (revocation:Revocation {id: entry.id})
ON CREATE SET revocation.user = entry.subject, revocation.at = entry.at, revocation.is_deletion = true;
