MATCH (user:User {name: $name})
SET user.shut_out = CASE WHEN $shut_out THEN true END
WITH user WHERE $shut_out
CALL (user) { MATCH (token:Token {user: user.name}) DELETE token }
CALL (user) { MATCH (session:Session {user: user.name}) DELETE session }
