// A revoked token's text can be configured again, so a session holds on to its id as well.
MATCH (token:Token {hash: $token_hash}) WHERE coalesce(token.expires_at > datetime(), true)
CREATE (:Session {
  hash: $hash, token_hash: token.hash, token_id: token.id,
  expires_at: datetime() + duration({seconds: $seconds})
})
RETURN true AS started
