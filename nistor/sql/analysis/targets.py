"""What a script has written so far to one permanent table."""

from typing import Literal

from nistor.ids import is_within
from nistor.model import TableSchema
from nistor.sql.analysis.flow import computed
from nistor.sql.analysis.state import Trail
from nistor.sql.analysis.values import NOTHING, Array, Scalar, Side, Value
from nistor.sql.result import Passed
from nistor.sql.types import UNKNOWN, field_name

Kind = Literal["table", "view", "materialized_view", "result"]
Mode = Literal["replace", "create", "modify", "alter", "drop"]


class Rows:
    """What one statement puts into a table: leaves by path, and where each is made."""

    __slots__ = ("leaves", "sides")

    def __init__(self, sides: frozenset[Side]) -> None:
        self.leaves: list[tuple[str, Scalar, int]] = []
        self.sides = sides

    def add(self, path: str, value: Value, line: int) -> None:
        if isinstance(value, Scalar):
            self.leaves.append((path, value, line))
        elif isinstance(value, Array):
            self.add(f"{path}[]", value.element, line)
        elif value.rest:
            self.leaves.append((path, computed(UNKNOWN, [value]), line))
        else:
            for position, inner in enumerate(value.values):
                name = value.names[position] or field_name("", position)
                if type(inner) is Scalar:
                    self.leaves.append((f"{path}.{name}", inner, line))
                else:
                    self.add(f"{path}.{name}", inner, line)


class Target:
    def __init__(self, name: str, kind: Kind, mode: Mode, line: int) -> None:
        self.name = name
        self.kind = kind
        self.mode = mode
        self.line = line
        self.schema: TableSchema | None = None
        self.rows: list[Rows] = []
        self.sides: list[frozenset[Side]] = []
        self.trails: set[Trail] = set()
        self.passed: set[Passed] = set()
        self.salvaged = False
        self.in_place = True
        self.excluded: frozenset[str] = NOTHING
        # Its schema changed after rows were written, so some of their leaves may be gone.
        self.reshaped = False
        # A statement that writes it could not be read, so any column may have more inputs.
        self.is_incomplete = False

    def rename(self, old: str, new: str) -> None:
        for rows in self.rows:
            rows.leaves = [
                (new + path[len(old) :] if is_within(path, old) else path, leaf, line)
                for path, leaf, line in rows.leaves
            ]
