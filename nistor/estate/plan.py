"""Lists every asset that the graph should hold, with all that goes into it."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice, product

from msgspec import Struct, structs

from nistor import ids
from nistor.estate.digest import code_version, digest
from nistor.estate.estate import Estate
from nistor.estate.order import guess
from nistor.estate.schemas import PathIndex
from nistor.estate.stars import Carried, Star, carry
from nistor.estate.steps import VIEW_KINDS
from nistor.estate.summary import Outline
from nistor.model import Asset, ColumnLink, Problem, Routine, Script

Owners = Callable[[str, str | None], tuple[str, ...]]
StepRef = tuple[str, int]  # a script's id, and the place of one of its steps

# For all that one asset states. A link between two structs joins every leaf to every other.
MAX_LEAF_LINKS = 250_000


class Node(Struct, gc=False):
    """What goes into one asset."""

    # The step that this view or processing node is, and the steps that write its columns.
    own: StepRef | None = None
    writers: list[StepRef] = []
    # What tools say without SQL. Each column link comes with the asset that stated it.
    upstream: list[str] = []
    links: list[tuple[str, ColumnLink]] = []
    unlisted: list[str] = []
    carried: list[Carried] = []  # the unlisted columns that come through a `*`
    shards: list[str] = []  # the tables that a wildcard reads
    uncalled: list[Problem] = []


class Plan:
    def __init__(self, estate: Estate, owners: Owners) -> None:
        self.estate = estate
        self.nodes: dict[str, Node] = {}
        self.problems: list[Problem] = []
        self._owners = owners
        self._unlinked: set[str] = set()
        for script in estate.scripts:
            self._place_script(script)
        for asset in estate.assets.values():
            self._place_asset(asset)
        self._place_shards()
        self._place_carried()
        for table, problem in _uncalled_users(estate, self.nodes):
            self.nodes[table].uncalled.append(problem)
        for table, problem in in_other_projects(estate, self.nodes):
            self.nodes[table].uncalled.append(problem)

    def outline(self, ref: StepRef) -> Outline:
        return self.estate.summaries[ref[0]].steps[ref[1]]

    def owners(self, asset_id: str) -> tuple[str, ...]:
        """Its own owners or, failing that, the owners of the SQL that writes it."""
        planned, asset = self.nodes[asset_id], self.estate.assets.get(asset_id)
        found = [*(asset.owners if asset else ())]
        if not planned.own:
            found += self._owners(asset_id, None)
        for script_id, _ in [planned.own] if planned.own else [] if found else planned.writers:
            script = self.estate.scripts[script_id]
            found += script.owners + self._owners(asset_id, script.file)
        return tuple(dict.fromkeys(found))

    def reporters(self, asset_id: str) -> list[str]:
        """The ids under which sources reported this asset and its SQL."""
        planned = self.nodes[asset_id]
        return [
            asset_id,
            *(script for script, _ in ([planned.own] if planned.own else planned.writers)),
        ]

    def traced_by_tool(self, asset_id: str) -> list[str]:
        """The assets whose columns a tool has followed into or through this one."""
        asset = self.estate.assets.get(asset_id)
        links = [link for _, link in self.nodes[asset_id].links]
        # An output that has no column lineage may take any column of any input.
        if asset and not asset.partly_traced and asset_id not in self._unlinked:
            linked = {link.target for link in asset.column_links}
            links += asset.column_links if linked.issuperset(asset.downstream) else ()
        return sorted({self.estate.registry.names.canonical(link.source) for link in links})

    def fingerprint(self, asset_id: str) -> str:
        """Changes whenever the built asset might, and costs no parse."""
        planned, summaries = self.nodes[asset_id], self.estate.summaries
        reporters = self.reporters(asset_id)
        # Other scripts may write a view's name too, and their column edges also end at the view.
        scripts = dict.fromkeys((*reporters[1:], *(script for script, _ in planned.writers)))
        schemas = map(self.estate.registry.table, [asset_id, *planned.shards])
        return digest(
            (
                code_version(),
                planned,
                self.estate.assets.get(asset_id),
                [schema and schema.digest for schema in schemas],
                [(s.text, s.detail, s.routines) for s in map(summaries.__getitem__, scripts)],
                [
                    (self.estate.inventory.reported_by.get(r), r in self.estate.inventory.stale)
                    for r in reporters
                ],
                [self.estate.inventory.activity.get(r) for r in reporters],
                self.owners(asset_id),
                self.estate.maker(asset_id),
                self.traced_by_tool(asset_id),
            )
        )

    def _node(self, asset_id: str) -> Node:
        planned = self.nodes.get(asset_id)
        if planned is None:
            planned = self.nodes[asset_id] = Node()
        return planned

    def _place_script(self, script: str) -> None:
        summary = self.estate.summaries[script]
        for index, step in enumerate(summary.steps):
            node = self._node(step.node)
            if node.own and step.kind in VIEW_KINDS:
                continue  # a view has one definition, and an earlier script gave it
            node.own = (script, index)
            self._node(step.target).writers.append((script, index))
            for table in step.reads:
                self._node(table)
        for table, paths in summary.unlisted.items():
            self._node(table).unlisted += paths

    def _place_asset(self, asset: Asset) -> None:
        planned = self._node(asset.id)
        # What a catalog saw a view read yields to the view's SQL.
        is_defined = asset.type in VIEW_KINDS and planned.writers
        if not is_defined or "declared" in self.estate.inventory.reported_by[asset.id]:
            planned.upstream += map(self._mention, asset.upstream)
        for other in asset.downstream:
            self._node(self._mention(other)).upstream.append(asset.id)
        for other in asset.suggested_upstream:
            self._node(other)
        if asset.column_links:
            self._place_links(asset)

    def _place_shards(self) -> None:
        """A templated destination stands for the tables that fit it, and its query writes them."""
        names = self.estate.registry.names
        for table, planned in self.nodes.items():
            for name in names.destinations_of(table):
                self.nodes[name].shards.append(table)
                planned.writers += self.nodes[name].writers
        for name, planned in self.nodes.items():
            # To a query, `sales_*` is every table with that prefix, whatever wrote it.
            if not names.is_destination(name) or self._is_queried(name):
                planned.shards += names.shards(name)
            if planned.shards:
                planned.shards = sorted(set(planned.shards))

    def _place_carried(self) -> None:
        stars = [
            Star(step.node, table, passed)
            for table, planned in self.nodes.items()
            for step in map(self.outline, planned.writers)
            for passed in step.passed
            if passed.table in self.nodes and self._is_open(table)
        ]
        tagged = [
            (asset.id, path)
            for asset in self.estate.assets.values()
            for path in asset.policy_tags
            if self._is_open(asset.id) and not PathIndex(self.estate.schema(asset.id)).under(path)
        ]
        for table, path in tagged:
            self.nodes[table].unlisted.append(path)
        targets = {star.target for star in stars}
        named = [(table, path) for table in targets for path in self.nodes[table].unlisted]
        # The fields that readers name of a tagged struct have its tag.
        tagged += [
            (table, field)
            for table, path in tagged
            for field in self.nodes[table].unlisted
            if ids.is_within(field, path)
        ]
        for table, carried in carry(stars, named, tagged, self.estate.schema):
            self.nodes[table].carried.append(carried)
            self.nodes[carried.source].unlisted.append(carried.source_path)

    def _is_open(self, table: str) -> bool:
        schema = self.estate.schema(table)
        return schema is None or schema.open

    def _is_queried(self, wildcard: str) -> bool:
        """Whether SQL reads the wildcard as such, and not just one of its tables by name."""
        canonical = self.estate.registry.names.canonical
        return any(
            name.endswith("*") and canonical(name) == wildcard
            for script, summary in self.estate.summaries.items()
            if any(wildcard in step.reads for step in summary.steps)
            for name in summary.tables
            if name.rpartition(".")[2] in self.estate.scripts[script].sql
        )

    def _place_links(self, asset: Asset) -> None:
        expanded = chain.from_iterable(map(self._leaf_links, asset.column_links))
        links = list(islice(expanded, MAX_LEAF_LINKS + 1))
        if len(links) > MAX_LEAF_LINKS:
            # With no column lineage, a change to what it reads is `unknown`.
            self._unlinked.add(asset.id)
            message = f"{asset.id} states more than {MAX_LEAF_LINKS:,} links between leaves"
            self.problems.append(Problem("limit_exceeded", message))
            return
        for link in links:
            self._node(link.target).links.append((asset.id, link))

    def _leaf_links(self, link: ColumnLink) -> Iterator[ColumnLink]:
        source, target = self._mention(link.source), self._mention(link.target)
        sources = self._leaves(source, link.source_column)
        targets = [*self._leaves(target, link.target_column)] if link.target_column else [None]
        # A struct that is copied whole goes leaf to leaf; otherwise any leaf may reach any other.
        paired = link.copy and len(sources) == len(targets)
        pairs = zip(sources, targets, strict=True) if paired else product(sources, targets)
        for source_leaf, target_leaf in pairs:
            yield structs.replace(
                link,
                source=source,
                source_column=source_leaf,
                target=target,
                target_column=target_leaf,
                copy=paired,
            )

    def _leaves(self, asset_id: str, path: str) -> list[str]:
        found = PathIndex(self.estate.schema(asset_id)).under(path)
        if not found:
            self._node(asset_id).unlisted.append(path)
        return found or [path]

    def _mention(self, asset_id: str) -> str:
        if ids.is_table(asset_id) and asset_id not in self.estate.assets:
            asset_id = self.estate.registry.names.canonical(asset_id)
        self._node(asset_id)
        return asset_id


def routine_homes(estate: Estate) -> dict[str, tuple[Routine, str | None]]:
    """Every routine by its name, with the file that defines it."""
    declared = estate.inventory.routines.values()
    homes: dict[str, tuple[Routine, str | None]] = {r.name: (r, None) for r in declared}
    return homes | {
        routine.name: (routine, script.file)
        for script in estate.scripts.values()
        for routine in estate.summaries[script.id].defines
    }


def uncalled_uses(estate: Estate) -> Iterator[tuple[str, str | None, str]]:
    """Each routine that no known SQL calls, with its file and a name in it, in lower case."""
    summaries, homes = estate.summaries, routine_homes(estate)
    called = {name for summary in summaries.values() for name in summary.routines}
    called.update(name for s in summaries.values() for step in s.steps for name in step.calls)
    for name in sorted(homes.keys() - called):
        routine, file = homes[name]
        body = Script(
            name,
            routine.sql,
            default_project=routine.default_project,
            default_dataset=routine.default_dataset,
        )
        yield from ((name, file, used) for used in guess(body).uses)


def _uncalled_users(estate: Estate, assets: Collection[str]) -> Iterator[tuple[str, Problem]]:
    """A routine that no known SQL calls has no node, though an orchestrator may call it."""
    uses = list(uncalled_uses(estate))
    by_lower_case = {asset.lower(): asset for asset in assets} if uses else {}
    for name, file, used in uses:
        if table := by_lower_case.get(used):
            message = f"{name} uses {table}, and no known SQL calls it"
            yield table, Problem("uncalled_routine", message, file)


def in_other_projects(estate: Estate, tables: Collection[str]) -> Iterator[tuple[str, Problem]]:
    """BI tools often read a table through a project of views that nothing here describes."""
    views = [script.id for script in estate.scripts.values() if script.by_field]
    by_name: dict[tuple[str, str], list[str]] = {}
    for table in tables if views else ():
        if parts := ids.split_table(table):
            by_name.setdefault(parts[1:], []).append(table)
    for script, step in estate.outlines(views):
        for name in step.reads:
            parts = ids.split_table(name)
            if parts is None or estate.registry.table(name):
                continue
            for table in by_name.get(parts[1:], ()):
                if table != name and (estate.registry.table(table) or table in estate.assets):
                    message = (
                        f"{script.id} reads {name}, which may be {table}; if so, "
                        f"add {parts[0]} to [project_aliases]"
                    )
                    yield table, Problem("other_project", message, script.file)
