"""The graph inside a script, through every CTE, temp table and variable.

It comes from a second analysis, in which each of those is cut off from its inputs and read as
if it were a table.
"""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from nistor.sql.analysis.scope import Relation
from nistor.sql.analysis.values import NOTHING, Array, Record, Scalar, Side, Value
from nistor.sql.result import Input
from nistor.sql.types import field_name


class InnerObject(Struct):
    name: str
    kind: str
    leaves: dict[str, Scalar] = {}
    sides: frozenset[Side] = NOTHING


class InnerGraph:
    def __init__(self) -> None:
        self.objects: dict[str, InnerObject] = {}
        self._names: dict[tuple[str, str, object], str] = {}
        self._counts: Counter[str] = Counter()

    def cut(self, kind: str, name: str, relation: Relation, site: object) -> Relation:
        """`site` tells apart the objects that share a name, and the versions of a temp table."""
        key = kind, name.lower(), site
        if key not in self._names:
            self._counts[name.lower()] += 1
            count = self._counts[name.lower()]
            self._names[key] = name if count == 1 else f"{name}#{count}"
        label = self._names[key]
        found = self.objects.setdefault(label, InnerObject(label, kind))
        found.sides |= relation.sides
        return replace(relation, row=_cut(found, "", relation.row), sides=NOTHING)


def _cut(into: InnerObject, path: str, value: Value) -> Value:
    if isinstance(value, Array):
        return Array(_cut(into, f"{path}[]", value.element))
    if isinstance(value, Record):
        prefix = f"{path}." if path else ""
        values = [
            _cut(into, prefix + field_name(name, position), inner)
            for position, (name, inner) in enumerate(zip(value.names, value.values, strict=True))
        ]
        # Unknown columns have no nodes, so they go straight to their table.
        return Record(value.names, values, value.rest)
    path = path or "value"
    old = into.leaves.get(path)
    into.leaves[path] = replace(value, inputs=old.inputs | value.inputs) if old else value
    return Scalar(value.type, frozenset((Input(into.name, path),)), literal=value.literal)
