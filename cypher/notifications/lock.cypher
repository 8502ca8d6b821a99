// Schedulers take turns. The latch also keeps the faults of the last generation that one looked at.
MERGE (latch:Latch {name: 'notifications'})
SET latch.turn = coalesce(latch.turn, 0) + 1
RETURN latch.generation AS generation, latch.faults AS faults
