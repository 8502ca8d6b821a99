OPTIONAL MATCH (compiler:Compiler {name: 'compiler'})
OPTIONAL MATCH (graph:Graph {name: 'lineage'})
RETURN coalesce(compiler.requested, 0) > coalesce(compiler.served, 0) AS requested,
       coalesce(compiler.allow_empty, 0) > coalesce(compiler.served, 0) AS allow_empty,
       compiler.workspace AS workspace,
       (datetime.realtime().epochMillis - compiler.last_start) / 1000.0 AS idle_seconds,
       compiler.last_success AS last_success, compiler.sources AS sources,
       coalesce(graph.generation, 0) AS generation, graph.published AS published
