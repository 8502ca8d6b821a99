// Changes to users take turns, or two administrators could each remove the other.
MERGE (latch:Latch {name: 'access'})
SET latch.turn = coalesce(latch.turn, 0) + 1
