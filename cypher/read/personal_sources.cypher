// For each of $ids that is personal data or takes its value from some: the flagged columns behind it.
UNWIND $ids AS id
MATCH (column:Column {id: id})
CALL (column) {
  RETURN column AS n
  UNION
  MATCH p = (column)<-[:DERIVES*1..20]-(n)
  WHERE all(r IN relationships(p) WHERE coalesce(r.until, $g + 1) > $g AND r.since <= $g
                                    AND r.holds_value)
  RETURN DISTINCT n
}
MATCH ()-[h:HAS_COLUMN]->(n) WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
OPTIONAL MATCH (flag:ColumnFlag {id: n.id})
WITH id, n WHERE coalesce(flag.personal_data, h.tagged, false)
WITH id, collect(DISTINCT n.id) AS flagged
RETURN collect([id, flagged]) AS rows
