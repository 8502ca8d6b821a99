MERGE (compiler:Compiler {name: 'compiler'})
SET compiler.requested = coalesce(compiler.requested, 0) + 1
SET compiler.allow_empty = CASE WHEN $allow_empty THEN compiler.requested
                                ELSE compiler.allow_empty END
RETURN compiler.requested AS ticket
