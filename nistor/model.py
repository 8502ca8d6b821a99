"""What sources report and the compiler reads.

These shapes are stored in Neo4j as each source's last good report. Give a new field a default,
and never rename one.
"""

from datetime import datetime
from functools import lru_cache
from typing import Literal

from msgspec import Struct

# The asset types that stand between what they read and what they write, and those that people read.
PROCESS_TYPES = frozenset(
    {"script", "action", "model", "scheduled_query", "job", "assertion", "test"}
)
REPORT_TYPES = frozenset(
    {"cube", "report", "dashboard", "document", "notebook", "lookml_view", "explore", "datagroup"}
    | {"query"}
)

# The code of a problem that cost one record of a source, and nothing else.
BAD_RECORD = "bad_record"
# That of a failure to read the queries that created no job.
UNREAD_JOBLESS = "unread_jobless_queries"
# That of a query whose text BigQuery withheld.
REDACTED = "redacted"

NewColumns = Literal["fail", "ignore", "add", "add_nested"]
Span = tuple[int, int]  # a first and a last line
# In a field's SQL, a function that stands for any expression of its arguments.
ANY_OF = "nistor.any_of"


class Column(Struct, frozen=True, omit_defaults=True, gc=False):
    """A top-level column. `dtype` is GoogleSQL; `UNKNOWN` stands where a type is not known."""

    name: str
    dtype: str
    # It is NOT NULL and has no default, so no INSERT may leave it out.
    required: bool = False


class Partitioning(Struct, frozen=True, omit_defaults=True):
    # In lower case; `_partitiontime` for the time of ingestion.
    column: str
    # DAY, MONTH and so on, or the bounds of integer ranges. RANGE if those are not known.
    unit: str
    needs_filter: bool = False


class TableSchema(Struct, frozen=True, omit_defaults=True):
    name: str
    columns: tuple[Column, ...]
    kind: Literal["table", "view"] = "table"
    # True if the table may have more columns than these, as after `SELECT *` on an unknown table.
    open: bool = False
    partition: Partitioning | None = None


class Routine(Struct, frozen=True, omit_defaults=True):
    """A function, table function or procedure, as the CREATE statement that defines it."""

    name: str
    sql: str
    default_project: str | None = None
    default_dataset: str | None = None


class Output(Struct, frozen=True, omit_defaults=True):
    """Where a tool puts the rows of a bare query."""

    table: str
    kind: Literal["table", "view", "materialized_view"] = "table"
    # `replace` gives the table the query's schema. `append` matches columns by name, and a table
    # that is already known keeps its schema.
    mode: Literal["replace", "append"] = "replace"
    # The query is the first that starts on or after this line; without one, the script's last.
    line: int | None = None
    # Whether an appended query must have every column of the table, as Dataform's must.
    strict: bool = True
    # What becomes of an appended column that the table lacks. `add` adds no field to a struct.
    new_columns: NewColumns = "fail"
    # The columns that the query must have, and no others.
    contract: tuple[Column, ...] = ()
    # Whether the tool wraps the query in a CREATE, whose columns all need names.
    by_ddl: bool = False


# The code of a problem that was understood, and for which BigQuery or a tool would refuse the file.
REFUSED = "refused"


class Problem(Struct, frozen=True, omit_defaults=True):
    """Something that could not be read, and where."""

    code: str
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class Use(Struct, frozen=True, omit_defaults=True, gc=False):
    """A field's use of another field, or of a table's column."""

    asset: str
    field: str
    # With `select` it takes the value. Any other clause only shapes its rows.
    clause: str = "select"
    line: int = 0


