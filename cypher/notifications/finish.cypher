MATCH (delivery:Delivery {status: 'sending', claim: $claim})
SET delivery.status = CASE WHEN $is_sent THEN 'sent'
                           WHEN delivery.attempts < $max_attempts THEN 'queued'
                           ELSE 'failed' END,
    delivery.claim = null, delivery.outcome = $outcome,
    delivery.digest_id = CASE WHEN $keep_digest THEN delivery.digest_id END,
    delivery.due_at = datetime.realtime() + duration({milliseconds: $delay_ms})
