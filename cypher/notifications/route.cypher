// Of two schedulers that route one notice, the second finds it gone.
MERGE (latch:Latch {name: 'notifications'})
SET latch.turn = coalesce(latch.turn, 0) + 1
WITH latch
MATCH (notice:Notice {id: $id})
DELETE notice
WITH latch
UNWIND $deliveries AS properties
MERGE (delivery:Delivery {id: properties.id})
ON CREATE SET delivery = properties, delivery.due_at = $due_at
