"""Makes the patch for a rename in a copy of the workspace, and runs the check on the result."""

import difflib
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from nistor import ids
from nistor.check import trees
from nistor.check.compiled import from_files_if_stale, on_one_footing
from nistor.check.files import Listing
from nistor.check.gate import Outside, Read, check, reports_of
from nistor.check.policy import Policy
from nistor.check.states import State, plan_both, read_reports
from nistor.errors import InputError, NotFoundError
from nistor.estate.estate import ParseCache
from nistor.estate.plan import Owners
from nistor.estate.reports import SourceReport
from nistor.estate.schemas import PathIndex, bare
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.verdicts import Evidence, NodeVerdict
from nistor.model import Asset, Column, Script, TableSchema
from nistor.rename.patch import edited
from nistor.rename.plan import Plan, require_free
from nistor.rename.renaming import Renaming
from nistor.rename.unanalysed import search_unanalysed_code, search_unread_files
from nistor.sources.common.projects import CompiledProject
from nistor.sources.load import Workspace
from nistor.sql.types import UNKNOWN, leaves, quote
from nistor.workspace.files import read_source_text

_NAME = re.compile(r"[A-Za-z_]\w{0,299}", re.ASCII)
_KEPT_BY_BIGQUERY = (
    "_TABLE_",
    "_FILE_",
    "_PARTITION",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
)

Load = Callable[[Path], Workspace]


class Request(NamedTuple):
    table: str
    column: str
    new_name: str
    propagate: bool = False


class Renamed(NamedTuple):
    files: dict[str, bytes]  # the new content of those that change
    # The consumers that it could not edit or judge.
    left: list[NodeVerdict]
    blind_spots: list[BlindSpot]
    # For each stored table, the statement to run or why there is none.
    migrations: list[str]
    to_compile: list[str]  # the outputs that no longer reflect their projects


class _Side(NamedTuple):
    workspace: Workspace
    reports: list[SourceReport]
    edited: frozenset[str] = frozenset()  # the files that may differ from the checkout's


