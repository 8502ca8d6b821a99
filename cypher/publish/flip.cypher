MERGE (graph:Graph {name: 'lineage'})
WITH graph, datetime.realtime().epochMillis AS now,
     coalesce(graph.history_to = graph.generation, false) AS has_history
// Times must rise with the generations, even if a server's clock is set back.
WITH graph, has_history,
     coalesce($at, CASE WHEN graph.published >= now THEN graph.published + 1 END, now) AS at
FOREACH (_ IN CASE WHEN $is_news OR NOT has_history THEN [1] ELSE [] END |
  CREATE (:Past:PastGeneration {
    generation: $next, number: $next, at: at,
    health_before: CASE WHEN graph.health <> $health THEN graph.health END
  })
)
SET graph.generation = $next, graph.health = $health, graph.coverage = $coverage,
    graph.published = at, graph.commit = coalesce($commit, graph.commit), graph.history_to = $next,
    graph.history_from = CASE WHEN has_history THEN graph.history_from ELSE $next END
// A run that failed has no `$run`: it only marks the graph stale.
WITH graph WHERE $run IS NOT NULL
CALL () {
  MATCH (earlier:EarlierShelf)
  DELETE earlier
}
// In the same transaction, so that no generation is without the record of what it changed.
MATCH (compiler:Compiler {name: 'compiler'}), (run:Run {number: $run.number})
SET run.record = $run.record, run.changed = true,
    compiler.sources = $run.sources, compiler.last_success = graph.published
