UNWIND $ids AS id
OPTIONAL MATCH (incident:Incident {id: id})
OPTIONAL MATCH (rule:Rule {id: id})
OPTIONAL MATCH (token:Token {user: $user}) WHERE token.id = id
WITH id, coalesce(incident.title, rule.name, token.label) AS name
WHERE name IS NOT NULL
RETURN id, name
