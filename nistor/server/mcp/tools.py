"""The tools. Their docstrings and parameters are what an assistant reads."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import structs
from pydantic import Field

from nistor.answers.impact.column import column_impact
from nistor.answers.impact.node import node_impact
from nistor.answers.impact.reach import DEFAULT_DEPTH, MAX_DEPTH
from nistor.answers.lineage import assets
from nistor.answers.lineage.changes import Question, changes_of
from nistor.answers.lineage.column_walk import trace_column
from nistor.answers.lineage.columns import columns_of
from nistor.answers.lineage.search import search
from nistor.answers.lineage.walk import MAX_NODES, WalkOptions, dependencies, sides
from nistor.answers.sql.check import SqlQuestion, check_sql
from nistor.answers.usage.readers import readers_of
from nistor.answers.usage.unused import unused
from nistor.formats.times import parse_time
from nistor.history.timeline import answer_as_of
from nistor.impact.field_change import ChangeKind, FieldChange
from nistor.server.mcp import compact
from nistor.server.mcp.compact import DEFAULT_NODES, DEFAULT_STEPS, Answer, shortened
from nistor.settings import Settings
from nistor.store.database import Database, Generation

NodeId = Annotated[
    str,
    Field(
        min_length=1,
        description="`project.dataset.table` or `kind:name`, as nistor_search returns it.",
    ),
]
Way = Annotated[Literal["upstream", "downstream", "both"], Field(description="Where to look.")]
Depth = Annotated[
    int,
    Field(
        ge=1,
        le=MAX_DEPTH,
        description="Edges to follow. A job between two tables takes two of them.",
    ),
]
Excluded = Annotated[
    list[str] | None,
    Field(description="RE2 expressions. A node whose id matches is left out and not passed."),
]
SchedulerDeps = Annotated[
    bool, Field(description="Also go from a rule's trigger nodes to its targets.")
]
MaxNodes = Annotated[
    int, Field(ge=1, le=MAX_NODES, description="The most entries to return in each list.")
]
AsOf = Annotated[
    str | None, Field(description="Use the lineage as it was published at this ISO 8601 time.")
]


class Tools:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        base_url: Callable[[], str],
        names_accounts: Callable[[], bool],
    ) -> None:
        self._names_accounts = names_accounts
        self._settings = settings
        self._database = database
        self._base_url = base_url

    def nistor_search(
        self,
        query: Annotated[str, Field(max_length=500, description="Words that must all occur.")],
        limit: Annotated[int, Field(ge=1, le=1000)] = 25,
        offset: Annotated[int, Field(ge=0, le=10_000_000)] = 0,
    ) -> Answer:
        """Finds tables, views, jobs, reports, columns and functions by name, to get a node_id."""
        page = self._database.answer(lambda graph: search(graph, query, limit, offset))
        more = page.next_offset is not None
        return structs.asdict(page) | {"truncated": page.truncated or more}

    def nistor_get_lineage(
        self,
        node_id: NodeId,
        direction: Way = "both",
        max_depth: Depth | None = None,
        exclude_patterns: Excluded = None,
        include_scheduler_deps: SchedulerDeps = False,
        max_nodes: MaxNodes = DEFAULT_NODES,
        as_of: AsOf = None,
    ) -> Answer:
        """What an asset comes from and what it feeds, nearest first.

        Without max_depth it goes all the way. Each node's `fed_by` holds its edges.
        """
        options = WalkOptions(max_depth, exclude_patterns or (), include_scheduler_deps, max_nodes)

        def answer(graph: Generation) -> Answer:
            ways = sides(direction).items()
            found = {side: dependencies(graph, node_id, way, options) for side, way in ways}
            return compact.of_asset(node_id, assets.get(graph, node_id).type, found, options)

        return answer_as_of(self._database, _time(as_of), answer)

    def nistor_impact_analysis(
        self,
        node_id: NodeId,
        max_depth: Depth = DEFAULT_DEPTH,
        exclude_patterns: Excluded = None,
        include_scheduler_deps: SchedulerDeps = False,
        since: Annotated[
            str | None, Field(description="Adds write evidence from this ISO 8601 time on.")
        ] = None,
        max_nodes: MaxNodes = DEFAULT_NODES,
        as_of: AsOf = None,
    ) -> Answer:
        """An asset's blast radius: what is downstream, with its rules, checks and queued actions.

        `people` are the owners and subscribers to tell, each with their nodes among those listed.
        `summary` and `tier` count all that was reached, even where the lists are cut. With
        `since`, a node without `writes_since` was not measured: that is not zero writes.
        """
        # The whole walk, so that the rules on nodes past `max_nodes` are counted too.
        options = WalkOptions(max_depth, exclude_patterns or (), include_scheduler_deps)
        start = _time(since, "since")
        base_url, has_ledger = self._base_url(), self._settings.ledger_enabled
        impact = answer_as_of(
            self._database,
            _time(as_of),
            lambda graph: node_impact(graph, node_id, options, base_url, start, has_ledger),
        )
        return shortened(_without_edges(compact.with_few_nodes_each(impact, max_nodes)), max_nodes)

    def nistor_column_lineage(
        self,
        node_id: NodeId,
        column_name: Annotated[
            str | None, Field(description="A column, struct or nested path like `items[].sku`.")
        ] = None,
        direction: Way = "both",
        max_depth: Annotated[
            int | None, Field(ge=1, le=MAX_DEPTH, description="Tables to cross.")
        ] = None,
        exclude_patterns: Excluded = None,
        max_nodes: MaxNodes = DEFAULT_STEPS,
        as_of: AsOf = None,
    ) -> Answer:
        """Where a column's value comes from and goes, with the SQL expression of each step.

        Without column_name, lists the asset's columns and their direct sources. It follows
        values only: to learn what a change breaks, use nistor_column_impact.
        """
        options = WalkOptions(max_depth, exclude_patterns or (), max_nodes=max_nodes)

        def answer(graph: Generation) -> Answer:
            if not column_name:
                return shortened(compact.of_columns(columns_of(graph, node_id)), max_nodes)
            trace = trace_column(graph, node_id, column_name, direction, options)
            return compact.of_column(trace, options)

        return answer_as_of(self._database, _time(as_of), answer)

    def nistor_column_impact(
        self,
        node_id: NodeId,
        column_name: Annotated[str, Field(min_length=1, description="Such as `items[].sku`.")],
        change: ChangeKind = "drop",
        new_name: Annotated[str | None, Field(max_length=300, description="For rename.")] = None,
        new_type: Annotated[str | None, Field(max_length=10_000, description="For retype.")] = None,
        max_nodes: MaxNodes = DEFAULT_NODES,
        as_of: AsOf = None,
    ) -> Answer:
        """What breaks if one field is dropped, renamed or retyped, or its values change.

        Verdicts, gravest first: `fails`; `blocked` by a failure upstream; `unknown`, which could
        not be judged and is not safe; `changes`. Safe consumers are left out.
        """
        asked = FieldChange(node_id, column_name, change, new_name, new_type)
        impact = column_impact(self._database, asked, self._base_url(), as_of=_time(as_of))
        return shortened(_without_edges(impact), max_nodes)

    def nistor_check_sql(
        self,
        sql: Annotated[str, Field(pattern=r"\S", description="A GoogleSQL query or script.")],
        default_project: Annotated[str | None, Field(max_length=1024)] = None,
        default_dataset: Annotated[str | None, Field(max_length=1024)] = None,
        max_nodes: MaxNodes = DEFAULT_NODES,
    ) -> Answer:
        """Checks SQL against the warehouse's schemas before anyone runs it. It changes nothing.

        It gives faults with their positions and `near_matches`, the output's columns, the personal
        data that is read and, for a replaced table or view, the verdicts downstream. `valid` is
        null where Nistor cannot tell, which is not the same as true.
        """
        asked = SqlQuestion(sql, default_project, default_dataset)
        found = check_sql(self._database, asked, self._base_url())
        return shortened(structs.asdict(found) | {"truncated": False}, max_nodes)

    def nistor_changes(
        self,
        node_id: NodeId,
        since: Annotated[str | None, Field(description="From this ISO 8601 time on.")] = None,
        upstream: Annotated[bool, Field(description="Also all that is or was upstream.")] = False,
        column_name: Annotated[
            str | None, Field(description="Only what can have touched this field.")
        ] = None,
        max_nodes: MaxNodes = DEFAULT_STEPS,
        as_of: AsOf = None,
    ) -> Answer:
        """What changed in an asset, newest first, with before and after, file, line and commit.

        If `joint`, each of several `commits` made a part of the change; else any one may have.
        To learn why a number went wrong, give its column_name, `since` and `upstream`.
        """
        asked = Question(_time(since, "since"), upstream, column_name, max_nodes)
        found = answer_as_of(
            self._database, _time(as_of), lambda graph: changes_of(graph, node_id, asked)
        )
        listed = [structs.replace(change, diff=None) for change in found.changes]
        return structs.asdict(found) | {"changes": listed}

    def nistor_readers(
        self,
        node_id: NodeId,
        column_name: Annotated[str | None, Field(description="Such as `items[].sku`.")] = None,
        max_nodes: MaxNodes = DEFAULT_NODES,
        as_of: AsOf = None,
    ) -> Answer:
        """The queries, assets and files that read a table or a field, through views too.

        A reader has a `principal` only if the caller has the permission `lineage:readers`.
        """
        names, time = self._names_accounts(), _time(as_of)
        found = answer_as_of(
            self._database,
            time,
            lambda graph: readers_of(
                graph, node_id, column_name or None, names_accounts=names, as_of=time
            ),
        )
        return shortened(structs.asdict(found), max_nodes)

    def nistor_unused(
        self,
        prefix: Annotated[
            str, Field(max_length=1200, description="Such as `project.dataset.`")
        ] = "",
        max_nodes: MaxNodes = DEFAULT_NODES,
    ) -> Answer:
        """The tables and fields that no asset and no query in the `observed` time reads.

        History cannot show every read, so pass the blind spots on before anything is dropped.
        """
        found = unused(self._database, self._settings.price_per_tib, prefix)
        return shortened(structs.asdict(found), max_nodes)

    def nistor_coverage(self, max_nodes: MaxNodes = DEFAULT_NODES) -> Answer:
        """How much of the warehouse was understood: columns traced, files read, schemas known.

        It also lists the missing schemas and variables that would gain the most.
        """
        found = self._database.answer(assets.coverage)
        listed = {"diagnostics": list(found.diagnostics), "blind_spots": []}
        return shortened(structs.asdict(found) | listed, max_nodes)


def _time(text: str | None, name: str = "as_of") -> datetime | None:
    return parse_time(text, name) if text else None


def _without_edges(impact: Any) -> Answer:
    return {name: value for name, value in structs.asdict(impact).items() if name != "edges"}
