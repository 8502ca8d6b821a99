MATCH (user:User)
RETURN properties(user) AS user,
       user.shut_out IS NULL AND (user.issuer IS NOT NULL OR EXISTS { (:Token {user: user.name}) })
         AS can_sign_in
ORDER BY user.name
