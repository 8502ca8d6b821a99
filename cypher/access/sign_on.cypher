MERGE (user:User {name: $name})
ON CREATE SET user.issuer = $issuer, user.subject = $subject,
              user.role = 'viewer', user.granted = [], user.withdrawn = []
SET user.email = $email, user.signed_on_at = datetime(),
    user.tokens_until = datetime() + duration({seconds: $seconds})
RETURN properties(user) AS user
