MATCH (token:Token {user: $user})
RETURN token.id AS id, token.created_at AS created_at, token.expires_at AS expires_at,
       token.label AS label, token.prefix AS prefix
ORDER BY token.created_at
