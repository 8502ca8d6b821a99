UNWIND $hashes AS hash
MATCH (token:Token {hash: hash}) WHERE coalesce(token.expires_at > datetime(), true)
MATCH (user:User {name: token.user}) WHERE user.shut_out IS NULL
RETURN hash, properties(user) AS user
