// Every edge out of the columns $ids, with the node whose SQL or lineage makes it.
UNWIND $ids AS id
MATCH (column:Column {id: id})
RETURN collect([id,
  [(column)-[d:DERIVES]->()<-[h:HAS_COLUMN]-(target)
   WHERE coalesce(d.until, $g + 1) > $g AND d.since <= $g
     AND coalesce(h.until, $g + 1) > $g AND h.since <= $g | [d.via, target.id, h.path, d.line]],
  [(column)-[i:INFLUENCES]->(target)
   WHERE coalesce(i.until, $g + 1) > $g AND i.since <= $g | [i.via, target.id, coalesce(i.columns, []), coalesce(i.clauses, [])]],
  [(column)-[n:NAMED_BY]->(node)
   WHERE coalesce(n.until, $g + 1) > $g AND n.since <= $g | [node.id, n.paths, n.clauses, n.lines]]
]) AS rows
