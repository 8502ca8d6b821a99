"""Writes the next generation beside the current one, flips to it, and sweeps the old one away.

Readers filter every edge by `since` and `until`, so they see nothing of a staged generation. Each
asset that is touched carries a `pending` mark until the sweep, so a crash can be repaired.
What the generation replaces goes into the history before the flip, and counts only after it.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from typing import NamedTuple

import msgspec
from msgspec import structs

from nistor.compiler import diff, record, runs
from nistor.compiler.batches import BATCH_ROWS, Batches
from nistor.compiler.coverage import AssetCounts, Coverage, coverage
from nistor.compiler.directory import directory
from nistor.compiler.lease import Lease
from nistor.compiler.runs import Run
from nistor.estate.facts import Described, Edges, HasColumn, Health, StaleSource
from nistor.estate.nodes import build_edges, describe
from nistor.estate.plan import Plan
from nistor.history.git import Checkout, Commits
from nistor.history.timeline import span, time_of
from nistor.history.versions import Version, chunks
from nistor.store.database import Database, Row


class _Stored(NamedTuple):
    fingerprint: str
    counts: AssetCounts


def publish(
    lease: Lease, plan: Plan, health: Health, run: Run, checkout: Checkout | None = None
) -> None:
    """Fills in what `run` says of the graph."""
    state = _settled_state(lease, run)
    stored = _stored(lease.database.read("publish/fingerprints"))
    steps = _stage(lease, plan, plan.nodes, stored, run)
    run.coverage = coverage(plan, (each.counts for each in stored.values()))
    lease.write("publish/directory", parts=directory(plan))
    _conclude(lease, state, steps, plan, msgspec.json.encode(health).decode(), run, checkout)


def publish_part(
    lease: Lease, plan: Plan, nodes: list[str], new_files: int, run: Run, checkout: Checkout | None
) -> None:
    """For a change to these nodes that leaves all else as it is, but for the counts."""
    state = _settled_state(lease, run)
    before = _stored(lease.database.read("publish/fingerprints_of", ids=nodes))
    steps = _stage(lease, plan, nodes, after := dict(before), run)
    was = msgspec.json.decode(state["coverage"], type=Coverage)
    counts = ({node: each.counts for node, each in stored.items()} for stored in (before, after))
    run.coverage = was.exchanged(*counts).with_files_read(new_files)
    _conclude(lease, state, steps, plan, state["health"], run, checkout)


def stored_fingerprints(database: Database, nodes: list[str]) -> dict[str, str]:
    stored = _stored(database.read("publish/fingerprints_of", ids=nodes))
    return {node: each.fingerprint for node, each in stored.items()}


def _stored(rows: list[Row]) -> dict[str, _Stored]:
    return {row[0]: _Stored(row[1], AssetCounts(*row[2:])) for row in rows[0]["assets"]}


def _settled_state(lease: Lease, run: Run) -> Row:
    state = lease.database.read("publish/state")[0]
    run.generation = state["generation"]
    settle(lease, state["generation"])
    return state


def _stage(
    lease: Lease, plan: Plan, nodes: Collection[str], stored: dict[str, _Stored], run: Run
) -> record.Steps:
    """Makes `stored` hold these nodes as the plan has them, and no others."""
    current = run.generation or 0
    with Batches(lease, next=current + 1) as batches:
        stage = _Stage(lease, batches, run, current, stored)
        stage.write(plan, nodes)
    run.scripts_parsed = len(plan.estate.parsed)
    return stage.steps


def _conclude(
    lease: Lease,
    state: Row,
    steps: record.Steps,
    plan: Plan,
    health: str,
    run: Run,
    checkout: Checkout | None,
) -> None:
    current = state["generation"]
    summary = {
        "health": health,
        "coverage": msgspec.json.encode(run.coverage, order="deterministic").decode(),
    }
    if not run.assets_written and all(state[key] == text for key, text in summary.items()):
        lease.write("publish/confirm")
        return
    if steps.telling:
        authors = record.Authors(checkout and Commits(checkout, state["commit"]), plan.estate)
        changes = record.staged_changes(lease, steps.telling, authors)
        record.write_changes(lease, current + 1, changes)
        run.edited.add(changes)
    # A generation in which only the counts of query history have moved gets no place of its own.
    is_news = (
        steps.count > 0
        or state["coverage"] != summary["coverage"]
        or _uncounted(state["health"]) != _uncounted(health)
    )
    published = runs.as_row(structs.replace(run, generation=current + 1, published=True))
    commit = checkout and checkout.head
    _flip(lease, current + 1, **summary, run=published, commit=commit, is_news=is_news)
    run.generation, run.published = current + 1, True
    settle(lease, current + 1)


def _uncounted(health: str) -> Health:
    return msgspec.json.decode(health, type=Health).uncounted()


def restore(
    lease: Lease, assets: Iterable[Version], generation: int, at: int, health: str, coverage: str
) -> None:
    """Publishes an exported graph in a database that has none, as it was published `at`."""
    with Batches(lease, next=generation) as batches:
        stage = _Stage(lease, batches, Run(0, "running", time_of(at)), 0, {})
        for asset in assets:
            stage.renew(asset.described, asset.edges, "", None)
        stage.finish()
    _flip(lease, generation, health, coverage, at=at)
    settle(lease, generation)


def _flip(lease: Lease, generation: int, health: str, coverage: str, **given: object) -> None:
    unless_given = {"run": None, "commit": None, "at": None, "is_news": True}
    lease.write(
        "publish/flip", next=generation, health=health, coverage=coverage, **unless_given | given
    )


def flag_failed_run(lease: Lease, error: str) -> None:
    """Republishes the graph as it is, saying that it could not be renewed."""
    state = lease.database.read("publish/state")[0]
    if not state["generation"]:
        return
    health = msgspec.json.decode(state["health"], type=Health)
    stale = StaleSource("compiler", error, runs.status(lease.database).compiled_at)
    others = (source for source in health.stale_sources if source.source != stale.source)
    flagged = structs.replace(health, stale_sources=(stale, *others))
    if flagged != health:
        settle(lease, state["generation"])
        text = msgspec.json.encode(flagged).decode()
        _flip(lease, state["generation"] + 1, text, state["coverage"])


def settle(lease: Lease, generation: int) -> None:
    """Sweeps what was published, and undoes what was only staged."""
    marks = lease.database.read("publish/pending")[0]["marks"]
    published = [asset for asset, pending in marks if pending <= generation]
    for chunk in chunks(published):
        lease.write("publish/sweep", ids=chunk, g=generation)
    for chunk in chunks([asset for asset, pending in marks if pending > generation], 50):
        lease.write("publish/roll_back", ids=chunk, g=generation)
    record.prune(lease)


class _Stage:
    def __init__(
        self, lease: Lease, batches: Batches, run: Run, current: int, stored: dict[str, _Stored]
    ) -> None:
        self._database = lease.database
        self._current = current
        self._batches = batches
        self._run = run
        self.stored = stored
        # The first generation of a history replaces nothing that could be asked for.
        self._has_history = self._database.answer(span) is not None
        self.steps = record.Steps(batches, current + 1)
        self._cards: list[Row] = []
        self._retired: list[Row] = []
        self._columns: list[Row] = []
        self._waiting = 0  # columns

    def write(self, plan: Plan, nodes: Collection[str]) -> None:
        changed = {}
        for asset_id in nodes:
            fingerprint, stored = plan.fingerprint(asset_id), self.stored.get(asset_id)
            if not stored or stored.fingerprint != fingerprint:
                changed[asset_id] = fingerprint
        retired = sorted(self.stored.keys() - nodes)
        for asset_id, row in self._with_stored(list(changed)):
            asset = describe(plan, asset_id)
            self.renew(asset, build_edges(plan, asset), changed[asset_id], row)
        for asset_id, row in self._with_stored(retired):
            self._retire(asset_id, row)
        self.finish()

    def finish(self) -> None:
        self._send_nodes()
        self.steps.flush()
        self._batches.finish()

    def _with_stored(self, asset_ids: list[str]) -> Iterator[tuple[str, Row | None]]:
        for chunk in chunks(asset_ids):
            known = [asset_id for asset_id in chunk if asset_id in self.stored]
            rows = (
                self._database.read("read/whole_assets", ids=known, g=self._current)
                if known
                else []
            )
            by_id = {row["id"]: row for row in rows}
            yield from ((asset_id, by_id.get(asset_id)) for asset_id in chunk)

    def renew(self, asset: Described, edges: Edges, fingerprint: str, row: Row | None) -> None:
        asset_id = asset.id
        card: Row = diff.card(asset, edges) | {"fingerprint": fingerprint}
        change = diff.compare(asset_id, edges, row, self._run.added, self._run.removed)
        counts = AssetCounts(asset.type, asset.facts.placeholder, card["counts"])
        self.stored[asset_id] = _Stored(fingerprint, counts)
        same_card = row and all(row[key] == card[key] for key in ("type", "name", "facts"))
        if same_card and not change.closed and change.added == Edges():
            kept = {key: card[key] for key in ("id", "fingerprint", "search")}
            self._batches.hold("publish/keep", [kept])
            return
        self._cards.append(card)
        self._keep(
            asset_id,
            row,
            Version(asset_id, asset.type, asset.name, card["gaps"], asset.facts, edges),
        )
        self._apply(asset_id, change)

    def _retire(self, asset_id: str, row: Row | None) -> None:
        del self.stored[asset_id]
        self._run.removed.assets.add([asset_id])
        self._retired.append({"id": asset_id})
        self._keep(asset_id, row, None)
        self._apply(
            asset_id, diff.compare(asset_id, Edges(), row, self._run.added, self._run.removed)
        )

    def _keep(self, asset_id: str, row: Row | None, after: Version | None) -> None:
        if self._has_history:
            self.steps.add(asset_id, Version.of_row(row) if row else None, after)

    def _apply(self, asset_id: str, change: diff.Difference) -> None:
        self._run.assets_written += 1
        self._batches.hold("publish/close", ({"element": element} for element in change.closed))
        self._add_columns(asset_id, change.added.has_column)
        for kind in (kind for kind in Edges.__struct_fields__ if kind != "has_column"):
            rows = [(*edge, asset_id) for edge in getattr(change.added, kind)]
            self._batches.hold(f"publish/add/{kind}", rows)
        if len(self._cards) >= 1000:
            self._send_nodes()

    def _add_columns(self, asset_id: str, columns: list[HasColumn]) -> None:
        for some in batched(columns, BATCH_ROWS, strict=False):
            self._columns.append({"asset": asset_id, "columns": list(map(tuple, some))})
            self._waiting += len(some)
            if self._waiting >= BATCH_ROWS:
                self._send_nodes()

    def _send_nodes(self) -> None:
        """Assets go first: their mark is what lets a crash be undone."""
        self._batches.send("publish/mark", self._cards)
        self._batches.send("publish/retire", self._retired)
        self._batches.send("publish/add/has_column", self._columns)
        self._cards, self._retired, self._columns, self._waiting = [], [], [], 0