class Renamer:
    """Reads a workspace once, for any number of renames. It changes none of its files."""

    def __init__(
        self, root: Path, load: Load, policy: Policy, outside: Outside, owners: Owners
    ) -> None:
        self._root, self._load = root, load
        self._policy = structs.replace(policy, fail_on="unknown")
        self._outside, self._owners = outside, owners
        self._copies: dict[Path, set[str]] = {}  # of the workspace, with the files edited in each
        workspace = from_files_if_stale(load(root))
        self._side = _Side(workspace, reports_of(workspace, "workspace"))
        self._state = self._planned(self._side, outside.snapshot.parse_cache())

    def rename(self, request: Request, scratch: Path) -> Renamed:
        """Raises ConflictError if the new name is taken. `scratch` is best used again."""
        if not _NAME.fullmatch(new := request.new_name):
            raise InputError(f"{new!r} is no name: use letters, digits and `_`, and no path")
        table, path = self._table(request.table), bare(request.column.replace("`", ""))
        parent, dot, _ = path.rpartition(".")
        old = request.column.replace("`", "").replace("[]", "").rpartition(".")[2]
        if new == old:
            raise InputError(f"{new} is the name that it has")
        if not dot and new.upper().startswith(_KEPT_BY_BIGQUERY):
            raise InputError(f"{new} begins like one of BigQuery's own columns, which it refuses")
        if "*" in table and not table.endswith(given := request.table.replace("`", "")):
            return self._refuse_shard(given, table)
        base, state, kept = self._side, self._state, []
        schema = state.estate.schema(table)
        if not _has(schema, path) and _has(schema, parent + dot + new):
            # The definition has the new name already. From the state before that, the check can
            # see all who still use the old one.
            undoing = Renaming(new, old, paths={table: {parent + dot + new.lower()}})
            kept = [table] if _is_migrated(state, table, old, new) else []
            undone = Plan(base.workspace, base.reports, state, undoing, undoes=True)
            base = self._patched(base, undone, _contents(base, undone), scratch / "base")
            state = self._planned(base, state.estate.cache)
        elif not (_has(schema, path) or _may_have(schema, path)):
            near = difflib.get_close_matches(path, _paths(schema))
            raise NotFoundError(f"{table} has no column {request.column}", near)
        require_free(state.estate.schema(table), path, new)

        names = state.estate.registry.names
        tables = [table, *(t for t in names.shards(table) if _has(state.estate.schema(t), path))]

        def build_plan(keeps_order: bool, unproved: dict[str, Evidence]) -> Plan:
            while True:
                paths = {each: {path} for each in tables}
                renaming = Renaming(old, new, request.propagate, paths, keeps_order)
                plan = Plan(base.workspace, base.reports, state, renaming, kept, unproved=unproved)
                if not plan.is_stale:
                    return plan
                unproved = plan.unproved

        shared: dict[str, Evidence] = {}
        while True:
            # A field that moves to the end stops the readers that go by position.
            if (plan := build_plan(False, shared)).obstacles:
                plan = min(plan, build_plan(True, shared), key=lambda each: len(each.obstacles))
            is_named = any(plan.edits.values()) or plan.obstacles
            if not is_named and not _has(state.estate.schema(table), path):
                raise NotFoundError(f"nothing in the workspace lists or names {table}.{path}")
            if not plan.is_possible:
                return Renamed({}, list(self._not_edited(state, plan)), [], [], [])
            # A file that was undone and done again may not come out as its author wrote it.
            files = {
                file: data
                for file, data in _contents(base, plan).items()
                if base is self._side or old.lower() in read_source_text(self._root, file).lower()
            }
            head = self._patched(base, plan, files, scratch / "head")
            found = plan.find_shared_edits(s for held in head.reports for s in held.report.scripts)
            if found.keys() <= shared.keys():
                return self._checked(base, state, plan, head)
            shared = found | shared

    def _refuse_shard(self, shard: str, family: str) -> Renamed:
        """The estate has one schema for a family of date shards, so it cannot tell them apart."""
        message = f"{shard} shares its schema with all of {family}; give that as TABLE"
        owners = self._owners(family, None)
        node = NodeVerdict(
            family, "table", family, "unknown", [], [Evidence(message)], owners, False
        )
        return Renamed({}, [node], [], [], [])

    def _table(self, given: str) -> str:
        nodes = [node for node in self._state.plan.nodes if ids.is_table(node)]
        name = self._state.estate.registry.names.canonical(given.replace("`", ""))
        fitting = [name] if name in nodes else [n for n in nodes if n.endswith(f".{name}")]
        if len(fitting) != 1:
            near = fitting[:5] or difflib.get_close_matches(name, nodes)
            raise NotFoundError(f"no one table of the workspace is called {given}", near)
        (table,), own, estate = fitting, self._state.own, self._state.estate
        members = estate.registry.names.shards(table) or [table]
        is_ours = all(each in own.assets or estate.maker(each) in own.scripts for each in members)
        if estate.schema(table) and not is_ours:
            raise InputError(f"{table} is defined outside this workspace; rename it there")
        return table

    def _planned(self, side: _Side, cache: ParseCache) -> State:
        snapshot = self._outside.snapshot
        return plan_both(side.reports, side.reports, snapshot, self._owners, cache)[0]

    def _patched(self, side: _Side, plan: Plan, files: dict[str, bytes], folder: Path) -> _Side:
        """The workspace with these files, and with what the plan makes of the side's outputs."""
        if folder not in self._copies:
            trees.copy_folder(self._root, folder)
        restored = {file: (self._root / file).read_bytes() for file in self._copies.get(folder, ())}
        self._copies[folder] = set(files)
        for file, data in (restored | files).items():
            (folder / file).unlink()  # it may be a link into the checkout
            (folder / file).write_bytes(data)
        workspace = on_one_footing(self._load(folder), side.workspace)
        compiled = {source.name for source in _compiled(workspace)}
        earlier = {held.source: held for held in side.reports}
        fresh = read_reports(
            workspace.with_sources(s for s in workspace.sources if s.name not in compiled)
        )
        by_source = {held.source: held for held in fresh}
        by_source |= {name: _as_if_compiled(earlier[name], plan) for name in compiled}
        reports = [by_source[name] for name in earlier if name in by_source]
        return _Side(workspace, reports, frozenset(files))

    def _checked(self, base: _Side, state: State, plan: Plan, head: _Side) -> Renamed:
        roots = base.workspace.root, head.workspace.root
        touched = base.edited | head.edited
        differing = Listing.of(roots[0], touched, roots[1], touched).changed
        listing = Listing(trees.files_in(trees.Tree(roots[1])), differing)
        read = Read(base.reports, head.reports, state.estate.cache)
        # Every script of the base is analysed already, so to choose among them would save nothing.
        sides = base.workspace, head.workspace
        result = check(*sides, listing, self._policy, self._outside, self._owners, read, whole=True)
        left = {
            node.id: node
            for node in result.affected_nodes
            if node.verdict in ("fails", "unknown") and not node.inherited
        }
        unedited = (
            self._not_edited(state, plan),
            self._list_unedited_files(state, plan, head),
            self._programs(state, plan),
            self._list_external_tables(state, plan),
        )
        for node in chain(*unedited, self._not_redefined(head, plan)):
            same = (n for n in left.values() if node.evidence[0].file in _files_of(n))
            found = left.get(node.id) or next(same, None)
            if found:
                node = structs.replace(found, evidence=[*node.evidence, *found.evidence])
            left[node.id] = self._policy.waive(node, _files_of(node))
        # A waiver excuses a doubt. A script whose edits are withheld is known to need them.
        withheld = {evidence.file for evidence in plan.unproved.values()}
        for node in [node for node in left.values() if _files_of(node) & withheld]:
            left[node.id] = structs.replace(node, waiver=None)
        changed = Listing.of(self._root, head.edited, roots[1], head.edited).changed
        return Renamed(
            files={file: (roots[1] / file).read_bytes() for file in changed},
            left=[node for node in left.values() if not node.waiver],
            blind_spots=[spot for spot in result.blind_spots if spot.kind == "server_away"],
            migrations=list(_migrations(state, plan)),
            to_compile=[s.file for s in _compiled(head.workspace) if s.file and changed],
        )

    def _not_edited(self, state: State, plan: Plan) -> Iterator[NodeVerdict]:
        for script, evidence in plan.obstacles.items():
            steps = state.estate.summaries[script].steps
            node = steps[0].node if steps else script
            owners = state.owners(node, evidence.file) or state.estate.scripts[script].owners
            yield NodeVerdict(node, "script", node, "unknown", [], [evidence], owners, False)

    def _list_unedited_files(self, state: State, plan: Plan, head: _Side) -> Iterator[NodeVerdict]:
        unread = search_unread_files(head.workspace, state.own, plan.table_pattern, plan.renaming)
        unanalysed = search_unanalysed_code(head.workspace, state.estate, plan.renaming)
        for evidence in chain(plan.unedited_settings, unread, unanalysed):
            file = evidence.file or ""
            owners = self._owners(file, file)
            yield NodeVerdict(file, "file", file, "unknown", [], [evidence], owners, False)

    def _programs(self, state: State, plan: Plan) -> Iterator[NodeVerdict]:
        """One that fills a table may take the names from anywhere, such as an API."""
        assets = (asset for asset in state.own.assets.values() if not ids.is_table(asset.id))
        for job in (a for a in assets if a.type == "job" or a.id not in state.own.scripts):
            for table in sorted(plan.renaming.paths.keys() & job.downstream)[:1]:
                message = f"it fills {table}, and must give {plan.renaming.old} its new name"
                file = job.name if self._root.joinpath(job.name or "").is_file() else None
                owners = self._owners(job.id, file) or job.owners
                evidence = [Evidence(message, file)]
                yield NodeVerdict(job.id, job.type, job.id, "unknown", [], evidence, owners, False)

    def _list_external_tables(self, state: State, plan: Plan) -> Iterator[NodeVerdict]:
        for table in sorted(plan.renaming.paths):
            asset = state.estate.assets.get(table)
            if asset and asset.properties.get("table_type") == "EXTERNAL":
                evidence = [Evidence(f"it reads files whose field is {plan.renaming.old}")]
                owners = self._owners(table, None) or asset.owners
                yield NodeVerdict(table, asset.type, table, "unknown", [], evidence, owners, False)

    def _not_redefined(self, head: _Side, plan: Plan) -> Iterator[NodeVerdict]:
        old = plan.renaming.old
        for held in head.reports if old.lower() != plan.renaming.new.lower() else ():
            for asset in (a for a in held.report.assets if a.id not in plan.kept):
                schema = TableSchema(asset.id, asset.columns or ())
                if any(_has(schema, path) for path in plan.renaming.paths.get(asset.id, ())):
                    evidence = [Evidence(f"the source {held.source} still lists its {old}")]
                    owners = self._owners(asset.id, None) or asset.owners
                    yield NodeVerdict(
                        asset.id, asset.type, asset.id, "unknown", [], evidence, owners, False
                    )


