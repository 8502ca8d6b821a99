"""Decides whether an observed query is a run of a known asset, a new asset or a one-off."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from msgspec import structs

from nistor.estate.estate import Estate, ParseCache
from nistor.estate.looker_jobs import rewritten_by_looker
from nistor.estate.masked_names import unmask_queries
from nistor.estate.reports import Activity, Inventory, SourceReport
from nistor.estate.schemas import declared_schema
from nistor.model import REDACTED, Query, Runs, Script, TableSchema
from nistor.sql.keywords import RESERVED
from nistor.sql.shapes import shape_of
from nistor.sql.types import leaves

_TITLES = {
    "looker_studio": "a Looker Studio report",
    "looker": "a Looker query",
    "connected_sheets": "a Connected Sheet",
    "metabase": "a Metabase question",
    "dbt": "a dbt job",
    "dataform": "a Dataform job",
    "airflow": "an Airflow task",
    "scheduled_query": "a scheduled query",
    "console": "a query in the Cloud console",
    "bq": "a query from the bq tool",
}
# The type of script that each tool runs.
_RUNS = {"dbt": "model", "dataform": "action", "scheduled_query": "scheduled_query"}


def with_queries(known: Estate, cache: ParseCache) -> Estate:
    """The estate with a script for each query that recurs, and that is no run of what it has."""
    inventory = known.inventory
    if not inventory.queries:
        return known
    inventory = structs.replace(inventory, queries=unmask_queries(known))
    attribution = _Attribution(known)
    # Newest first, so that of two that make one table, the one that still runs decides its schema.
    for query in sorted(inventory.queries.values(), key=lambda q: (_last(q.runs), q.script.id))[
        ::-1
    ]:
        attribution.add(query)
    found = structs.replace(inventory, activity=attribution.activity, run_of=attribution.run_of)
    estate = _extended(known, attribution.scripts, found, cache)
    # A job that no longer makes what the catalog shows is out of date, or was read only in part.
    differing = frozenset(
        script.id
        for script, step in estate.outlines(attribution.scripts)
        if (declared := _declared(known, step.target)) and step.schema
        if declared != _paths(step.schema.unpack())
    )
    found = structs.replace(found, yielding=differing)
    return _extended(known, attribution.scripts, found, estate.cache) if differing else estate


def with_queries_of(known: Estate, other: Estate) -> Estate:
    """With the queries as they stand in `other`. To edit an asset does not alter what has run."""
    theirs = other.inventory
    made = {step.target for _, step in known.outlines() if step.mode == "replace"}
    rewritten = rewritten_by_looker(other, known)
    # A job gives way to SQL that now makes its table, and to a schema that is now declared for it.
    scripts = {
        key: other.scripts[key]
        for key in theirs.activity
        if key not in rewritten
        if not (theirs.queries[key].replaces and made.issuperset(theirs.queries[key].writes))
    }
    yielding = theirs.yielding.union(
        script.id
        for script, step in other.outlines(scripts)
        if declared_schema(known.assets.get(step.target))
        != declared_schema(other.assets.get(step.target))
    )
    found = structs.replace(
        known.inventory, activity=theirs.activity, run_of=theirs.run_of, yielding=yielding
    )
    return _extended(known, scripts, found, other.cache) if scripts else known


def one_offs(estate: Estate) -> list[Query]:
    inventory = estate.inventory
    return [
        query
        for key, query in inventory.queries.items()
        if key not in inventory.activity and not _is_redacted(query)
        if any((key, runs.asset) not in inventory.run_of for runs in query.runs)
    ]


def without_accounts(held: SourceReport) -> SourceReport:
    """A number stands for each account, since the check must still tell them apart."""
    numbers: dict[str | None, str] = {}

    def unnamed(query: Query) -> Query:
        runs = (
            structs.replace(each, principal=numbers.setdefault(each.principal, str(len(numbers))))
            for each in sorted(query.runs, key=lambda each: each.last_at)
        )
        return structs.replace(query, runs=tuple(runs))

    queries = tuple(map(unnamed, held.report.queries))
    return structs.replace(held, report=structs.replace(held.report, queries=queries))


def _extended(
    known: Estate, scripts: dict[str, Script], inventory: Inventory, cache: ParseCache
) -> Estate:
    inventory = structs.replace(inventory, scripts=known.scripts | scripts)
    estate = Estate(inventory, {**cache, **known.cache}, known.details)
    estate.parsed |= known.parsed
    return estate


def _declared(estate: Estate, table: str) -> set[tuple[str, str]]:
    return _paths(declared_schema(estate.assets.get(table)))


def _paths(schema: TableSchema | None) -> set[tuple[str, str]]:
    return {(path.lower(), type_) for path, type_ in leaves(schema.columns)} if schema else set()


class _Attribution:
    def __init__(self, known: Estate) -> None:
        self.scripts: dict[str, Script] = {}
        self.activity: dict[str, Activity] = {}
        self.run_of: dict[tuple[str, str | None], str] = {}
        self._known = known
        self._canonical = known.registry.names.canonical
        self._named: dict[str, str] = {}
        self._writers: dict[str, set[str]] = defaultdict(set)
        self._readers: dict[frozenset[str], list[Script]] = defaultdict(list)
        # By what they write: the queries so far that are an asset, or a run of one.
        self._later: dict[tuple[str, ...], list[tuple[Query, str]]] = defaultdict(list)
        self._packages = set(filter(None, map(_dbt_package, known.scripts)))
        observed = known.inventory.observed.values()
        self._today = max((day for each in observed for day in each.days), default=0)
        for script, step in known.outlines():
            self._named[_as_label(script.id)] = script.id
            if step.kind == "result":
                self._readers[frozenset(step.reads)].append(script)
                continue
            self._writers[step.target].add(script.id)
            if script.type in ("action", "assertion"):
                name = ".".join(step.target.split(".")[-2:])
                self._named[_as_label(f"dataform:{name}")] = script.id
        for asset in known.assets.values():
            for table in asset.downstream:
                self._writers[table].add(asset.id)

    def add(self, query: Query) -> None:
        key, described, own = query.script.id, self._describer(query), []
        for runs in query.runs:
            if asset := self._named.get(_as_label(runs.asset or "")) or described:
                self.run_of[key, runs.asset] = asset
            elif not self._is_retired(runs):
                own.append(runs)
        days = {day for runs in own for day in runs.days}
        if len(days) > 1 and not _is_redacted(query):
            self._admit(query, own, len(days))
        if query.writes and (described or key in self.scripts):
            self._later[query.writes].append((query, described or key))

    def _is_retired(self, runs: Runs) -> bool:
        """Whether it is a node that a known dbt project no longer has, and no longer runs."""
        return _dbt_package(runs.asset or "") in self._packages and runs.days[-1] < self._today - 1

    def _admit(self, query: Query, own: list[Runs], days: int) -> None:
        tools = Counter[str]()
        for runs in (runs for runs in own if runs.tool):
            tools[runs.tool or ""] += sum(runs.daily)
        tool = max(sorted(tools), key=tools.__getitem__, default="")
        title = _TITLES.get(tool) or (f"a query from {tool}" if tool else "a recurring query")
        self.scripts[query.script.id] = structs.replace(query.script, name=title)
        properties = {
            "tool": tool,
            "runs": str(sum(sum(runs.daily) for runs in own)),
            "days_run": str(days),
            "last_run_at": _last(own).isoformat(timespec="seconds"),
        }
        linked = max((runs for runs in own if runs.url), key=lambda r: r.last_at, default=None)
        self.activity[query.script.id] = Activity(
            {name: value for name, value in properties.items() if value},
            linked.url if linked else None,
        )

    def _describer(self, query: Query) -> str | None:
        """The asset that the query is, or was once, going by its SQL and by what it writes."""
        reads = frozenset(map(self._canonical, query.script.depends_on))
        if not query.writes:
            digest = _shape_digest(query.script.sql) if reads in self._readers else None
            same = (s.id for s in self._readers.get(reads, ()) if _shape_digest(s.sql) == digest)
            return next(same, None)
        writers = [self._writers.get(self._canonical(table), set()) for table in query.writes]
        for writer in sorted(set.intersection(*writers)):
            if self._is_run_of(query, reads, writer):
                return writer
        successors = self._later.get(query.writes, ())
        return next((asset for later, asset in successors if self._gave_way(query, later)), None)

    def _is_run_of(self, query: Query, reads: frozenset[str], writer: str) -> bool:
        """Another job that adds to the same table is a consumer of its own."""
        script = self._known.scripts.get(writer)
        if script is None:
            return reads <= {*self._known.assets[writer].upstream, *query.writes}
        steps = self._known.summaries[writer].steps
        if all(_RUNS.get(runs.tool or "") == script.type for runs in query.runs):
            return True
        if query.replaces and any(
            step.mode == "replace" and step.kind != "result" for step in steps
        ):
            return True
        tables = {table for step in steps for table in (*step.reads, step.target)}
        spelled = _words(" ".join((script.sql, *tables)))
        named = _words(query.script.sql)
        return bool(named) and reads <= tables and named <= spelled

    def _gave_way(self, query: Query, later: Query) -> bool:
        """Whether it is an older text of a job that goes on."""
        is_alike = (query.replaces and later.replaces) or later.script.id not in self.scripts
        accounts = [{runs.principal for runs in each.runs} for each in (query, later)]
        ended = max(runs.days[-1] for runs in query.runs)
        began = min(runs.first_day for runs in later.runs)
        has_recurred = any(runs.days[-1] > began for runs in later.runs)
        return is_alike and accounts[0] == accounts[1] and ended <= began and has_recurred


def _is_redacted(query: Query) -> bool:
    return any(problem.code == REDACTED for problem in query.script.problems)


def _last(runs: Iterable[Runs]) -> datetime:
    return max(each.last_at for each in runs)


def _dbt_package(node: str) -> str | None:
    return node.split(".")[1] if node.startswith("dbt:") and "." in node else None


def _as_label(name: str) -> str:
    """A label has lower-case letters, digits, `_` and `-`."""
    return re.sub(r"[^a-z0-9:-]", "_", name.lower())


def _words(sql: str) -> set[str]:
    """Its names, less its strings and the dates of its shards."""
    return set(re.findall(r"[A-Z_]+", re.sub(r"'[^'\n]*'", "", sql).upper())) - RESERVED


@lru_cache(maxsize=4096)
def _shape_digest(sql: str) -> str:
    return shape_of(sql).digest
