MATCH (delivery:Delivery {channel: $channel, recipient: $recipient})
WHERE delivery.status IN ['queued', 'sending']
RETURN delivery.id AS id, delivery.digest_id AS digest_id
ORDER BY id
