// History has no edges, so no query of today's graph can stray into it.
UNWIND $rows AS row
CREATE (past:Past:$(row.label))
SET past = row.properties
RETURN count(*) AS applied
