OPTIONAL MATCH (latch:Latch {name: 'notifications'})
RETURN latch.generation AS generation
