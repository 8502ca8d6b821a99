// `IS NOT NULL` lets the index give the order.
MATCH (entry:AuditEntry)
WHERE entry.at IS NOT NULL
  AND ($user IS NULL OR entry.user = $user)
  AND ($subject IS NULL OR $subject IN [entry.subject, entry.subject_name])
RETURN properties(entry) AS entry
ORDER BY entry.at DESC
SKIP $offset LIMIT $limit
