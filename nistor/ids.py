"""Builds and takes apart asset ids and column paths."""

import hashlib
import re
from fnmatch import fnmatchcase
from urllib.parse import quote

# Neo4j's index keys stop at 8,164 bytes. A column's key holds its asset's id, whose characters
# take up to four bytes each.
MAX_ID_LENGTH = 1200
_MAX_KEY_BYTES = 8100

_KIND = re.compile(r"[a-z_]+:")
_URL_SAFE = re.compile(r"[\w.:@*-]+", re.ASCII)
_TEMPORARY = re.compile(
    r"(?:_SESSION|_script[0-9a-f]+|_[0-9a-f]{20,})\..*|_[0-9a-f]+\.anon.*|_\w+\.anon[0-9a-f_]*",
    re.IGNORECASE,
)
_SHARD = re.compile(r"(.*\D)(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")


def asset_id(kind: str, *parts: str) -> str:
    """The id of anything but a BigQuery table. Routes cannot match a `/`, so none is left.

    >>> asset_id("sql", "marts/orders.sql")
    'sql:marts:orders.sql'
    """
    return shortened(":".join((kind, *parts)).replace("/", ":"))


def shortened(node_id: str) -> str:
    """An id that is too long ends in a digest of the whole, so that it stays its own."""
    return node_id if len(node_id) <= MAX_ID_LENGTH else _cut(node_id, MAX_ID_LENGTH)


def _cut(text: str, length: int) -> str:
    return f"{text[: length - 17]}~{hashlib.sha256(_bytes(text)).hexdigest()[:16]}"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def table_id(project: str, dataset: str, table: str) -> str:
    """A table's id, less any partition decorator such as `$20260101`."""
    return f"{project}.{dataset}.{table.partition('$')[0]}"


def is_table(node_id: str) -> bool:
    """A project in a domain (`example.com:shop`) has a dot before its colon; a kind has none."""
    return not _KIND.match(node_id)


def split_table(node_id: str) -> tuple[str, str, str] | None:
    """Project, dataset and table, if the id names all three."""
    parts = node_id.rsplit(".", 2)
    is_whole = len(parts) == 3 and all(parts)
    return (parts[0], parts[1], parts[2]) if is_whole and is_table(node_id) else None


def is_hidden(node_id: str) -> bool:
    """Whether its dataset starts with `_`, as temporary datasets and some ordinary ones do."""
    parts = split_table(node_id)
    return parts is not None and parts[1].startswith("_")


def is_temporary(table: str) -> bool:
    """Whether `table` has a name that BigQuery generates for a cached result or a temp table.

    >>> [is_temporary(t) for t in ("p._3fa9.anon77", "_SESSION.t", "p._staging.t", "p.d._t")]
    [True, True, False, False]
    """
    return is_table(table) and bool(_TEMPORARY.fullmatch(".".join(table.split(".")[-2:])))


def covers(wildcard: str, table: str) -> bool:
    """Whether a name fits a wildcard. A destination template can leave a `*` anywhere.

    >>> covers("p.d.*_sales", "p.d.20260101_sales"), covers("p.d.*_sales", "p.d.stock")
    (True, False)
    """
    return "*" in wildcard and fnmatchcase(table, wildcard.replace("[", "[[]"))


def shard_family(table: str) -> str | None:
    """The asset that a date shard, or a wildcard for some of the dates, folds into.

    >>> shard_family("p.d.events_20260101"), shard_family("p.d.events_2026*")
    ('p.d.events_*', 'p.d.events_*')
    """
    if table.endswith("*"):
        stem = table[:-1].rstrip("0123456789")
        return f"{stem}*" if stem != table[:-1] else None
    match = _SHARD.fullmatch(table)
    return f"{match[1]}*" if match and not match[1].endswith(".") else None


def names_of(table: str) -> list[str]:
    """The table's id and, since the graph may know a date shard only by it, its family's."""
    return [table, *filter(None, [shard_family(table)])]


def step_id(script: str, table: str) -> str:
    """The processing node for one of the several tables that a script writes."""
    return shortened(f"{script}@{table}")


def console_path(node_id: str) -> str:
    return "/nodes/" + (node_id if _URL_SAFE.fullmatch(node_id) else quote(node_id, safe=":@*"))


def column_id(asset: str, path: str) -> str:
    """A column's key in the graph. Only the key is ever shortened: the column keeps its path."""
    key, always_fits = f"{asset}#{path.lower()}", _MAX_KEY_BYTES // 4
    if len(key) <= always_fits or len(_bytes(key)) <= _MAX_KEY_BYTES:
        return key
    return _cut(key, always_fits)


def is_within(path: str, parent: str) -> bool:
    """Whether `path` is `parent` or a field of it, in any case and with or without `[]`.

    >>> is_within("items[].sku", "Items"), is_within("items_sold", "items")
    (True, False)
    """
    path, parent = (text.lower().replace("[]", "") for text in (path, parent))
    return path == parent or path.startswith(f"{parent}.")
