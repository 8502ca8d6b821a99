CREATE (:Session {hash: $hash, user: $user, expires_at: datetime() + duration({seconds: $seconds})})
