MATCH (user:User {subject: $subject}) WHERE user.issuer = $issuer
RETURN properties(user) AS user,
       user.email = $email AND user.signed_on_at > datetime() - duration('PT1M') AS is_current
