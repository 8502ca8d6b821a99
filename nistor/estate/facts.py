"""What the graph holds of a node: its facts, stored as JSON, and the edges that end at it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple, Self

from msgspec import Struct, json
from msgspec.structs import replace

from nistor.estate.steps import is_gap
from nistor.model import Access, ForeignKey, Problem, Routine, Script, TableSchema
from nistor.sql.result import Form

# How a recurring query has run. These move at every compile, though the query stays as it is.
ACTIVITY = frozenset({"runs", "days_run", "last_run_at"})


class Facts(Struct, frozen=True, omit_defaults=True):
    # True if something reads it, and no source describes it.
    placeholder: bool = False
    stale: bool = False
    sources: tuple[str, ...] = ()
    description: str | None = None
    owners: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    url: str | None = None
    properties: dict[str, str] = {}
    streamed: bool = False
    access: Access | None = None
    foreign_keys: tuple[ForeignKey, ...] = ()
    schema: TableSchema | None = None
    # The script that decides the schema, and the schema that sources declare beneath it.
    maker: str | None = None
    declared: TableSchema | None = None
    # The SQL of a view, report or processing node.
    script: Script | None = None
    routines: tuple[Routine, ...] = ()  # those that it calls
    meant: dict[str, str] = {}  # the ids of the tables that it names in another way
    diagnostics: tuple[Problem, ...] = ()
    # Users that have no edge: routines that no known SQL calls, and BI views that may mean it.
    uncalled: tuple[Problem, ...] = ()


class Described(Struct, frozen=True):
    id: str
    type: str
    name: str
    facts: Facts

    @classmethod
    def of_row(cls, row: Mapping[str, str]) -> Self:
        """From the graph, which holds the facts as JSON."""
        return cls(row["id"], row["type"], row["name"], json.decode(row["facts"], type=Facts))

    @property
    def gaps(self) -> list[Problem]:
        """The problems that may hide what it reads."""
        return [problem for problem in self.facts.diagnostics if is_gap(problem.code)]


class StaleSource(Struct, frozen=True):
    source: str
    reason: str
    last_success: datetime | None


class Health(Struct, frozen=True, omit_defaults=True):
    """What may make any answer of a generation incomplete."""

    stale_sources: tuple[StaleSource, ...] = ()
    # SQL that was not read and names no table, so it could depend on anything.
    unplaced: tuple[Problem, ...] = ()

    def uncounted(self) -> Self:
        """Without the numbers of jobs that could not be followed, which move at every compile."""
        unplaced = (
            replace(p, message=p.message.lstrip("0123456789,")) if p.code == "unread_job" else p
            for p in self.unplaced
        )
        return replace(self, unplaced=tuple(unplaced))


Status = Literal["traced", "constant", "partial", "untraced", "origin"]


class HasColumn(NamedTuple):
    column: str
    path: str
    type: str
    position: int
    status: Status
    expression: str | None  # only where no DERIVES edge can hold it
    primary_key: bool
    policy_tags: tuple[str, ...]


class Feeds(NamedTuple):
    source: str
    starred: bool  # a `*` or a whole row takes in the source's columns
    traced: bool  # it is known which of the source's columns are used


class Suggests(NamedTuple):
    source: str


class Derives(NamedTuple):
    source: str
    target: str
    via: str
    expression: str | None
    copy: bool
    wrappers: tuple[str, ...]
    holds_value: bool
    line: int | None
    disguise: Form | None = None  # None for `clear`, so that such an edge stores nothing


class Influences(NamedTuple):
    source: str
    via: str
    clauses: tuple[str, ...]
    # The columns that it shapes, as a window's key does. With none, it decides the rows.
    columns: tuple[str, ...]


class NamedBy(NamedTuple):
    """The three lists line up: one entry for each time that the SQL spells the column out."""

    source: str
    paths: tuple[str, ...]
    clauses: tuple[str, ...]
    lines: tuple[int, ...]


class Edges(Struct):
    """Each field has a query of the same name in `cypher/publish/add/`, and a file of the importer.

    The query takes an edge as the list of its fields, and then its asset.
    """

    has_column: list[HasColumn] = []
    feeds: list[Feeds] = []
    suggests: list[Suggests] = []
    derives: list[Derives] = []
    influences: list[Influences] = []
    named_by: list[NamedBy] = []
