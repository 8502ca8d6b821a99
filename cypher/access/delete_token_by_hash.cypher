MATCH (token:Token {hash: $hash})
WITH token, token.user AS user
DELETE token
RETURN user
