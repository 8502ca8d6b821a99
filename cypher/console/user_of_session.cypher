// A session from single sign-on names its user. Any other stands on a token.
MATCH (session:Session {hash: $hash}) WHERE session.expires_at > datetime()
OPTIONAL MATCH (token:Token {hash: session.token_hash})
WHERE token.id = session.token_id AND coalesce(token.expires_at > datetime(), true)
MATCH (user:User {name: coalesce(session.user, token.user)}) WHERE user.shut_out IS NULL
RETURN properties(user) AS user
