MERGE (token:Token {hash: $hash})
SET token.id = $id, token.user = $user, token.created_at = datetime.realtime(),
    token.expires_at = $expires_at, token.label = $label, token.prefix = $prefix
