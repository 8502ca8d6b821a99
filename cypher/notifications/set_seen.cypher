MATCH (latch:Latch {name: 'notifications'})
SET latch.generation = $generation, latch.faults = $faults
