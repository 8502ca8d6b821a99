MATCH (user:User)
WITH user ORDER BY user.name
RETURN collect(user.name) AS names
