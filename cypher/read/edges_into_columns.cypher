// What gives the columns of each of $ids their values, and what shapes its rows.
UNWIND $ids AS id
MATCH (n:Asset {id: id})
RETURN id,
  COLLECT {
    MATCH (n)-[h:HAS_COLUMN]->()<-[d:DERIVES]-(input)
    WHERE coalesce(h.until, $g + 1) > $g AND h.since <= $g
      AND coalesce(d.until, $g + 1) > $g AND d.since <= $g
    // Two patterns, as in column_sources.cypher.
    MATCH (input)<-[s:HAS_COLUMN]-(source) WHERE coalesce(s.until, $g + 1) > $g AND s.since <= $g
    RETURN [d.via, source.id, s.path, h.path, d.expression, d.copy AND coalesce(d.wrappers, []) = [], d.holds_value]
  } AS derives,
  [(n)<-[i:INFLUENCES]-()<-[s:HAS_COLUMN]-(source)
    WHERE coalesce(i.until, $g + 1) > $g AND i.since <= $g
      AND coalesce(s.until, $g + 1) > $g AND s.since <= $g
    | [i.via, source.id, s.path, coalesce(i.clauses, []), coalesce(i.columns, [])]
  ] AS influences