def _contents(side: _Side, plan: Plan) -> dict[str, bytes]:
    root = side.workspace.root
    return {
        f: edited((root / f).read_bytes(), f, edits) for f, edits in plan.edits.items() if edits
    }


def _files_of(node: NodeVerdict) -> set[str]:
    return {evidence.file for evidence in node.evidence if evidence.file}


def _compiled(workspace: Workspace) -> list[CompiledProject]:
    return [s for s in workspace.sources if isinstance(s, CompiledProject) and s.file]


def _as_if_compiled(held: SourceReport, plan: Plan) -> SourceReport:
    """What the tool's compiler would make of the edited files."""

    def renamed(table: str, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return plan.renaming.schema_after(TableSchema(table, columns)).columns

    def asset(old: Asset) -> Asset:
        return structs.replace(old, columns=old.columns and renamed(old.id, old.columns))

    def script(old: Script) -> Script:
        outputs = (structs.replace(o, contract=renamed(o.table, o.contract)) for o in old.outputs)
        return structs.replace(old, sql=plan.sql.get(old.id, old.sql), outputs=tuple(outputs))

    report = held.report
    assets, scripts = tuple(map(asset, report.assets)), tuple(map(script, report.scripts))
    return structs.replace(held, report=structs.replace(report, assets=assets, scripts=scripts))


def _has(schema: TableSchema | None, path: str) -> bool:
    return bool(PathIndex(schema).under(path))


def _may_have(schema: TableSchema | None, path: str) -> bool:
    if schema is None or schema.open:
        return True
    unknown = (leaf for leaf, type_ in leaves(schema.columns) if type_ == UNKNOWN)
    return any(ids.is_within(path, leaf) for leaf in unknown)


def _paths(schema: TableSchema | None) -> list[str]:
    return [bare(path) for path, _ in leaves(schema.columns if schema else ())]


def _is_migrated(state: State, table: str, old: str, new: str) -> bool:
    """Whether an ALTER TABLE gave the new name, so that earlier definitions need the old one."""
    names = (rf"`?{re.escape(name)}`?" for name in (old, new))
    renames = re.compile(r"\bCOLUMN\s+(?:IF\s+EXISTS\s+)?{}\s+TO\s+{}".format(*names), re.I)
    steps = state.estate.outlines(state.own.scripts)
    return any(step.target == table and renames.search(script.sql) for script, step in steps)


def _migrations(state: State, plan: Plan) -> Iterator[str]:
    old, new = plan.renaming.old, plan.renaming.new
    for table, paths in sorted(plan.renaming.paths.items()):
        schema, asset = state.estate.schema(table), state.estate.assets.get(table)
        if table in plan.kept or (schema and schema.kind != "table"):
            continue
        use = plan.uses.get(table)
        if schema and schema.partition and schema.partition.column == old.lower():
            use = "partitioning"
        for path in sorted(paths):
            why = "a nested field" if "." in path else use and f"a {use} column"
            is_special = asset and (
                asset.type not in ("table", "") or "table_type" in asset.properties
            )
            if why or "*" in table or is_special:
                why = why or "a column of shards, a snapshot or an external table"
                yield f"-- {table}.{path}: BigQuery cannot rename {why} in place; rebuild the table"
            else:
                yield f"ALTER TABLE `{table}` RENAME COLUMN {quote(old)} TO {quote(new)};"
