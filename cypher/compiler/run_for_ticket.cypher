MATCH (run:Run) WHERE run.ticket >= $ticket AND NOT run.status IN ['running', 'interrupted']
RETURN run.number AS number, run.status AS status, run.started AS started, run.record AS record
ORDER BY number LIMIT 1
