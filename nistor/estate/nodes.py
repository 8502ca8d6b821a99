"""Says what a planned node is, which needs no parse, and builds the edges that end at it."""

from msgspec import structs

from nistor import ids
from nistor.estate.columns import ColumnBuilder
from nistor.estate.estate import Estate
from nistor.estate.facts import Described, Edges, Facts, Feeds, NamedBy, Suggests
from nistor.estate.plan import Plan
from nistor.estate.reports import Activity
from nistor.estate.schemas import declared_schema
from nistor.estate.steps import VIEW_KINDS, is_gap, problems_of
from nistor.estate.summary import Named, Outline
from nistor.model import REPORT_TYPES, Asset, Observed, Problem, Script
from nistor.sql.library.tables import well_known

MAX_DIAGNOSTICS = 200
_MAX_UNPLACED = 100


def describe(plan: Plan, asset_id: str) -> Described:
    asset = plan.estate.assets.get(asset_id)
    ref = plan.nodes[asset_id].own
    script, own = (plan.estate.scripts[ref[0]], plan.outline(ref)) if ref else (None, None)
    return Described(
        asset_id,
        _type(asset_id, asset, script, own),
        _name(asset_id, asset, script, own),
        _facts(plan, asset_id, script, own),
    )


def feeds(plan: Plan, asset_id: str) -> list[Feeds]:
    planned = plan.nodes[asset_id]
    own = plan.outline(planned.own) if planned.own else None
    from_sql = {*planned.shards, *(own.reads if own else ())}
    from_sql.update(plan.outline(ref).node for ref in planned.writers)
    starred = {*planned.shards, *(own.starred if own else ())}
    traced = from_sql.union(plan.traced_by_tool(asset_id))
    sources = sorted(from_sql.union(planned.upstream) - {asset_id})
    return [Feeds(source, source in starred, source in traced) for source in sources]


def _type(asset_id: str, asset: Asset | None, script: Script | None, own: Outline | None) -> str:
    if own and own.kind in VIEW_KINDS:
        return own.kind
    if asset:
        return asset.type
    if script:
        return script.type
    return "table" if ids.is_table(asset_id) else "external"


def _name(asset_id: str, asset: Asset | None, script: Script | None, own: Outline | None) -> str:
    if asset and asset.name:
        return asset.name
    if script and own and own.kind not in VIEW_KINDS:
        name = script.name or script.file or script.id
        return name if asset_id == script.id else f"{name} → {own.target.rpartition('.')[2]}"
    return asset_id.rpartition("." if ids.is_table(asset_id) else ":")[2] or asset_id


def _facts(plan: Plan, asset_id: str, script: Script | None, own: Outline | None) -> Facts:
    estate = plan.estate
    asset = estate.assets.get(asset_id)
    reporters = plan.reporters(asset_id)
    problems = problems_of(script, own.diagnostics) if script and own else ()
    is_result = own and own.kind == "result" and own.schema
    schema = own.schema if own and is_result else estate.registry.table(asset_id)
    maker = estate.maker(asset_id)
    activity = estate.inventory.activity.get(script.id if script else "", Activity())
    facts = Facts(
        placeholder=not (asset or schema or plan.nodes[asset_id].writers or script),
        stale=not estate.inventory.stale.isdisjoint(reporters),
        sources=tuple(
            sorted({s for r in reporters for s in estate.inventory.reported_by.get(r, ())})
        ),
        owners=plan.owners(asset_id),
        url=activity.url,
        properties=(script.properties if script else {})
        | activity.properties
        | (asset.properties if asset else {}),
        schema=schema.unpack() if schema else well_known(asset_id),
        maker=maker,
        declared=declared_schema(asset) if maker else None,
        script=script,
        uncalled=tuple(plan.nodes[asset_id].uncalled[:MAX_DIAGNOSTICS]),
        routines=estate.routines_of(script.id) if script else (),
        meant=estate.meant_by(script.id) if script else {},
        diagnostics=tuple(sorted(problems, key=lambda p: not is_gap(p.code))[:MAX_DIAGNOSTICS]),
    )
    if asset is None:
        return facts
    return structs.replace(
        facts,
        description=asset.description,
        labels=asset.labels,
        url=asset.url,
        streamed=asset.streamed,
        access=asset.access,
        foreign_keys=asset.foreign_keys,
    )


def build_edges(plan: Plan, described: Described) -> Edges:
    estate, planned = plan.estate, plan.nodes[described.id]
    asset = plan.estate.assets.get(described.id)
    edges = Edges(feeds=feeds(plan, described.id))
    if asset:
        edges.suggests = [Suggests(table) for table in sorted(set(asset.suggested_upstream))]
    if planned.own:
        edges.named_by = _named_by(estate.detail(planned.own[0]).named[planned.own[1]])
    writers = [(script, estate.detail(script).steps[index]) for script, index in planned.writers]
    editors = {step.node for _, step in writers if step.in_place}
    fed = any(edge.source not in editors for edge in edges.feeds)
    columns = ColumnBuilder(described.id, asset, described.facts.schema, fed=fed)
    for script, step in writers:
        columns.add_step(step, unread=bool(estate.scripts[script].problems))
    for carried in planned.carried:
        columns.add_carried(carried)
    for stated_by, link in planned.links:
        columns.add_link(stated_by, link)
    for shard in planned.shards:
        columns.add_shard(shard, estate.schema(shard))
    edges.has_column, edges.derives, edges.influences = columns.finish(planned.unlisted)
    return edges


def _named_by(named: tuple[Named, ...]) -> list[NamedBy]:
    uses: dict[str, set[tuple[int, str, str]]] = {}
    for use in named:
        column = ids.column_id(use.table, use.leaf)
        uses.setdefault(column, set()).add((use.line, use.clause, use.path))
    edges = []
    for column, places in uses.items():
        lines, clauses, paths = zip(*sorted(places), strict=True)
        edges.append(NamedBy(column, paths, clauses, lines))
    return edges


def _unseen(observed: Observed) -> list[Problem]:
    counts = {why: sum(sum(r.daily) for r in runs) for why, runs in observed.hidden.items()}
    hidden = (f"{count:,} jobs could not be followed: {why}" for why, count in counts.items())
    return [*(Problem("unread_job", message) for message in hidden), *observed.problems]


def unplaced(estate: Estate) -> tuple[Problem, ...]:
    """SQL that could read any table: it is missing, unreadable or built at run time."""
    found = [problem for seen in estate.inventory.observed.values() for problem in _unseen(seen)]
    for script in estate.scripts.values():
        summary = estate.summaries[script.id]
        blank = [step for step in summary.steps if not step.reads]
        hidden = [d for step in blank for d in step.diagnostics if is_gap(d.code)]
        if hidden or len(blank) == len(summary.steps):
            found += problems_of(script, hidden)[:1]
        elif script.type in REPORT_TYPES:
            # A BI tool leaves the dataset to its connection, so this could be any table.
            names = (t for step in summary.steps for t in step.reads if "." not in t)
            if bare := min(filter(ids.is_table, names), default=None):
                message = f"it reads {bare}, which has no dataset; set `default_dataset`"
                found.append(Problem("unknown_table", message, script.file or script.id))
    return tuple(found[:_MAX_UNPLACED])
