// Every step from a column back to its sources. Put your table and column on the next line.
WITH 'shop.marts.daily_revenue' AS table, 'revenue' AS path
MATCH (:Column {id: table + '#' + toLower(path)})<-[:DERIVES*0..]-(column)
WITH DISTINCT column
MATCH step = (:Asset)-[:HAS_COLUMN]->(source)-[derives:DERIVES]->(column)
MATCH owner = (column)<-[:HAS_COLUMN]-(:Asset)
RETURN step, owner, source.id AS source, column.id AS target, derives.expression AS expression
