MATCH (delivery:Delivery) WHERE $status IS NULL OR delivery.status = $status
RETURN properties(delivery) AS delivery
ORDER BY delivery.at DESC, delivery.id
SKIP $offset LIMIT $limit
