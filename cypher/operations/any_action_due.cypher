// Asked first, so that an idle scheduler writes nothing.
RETURN EXISTS {
  MATCH (action:Action)
  WHERE action.status IN ['queued', 'running'] AND action.due_at <= datetime.realtime()
  MATCH (rule:Rule {id: action.rule_id, status: 'active'})
  WHERE rule.throttled_until IS NULL OR rule.throttled_until <= datetime.realtime()
} AS due