class Flaw(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is wrong with a field, or was not understood of it. `code` is one of the engine's."""

    code: str
    message: str
    line: int = 0
    subject: str | None = None


class Field(Struct, frozen=True, omit_defaults=True, gc=False):
    """What people see in a BI tool: a dimension, a metric, or a column of a tile.

    Its lines are those of its script. A template gives one of these for each arm, under one name.
    """

    name: str
    line: int = 0
    uses: tuple[Use, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    # If it has SQL: its item of a SELECT list, which ends in a comma, and that SELECT's FROM.
    span: Span | None = None
    source: Span | None = None
    alias: str | None = None  # of that item, unless it is the name
    # If it has none, and is more than a copy: its formula, and whether that passes values on.
    expression: str | None = None
    holds_value: bool = True
    tile: str | None = None
    # What its tile filters on, with the values, if a file of the workspace has them.
    filters: str | None = None


class Script(Struct, frozen=True, omit_defaults=True):
    """SQL for the compiler to read.

    `id` names its processing node. A script that only defines views or routines gets no node.
    If its last query has no output, that query's columns become the node's own, as for a report.
    """

    id: str
    sql: str
    type: str = "script"
    name: str | None = None
    file: str | None = None  # relative to the workspace, with `/`
    # False if `sql` was compiled from `file`, so that their lines differ.
    verbatim: bool = True
    default_project: str | None = None
    default_dataset: str | None = None
    outputs: tuple[Output, ...] = ()
    # Assets that the tool says it reads. They stand in if the SQL cannot be read.
    depends_on: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    properties: dict[str, str] = {}
    # Why the source could not give all of the SQL: an undecodable file, legacy SQL, a Python model.
    problems: tuple[Problem, ...] = ()
    # For a template: the line of `file` for each line of `sql`, unless they are the same; the
    # files that it includes; and how often it uses each variable that has no value.
    lines: tuple[int, ...] = ()
    includes: tuple[str, ...] = ()
    missing_variables: dict[str, int] = {}
    # Where it looked for a file to include, and found none. One that appears there changes it.
    absent_files: tuple[str, ...] = ()
    # The dates, such as 20260131, that stand in `sql` for whichever day it is run.
    run_dates: tuple[str, ...] = ()
    # The texts that its template gives to unknown functions, which may write SQL.
    handed_texts: tuple[str, ...] = ()

    fields: tuple[Field, ...] = ()
    # The tool queries any of its fields without the others, so `sql` never runs whole.
    by_field: bool = False
    # If `sql` was put together from several files: for each of its lines, the place of a file in
    # `(file, *includes)`, and the line there.
    origins: tuple[tuple[int, int], ...] = ()

    @property
    def sql_lines(self) -> list[str]:
        return _split(self.sql)

    def origin(self, line: int | None) -> tuple[str | None, int | None]:
        """The file and line behind a line that the engine reports."""
        if not (self.origins and line):
            return self.file, line or None
        file, line = self.origins[min(line, len(self.origins)) - 1]
        return self.includes[file - 1] if file else self.file, line

    def fields_at(self, *lines: int) -> tuple[str, ...]:
        """The fields that cannot do without one of these lines."""
        found = (
            field.name
            for field in self.fields
            for first, last in filter(None, (field.span, field.source))
            if any(first <= line <= last for line in lines)
        )
        flawed = (f.name for f in self.fields if any(flaw.line in lines for flaw in f.flaws))
        return tuple(dict.fromkeys((*found, *flawed)))

    def file_line(self, line: int) -> int:
        return self.lines[min(line, len(self.lines)) - 1] if self.lines else line


@lru_cache(maxsize=4)
def _split(sql: str) -> list[str]:
    return sql.split("\n")


class ColumnLink(Struct, frozen=True, omit_defaults=True):
    """Column lineage that a tool states itself. With `clause`, the source only shapes the rows."""

    source: str
    source_column: str
    target: str
    target_column: str | None = None
    expression: str | None = None
    copy: bool = False
    holds_value: bool = True
    clause: str | None = None


class ForeignKey(Struct, frozen=True):
    column: str
    table: str
    table_column: str


class Access(Struct, frozen=True, omit_defaults=True):
    """How the BigQuery source reached a table. It names a variable, and holds no secret."""

    project: str
    endpoint: str | None = None
    anonymous: bool = False
    credentials_env: str | None = None


class Asset(Struct, frozen=True, omit_defaults=True):
    """What one source knows of one asset. What it leaves empty, other sources may fill."""

    id: str
    # table, view, materialized_view, script, action, job, cube, report, dashboard, document,
    # topic, subscription, service, endpoint, notebook, ...
    type: str
    name: str | None = None
    description: str | None = None
    columns: tuple[Column, ...] | None = None
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    policy_tags: dict[str, tuple[str, ...]] = {}  # by column path
    labels: dict[str, str] = {}
    owners: tuple[str, ...] = ()
    url: str | None = None  # its page in its own tool
    streamed: bool = False
    partition: Partitioning | None = None
    access: Access | None = None
    properties: dict[str, str] = {}
    upstream: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()
    # Lineage into this asset or, for a job, into what it writes.
    column_links: tuple[ColumnLink, ...] = ()
    # Tables that a heuristic (Castor) says it shows. Drawn apart, and never followed.
    suggested_upstream: tuple[str, ...] = ()
    # For a destination such as `sales_*`: regular expressions for the ids that it stands for.
    name_patterns: tuple[str, ...] = ()
    # SQL may spell its dataset and its name in any letter case.
    case_insensitive: bool = False
    # A job may use more columns than its links show, as for an output that is no asset.
    partly_traced: bool = False
    # The columns that partition or cluster the table.
    layout_columns: tuple[str, ...] = ()


class Runs(Struct, frozen=True, omit_defaults=True, gc=False):
    """How often one account ran one query through one tool."""

    first_day: int  # counted from 1970, in UTC
    daily: tuple[int, ...]  # the runs on that day and on each after it
    last_at: datetime
    # Only `lineage:readers` may see it, so it goes into no script, asset or snapshot.
    principal: str | None = None
    tool: str | None = None
    url: str | None = None
    # What the tool says that it ran, such as `dbt:model.shop.orders`.
    asset: str | None = None

    @property
    def days(self) -> list[int]:
        return [day for day, count in enumerate(self.daily, self.first_day) if count]


class Query(Struct, frozen=True, omit_defaults=True, gc=False):
    """A shape of query that was seen to run. Its script has no literal and no comment.

    The script's `depends_on` are the tables that it names, and `referenced` those that BigQuery
    says it read, which may lie beneath views.
    """

    script: Script
    runs: tuple[Runs, ...] = ()
    referenced: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    replaces: bool = False  # it makes anew all that it writes


class Cursor(Struct, frozen=True):
    """Where to go on reading a project's jobs, and digests of those since then that are counted."""

    since: datetime
    seen: tuple[int, ...] = ()


class Observed(Struct, frozen=True, omit_defaults=True):
    """What one source has seen of the jobs that ran."""

    # By project, the spans of time that were read, as seconds since 1970.
    spans: dict[str, tuple[tuple[float, float], ...]] = {}
    days: tuple[int, ...] = ()  # those with any job
    # Jobs that could have read anything, by the reason, and rows that could not be read.
    hidden: dict[str, tuple[Runs, ...]] = {}
    problems: tuple[Problem, ...] = ()
    cursors: dict[str, Cursor] = {}
    # By `project/region`, the time up to which the queries that created no job were read.
    jobless_until: dict[str, datetime] = {}


class Report(Struct, frozen=True, omit_defaults=True):
    """Everything that one source sees. Ids are unique among its assets and among its scripts."""

    assets: tuple[Asset, ...] = ()
    scripts: tuple[Script, ...] = ()
    routines: tuple[Routine, ...] = ()
    problems: tuple[Problem, ...] = ()
    # Prefixes of the ids that the source could not look at this time; "" is all of them. What
    # its last report held under one of these stays, marked stale.
    unread: tuple[str, ...] = ()
    # A table of each of these projects is, in every report, that table of the other.
    project_aliases: dict[str, str] = {}
    # Stands for all that the source read. While that stays the same, so does the report.
    fingerprint: str = ""
    queries: tuple[Query, ...] = ()
    observed: Observed | None = None
