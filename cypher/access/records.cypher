RETURN COLLECT { MATCH (n:User) RETURN properties(n) } AS User,
       COLLECT { MATCH (n:Token) RETURN properties(n) } AS Token,
       COLLECT { MATCH (n:Revocation) RETURN properties(n) } AS Revocation
