"""Turns the text of a job into a query's script, and parses each shape once."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from nistor import ids
from nistor.model import REDACTED, Output, Problem, Query, Script
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.names import Defaults, qualify
from nistor.sql.quoted_names import mask_quoted_names
from nistor.sql.result import RESULT, UNREADABLE, Analysis
from nistor.sql.shapes import SHARD_DATE, Shape, likeness, shape_of

_REMEMBERED = 50_000  # texts, as their hashes
_LEGACY = re.compile(r"\s*#legacySQL\b", re.IGNORECASE)
# What a statement leaves for those after it in a session: temp tables, functions and variables.
_PROVIDED = re.compile(
    r"(?:\b(?:table|function|exists|insert|into|update|merge|delete(?:\s+from)?)"
    r"|(?:^|;)\s*(?:declare|set))\s+`?(?:_session`?\.`?)?(@@\w+|\w++)(?!`?[.-])"
)
_DECLARATIONS = re.compile(r"(?:\s*DECLARE\b[^;]*;)+", re.IGNORECASE)
_UNPARSED = Problem("unsupported", "its SQL could not be parsed, so none of its text is kept")
_REDACTED = Problem(REDACTED, "its SQL is hidden")


@dataclass(eq=False)
class Parsed:
    """A shape, with the tables that it names, spelled as it spells them."""

    sql: str  # "" if it could not be parsed
    digest: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    replaces: bool = False
    is_dynamic: bool = False
    problem: Problem | None = None

    @cached_property
    def bare_names(self) -> frozenset[str]:
        return frozenset(name for name in (*self.reads, *self.writes) if "." not in name)

    @cached_property
    def provides(self) -> frozenset[str]:
        return frozenset(_PROVIDED.findall(self.sql.lower()))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(("@@dataset_id", *re.findall(r"\w+", self.sql.lower())))


class Statement(NamedTuple):
    """All that decides what a job reads and writes."""

    shape: Parsed
    project: str
    dataset: str | None = None  # with its project
    destination: str | None = None
    replaces: bool = False


class Shapes:
    def __init__(self) -> None:
        self._by_text: dict[int, Parsed] = {}
        self._by_likeness: dict[int, Parsed] = {}
        self._by_digest: dict[str, Parsed] = {}

    def of(self, sql: str) -> Parsed:
        found = self._by_text.get(hash(sql))
        if found is None:
            key = hash((likeness(sql), bool(_LEGACY.match(sql))))
            found = self._by_likeness.get(key) or self._shaped(sql)
            _remember(self._by_likeness, key, found)
            _remember(self._by_text, hash(sql), found)
        return found

    def legacy(self, sql: str) -> Parsed:
        return self.of(f"#legacySQL\n{sql}")

    def redacted(self, tables: Iterable[str]) -> Parsed:
        digest = _digest(REDACTED, *sorted(tables))
        return self._by_digest.setdefault(digest, Parsed("", digest, problem=_REDACTED))

    def joined(self, shapes: Sequence[Parsed], script: Parsed | None = None) -> Parsed:
        """One after another, with the variables of the `script` that they ran in."""
        declared = _DECLARATIONS.match(script.sql) if script else None
        texts = [declared[0].rstrip(";")] if declared else []
        return self.of(";\n".join([*texts, *(shape.sql for shape in shapes)]))

    def _shaped(self, sql: str) -> Parsed:
        shape, is_legacy = shape_of(sql), bool(_LEGACY.match(sql))
        # The names in the text of dynamic SQL go with its literals, so they are taken first.
        built = _built_reads(sql) if shape.is_dynamic and shape.is_whole else ()
        digest = _digest(shape.digest, str(is_legacy), *built)
        found = self._by_digest.get(digest)
        if found is None:
            found = self._by_digest[digest] = _parse(shape, digest, built, is_legacy)
        elif found.sql:
            # So that the order of the jobs decides nothing. The plainest stand-ins come first.
            found.sql = min(found.sql, shape.sql)
        return found


def _remember(shapes: dict[int, Parsed], key: int, shape: Parsed) -> None:
    if len(shapes) >= _REMEMBERED:
        shapes.clear()
    shapes[key] = shape


def _parse(shape: Shape, digest: str, built: tuple[str, ...], is_legacy: bool) -> Parsed:
    found = analyze(f"#legacySQL\n{shape.sql}" if is_legacy else shape.sql, Catalog())
    is_read = shape.is_whole and not any(each.code in UNREADABLE for each in found.diagnostics)
    writes = [write for write in found.writes if write.name != RESULT and write.mode != "drop"]
    return Parsed(
        shape.sql if is_read else "",
        digest,
        tuple(sorted({*_reads(found), *built})),
        tuple(sorted(folded(write.name) for write in writes if _is_lasting(write.name))),
        found.calls,
        replaces=is_read and all(write.mode == "replace" for write in writes),
        is_dynamic=shape.is_dynamic,
        problem=None if is_read else _UNPARSED,
    )


def _built_reads(sql: str) -> tuple[str, ...]:
    return tuple(sorted(name for name in _reads(analyze(sql, Catalog())) if "." in name))


def _reads(analysis: Analysis) -> set[str]:
    return {folded(name) for name in analysis.reads if _is_lasting(name) and "{" not in name}


def _is_lasting(name: str) -> bool:
    """Not a temp table, a cached result or a view of BigQuery's own."""
    return not ids.is_temporary(name) and "INFORMATION_SCHEMA." not in name.upper()


