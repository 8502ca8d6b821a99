"""Exports and imports everything that a compile cannot rebuild, as JSON lines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, chain, groupby
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from nistor.access import restore
from nistor.errors import InputError
from nistor.operations import history_backup
from nistor.operations.audit import AuditEntry
from nistor.operations.incidents import Incident
from nistor.operations.model import Action
from nistor.operations.notices import Delivery, Notice
from nistor.operations.store import decode_rule
from nistor.operations.targets import refresh_triggers
from nistor.store.database import Database, Row
from nistor.store.queries import query
from nistor.store.values import from_json, to_json, to_struct

FORMAT = 3


class Kept(Struct, frozen=True):
    key: str = "id"  # a text property with a uniqueness constraint
    name_prefix: str | None = None  # only the nodes whose `name` starts with this
    page: int = 2000


# An export may run beside a server. So writes come before their actions and costs, which are stored
# with them, and before the Ledger, which tells of any trim among them.
KEPT = {
    "Revocation": Kept(),  # before the users and tokens, which must be at least as recent
    "User": Kept("name"),
    "Token": Kept("hash"),
    "Latch": Kept("name", name_prefix="access"),  # which token NISTOR_ADMIN_TOKEN last gave
    "Write": Kept(),
    "Ledger": Kept(),
    "Rule": Kept(),
    "Action": Kept(),
    "Incident": Kept(),
    "Notice": Kept(),  # before the deliveries that it may turn into meanwhile
    "Delivery": Kept(),
    "Subscription": Kept(),
    "AuditEntry": Kept(),
    "JobCost": Kept(),
    "PushedJob": Kept(page=200),
    "ColumnFlag": Kept(),
    "Shelf": Kept("key", name_prefix="report:", page=20),
}
_SHAPES = restore.SHAPES | {
    shape.__name__: shape for shape in (Action, AuditEntry, Delivery, Incident, Notice)
}


class _Line(Struct, omit_defaults=True):
    """The first line gives the format, the last the count, and each between them a node."""

    nistor_export: int | None = None
    label: str | None = None
    properties: dict[str, Any] = {}
    count: int | None = None


def export_to(database: Database, file: BinaryIO) -> Counter[str]:
    def write(line: _Line) -> None:
        file.write(msgspec.json.encode(line) + b"\n")

    counts: Counter[str] = Counter()
    write(_Line(nistor_export=FORMAT))
    nodes = ((label, node) for label in KEPT for node in _stored(database, label))
    for label, node in chain(nodes, history_backup.exported(database)):
        write(_Line(label=label, properties={key: to_json(node[key]) for key in sorted(node)}))
        counts[label] += 1
    write(_Line(count=counts.total()))
    return counts


def import_from(database: Database, lines: Sequence[str], name: str) -> Counter[str]:
    """Adds the file's records, replacing those with the same key, so it can be run again.

    It undoes no revocation, and writes nothing unless the whole file can be read.
    """
    counts: Counter[str] = Counter()
    access: dict[str, list[Row]] = {label: [] for label in restore.SHAPES}
    for label, properties in _nodes(lines, name):
        counts[label] += 1
        if label in access:
            access[label].append(properties)
    for label, count in database.writing(lambda tx: restore.import_access(tx, access)).items():
        counts[label] = count
    history = []
    for label, nodes in groupby(_nodes(lines, name), key=lambda node: node[0]):
        if label not in KEPT:
            history += [msgspec.convert(row, history_backup.LABELS[label]) for _, row in nodes]
        elif label not in access:
            for page in batched((row for _, row in nodes), KEPT[label].page, strict=False):
                database.run_statement(_for_label("import_page", label), rows=list(page))
    history_backup.restore(database, history)
    refresh_triggers(database)
    return +counts


def describe(counts: Counter[str]) -> str:
    kinds = ", ".join(f"{label} {count:,}" for label, count in counts.items())
    return f"{counts.total():,} records ({kinds or 'none'})"


def _for_label(name: str, label: str) -> str:
    key = KEPT[label].key
    text = query(f"operations/{name}")
    return (
        text.replace(":Label", f":{label}").replace(".key", f".{key}").replace("{key", f"{{{key}")
    )


def _stored(database: Database, label: str) -> Iterator[Row]:
    kept, after = KEPT[label], ""
    while page := database.run_statement(
        _for_label("export_page", label), after=after, prefix=kept.name_prefix, limit=kept.page
    ).records:
        yield from (record["properties"] for record in page)
        after = page[-1]["properties"][kept.key]


def _nodes(lines: Sequence[str], name: str) -> Iterator[tuple[str, Row]]:
    count, has_header, is_whole = 0, False, False
    for number, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            line = msgspec.json.decode(text, type=_Line)
            if not has_header:
                _check_header(line)
                has_header = True
            elif line.count is None:
                yield _node(line)
                count += 1
            is_whole = line.count == count
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InputError(f"{name}:{number}: {error}") from None
    if not is_whole:
        raise InputError(
            f"{name}: the export is incomplete: its last line does not count its records"
        )


def _check_header(line: _Line) -> None:
    if line.nistor_export is None:
        raise ValueError("not a file from `nistor export`")
    if line.nistor_export > FORMAT:
        raise ValueError(f"export format {line.nistor_export} needs a later release of Nistor")


def _node(line: _Line) -> tuple[str, Row]:
    properties = {name: from_json(value) for name, value in line.properties.items()}
    if line.label in history_backup.LABELS:
        history_backup.check(line.label, properties)
        return line.label, properties
    if line.label not in KEPT:
        raise ValueError(f"this release of Nistor knows no records of the kind {line.label!r}")
    key = KEPT[line.label].key
    if not isinstance(line.properties.get(key), str):
        raise ValueError(f"the {line.label} has no `{key}`")
    # A broken one of these would stop every answer that lists its kind.
    if line.label == "Rule":
        decode_rule(str(properties.get("definition")))
    elif line.label in _SHAPES:
        to_struct(properties, _SHAPES[line.label])
    return line.label, properties
