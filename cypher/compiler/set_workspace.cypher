MATCH (compiler:Compiler {name: 'compiler'})
SET compiler.workspace = $workspace