@lru_cache(maxsize=16_384)
def folded(table: str) -> str:
    return ids.shard_family(table) or table


def dataset_among(shape: Parsed, referenced: Iterable[str]) -> str | None:
    """JOBS has no default dataset, but it shows in the tables that the bare names came to mean."""
    places = (folded(table).rpartition(".") for table in referenced)
    datasets = {dataset for dataset, _, name in places if name in shape.bare_names}
    return datasets.pop() if len(datasets) == 1 else None


def query_of(statement: Statement, referenced: Collection[str]) -> Query | None:
    """With no runs yet. None if it touches no table."""
    shape, destination = statement.shape, statement.destination
    names = (*shape.reads, *shape.writes, *shape.calls)
    dataset = statement.dataset if shape.bare_names else None
    project, _, dataset_name = (dataset or "").rpartition(".")
    if not shape.sql or any(name.count(".") == 1 for name in names):
        project = statement.project
    # The defaults count only where the SQL needs them, so one report is one query in any project.
    if dataset and not dataset.startswith(f"{project}."):
        dataset_name = dataset
    defaults = Defaults(project or None, dataset_name or None)
    reads, writes = (
        sorted({qualify([name], defaults) for name in each}) for each in (shape.reads, shape.writes)
    )
    tables = sorted({folded(table) for table in referenced if _is_lasting(table)})
    writes += [destination] if destination else []
    if not (reads or writes or tables or shape.calls or shape.problem or shape.is_dynamic):
        return None
    outputs = [
        Output(table, mode="append", strict=False, new_columns="add_nested") for table in writes
    ]
    if destination and statement.replaces and shape.sql:
        outputs = [Output(destination)]
    script = Script(
        f"query:{_digest(shape.digest, project, dataset_name, destination or '')[:16]}",
        mask_quoted_names(shape.sql, lambda name: folded(name) in names),
        type="job" if writes else "query",
        verbatim=False,
        default_project=defaults.project,
        default_dataset=defaults.dataset,
        outputs=tuple(outputs[-1:]) if destination or not shape.sql else (),
        depends_on=tuple(reads if shape.sql else sorted({*reads, *tables})),
        problems=(shape.problem,) if shape.problem else (),
        run_dates=(SHARD_DATE,) if SHARD_DATE in shape.sql else (),
    )
    replaces = statement.replaces if destination else shape.replaces and bool(writes)
    return Query(script, (), tuple(tables), tuple(writes), replaces)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
