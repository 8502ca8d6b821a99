// `definition` is the whole rule as JSON. The other properties repeat what queries select by.
MERGE (rule:Rule {id: $id})
SET rule.next_fire_at = CASE WHEN $keep_schedule THEN rule.next_fire_at ELSE $next_fire_at END,
    rule.throttled_until = CASE WHEN $keep_throttle THEN rule.throttled_until END,
    rule.definition = $definition,
    rule.name = $name,
    rule.status = $status,
    rule.priority = $priority,
    rule.triggers = $triggers
