CREATE INDEX user_subject IF NOT EXISTS FOR (n:User) ON (n.subject);
