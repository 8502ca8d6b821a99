// Whoever takes the name next must inherit nothing.
MATCH (user:User {name: $name})
CALL (user) { MATCH (token:Token {user: user.name}) DELETE token }
CALL (user) { MATCH (subscription:Subscription {user: user.name}) DELETE subscription }
CALL (user) { MATCH (session:Session {user: user.name}) DELETE session }
DELETE user
