// While a delivery is being sent, `due_at` is the end of its lease. After a failure it is the end of
// the pause. Either holds back all that the recipient has coming, which keeps the order.
MATCH (delivery:Delivery) WHERE delivery.status IN ['queued', 'sending']
WITH delivery.channel AS channel, delivery.recipient AS recipient,
     coalesce(max(CASE WHEN delivery.attempts > 0 THEN delivery.due_at END), min(delivery.due_at))
       AS due_at
WHERE due_at <= datetime.realtime()
RETURN channel, recipient
ORDER BY due_at
LIMIT 1
