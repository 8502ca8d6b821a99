"""A Neo4j that needs only Java: downloaded once, and run on loopback in NISTOR_HOME."""
