import zlib

T = {"a": "INT64", "b": "STRING", "c": "STRING", "items": "ARRAY<STRUCT<sku STRING, n INT64>>"}
ALL = {"a", "b", "c", "items[].sku", "items[].n"}
VIEWS = {
    "v.sql": "CREATE VIEW d.v AS SELECT a AS x, c AS y FROM d.t WHERE b > ''",
    "w.sql": "CREATE VIEW d.w AS SELECT * FROM d.v",
}


def unused_of(get, table="p.d.t"):
    return {c["column_name"] for c in get("/lineage/unused")["columns"] if c["node_id"] == table}


def dump_stored_bytes(database):
    """Return every property in the database, decompressed."""
    stored = b""
    for node in database.run_statement("MATCH (n) RETURN properties(n)").records:
        for value in node[0].values():
            stored += zlib.decompress(value) if isinstance(value, bytes) else str(value).encode()
    edges = database.run_statement("MATCH ()-[r]->() RETURN properties(r)").records
    return stored + str(edges).encode()
