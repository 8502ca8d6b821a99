CREATE (:Revocation {id: randomUUID(), user: $user, at: datetime.realtime(), is_deletion: $is_deletion})
