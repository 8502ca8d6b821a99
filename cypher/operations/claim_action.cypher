// While an action runs, `due_at` is the end of its lease: past that, its scheduler has died.
WITH COLLECT { MATCH (other:Action {status: 'running'}) RETURN [other.rule_id, other.node_id] } AS busy
MATCH (action:Action)
WHERE action.status IN ['queued', 'running'] AND action.due_at <= datetime.realtime()
  // A rule works on a target once at a time, or an old result could land after a newer one.
  AND (action.status = 'running' OR NOT [action.rule_id, action.node_id] IN busy)
MATCH (rule:Rule {id: action.rule_id, status: 'active'})
WHERE rule.throttled_until IS NULL OR rule.throttled_until <= datetime.realtime()
WITH action, rule
ORDER BY rule.priority DESC, action.queued_at, action.id
LIMIT 1
SET action.status = 'running',
    action.claim = $claim,
    action.attempts = action.attempts + 1,
    action.started_at = datetime.realtime(),
    action.due_at = datetime.realtime() + duration({milliseconds: $lease_ms})
RETURN properties(action) AS action, rule.definition AS definition
