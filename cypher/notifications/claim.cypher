MATCH (delivery:Delivery) WHERE delivery.id IN $ids
SET delivery.status = 'sending', delivery.claim = $claim, delivery.attempts = delivery.attempts + 1,
    delivery.digest_id = $digest_id,
    delivery.due_at = datetime.realtime() + duration({seconds: $lease_seconds})
RETURN properties(delivery) AS delivery
ORDER BY delivery.at, delivery.id
