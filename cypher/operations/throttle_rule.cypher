// All of a rule's actions call one URL, so its `Retry-After` header delays them all.
MATCH (rule:Rule {id: $id})
WITH rule, datetime.realtime() + duration({milliseconds: $delay_ms}) AS until
WHERE rule.throttled_until IS NULL OR rule.throttled_until < until
SET rule.throttled_until = until
