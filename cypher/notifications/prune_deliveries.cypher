MATCH (delivery:Delivery) WHERE delivery.at < $before
WITH delivery LIMIT 10000
DELETE delivery
RETURN count(*) AS deleted
