"""Keeps what a publish replaces, names its changes, and lets old history go."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path

from msgspec import structs

from nistor.compiler.batches import Batches
from nistor.compiler.lease import Lease
from nistor.estate.estate import Estate
from nistor.estate.facts import Facts
from nistor.history import compare, timeline, versions
from nistor.history.attribution import GetState
from nistor.history.changes import Change, change_rows
from nistor.history.compare import Found
from nistor.history.git import WHOLE_FILE, Commits
from nistor.history.replay import Replay
from nistor.history.versions import Version
from nistor.sources.common.files import SCHEMA_FILE
from nistor.store.database import Row, Transaction

# The engine reads every edited script inside one read, while the lease holds the graph still.
COMPARE_TIMEOUT = 3600
_PRUNED_AT_ONCE = 10_000
_STEPS_AT_ONCE = 500


class Steps:
    """Writes the step that takes each asset back from `generation`."""

    def __init__(self, batches: Batches, generation: int) -> None:
        self._batches = batches
        self._generation = generation
        self._rows: list[Row] = []
        self.count = 0
        self.telling: list[str] = []  # the assets that may have a change to name

    def add(self, asset_id: str, before: Version | None, after: Version | None) -> None:
        replaced = versions.replaced_parts(before, after) if before else {}
        if before and not replaced:
            return
        self.count += 1
        self._rows.append(versions.step_row(self._generation, asset_id, before, replaced))
        if not before or not compare.TELLING_PARTS.isdisjoint(replaced):
            self.telling.append(asset_id)
        if len(self._rows) >= _STEPS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        self._batches.send("history/add", self._rows)
        self._rows = []


class Authors:
    """Gives each change the commits that made it."""

    def __init__(self, commits: Commits | None, estate: Estate) -> None:
        self._commits, self._estate = commits, estate
        # The changes of one script are neighbours.
        self._get_replay = lru_cache(maxsize=8)(self._create_replay)
        self._homes = {
            routine.name: script.file
            for script in estate.scripts.values()
            for routine in estate.summaries[script.id].defines
        }

    def signed(self, found: Found) -> Change:
        change = found.change
        files = list(dict.fromkeys(self._files(found)))
        if files and not change.file:
            change = structs.replace(change, file=files[0])
        if not self._commits:
            return change
        replays = dict(self._list_replays(found, self._commits.root))
        blame = self._commits.behind(files, _clues(change), replays)
        return structs.replace(change, **blame._asdict())

    def _list_replays(self, found: Found, root: Path) -> Iterator[tuple[tuple[str, ...], GetState]]:
        """For an edit of SQL: the paths of its script, and each file of an edited routine."""
        change, scripts = found.change, [facts.script for facts in found.causes if facts.script]
        if not (change.diff and scripts) or scripts[-1].by_field:
            return
        replay = self._get_replay(scripts[-1].id, root)
        paths = tuple(dict.fromkeys(script.file for script in reversed(scripts) if script.file))
        if paths:
            yield paths, partial(replay.get_script_state, change)
        for file in self._list_routine_files(found):
            if file not in paths:
                yield (file,), partial(replay.get_caller_state, change)

    def _create_replay(self, script: str, root: Path) -> Replay:
        return Replay(self._estate.scripts[script], self._estate.lookups(script), root)

    def _files(self, found: Found) -> Iterator[str]:
        for facts in found.causes:
            yield from _own_files(facts)
        yield from self._list_routine_files(found)

    def _list_routine_files(self, found: Found) -> Iterator[str]:
        routines = [set(facts.routines) for facts in found.causes]
        if len(routines) > 1:
            edited = sorted(routine.name for routine in routines[0] ^ routines[-1])
            yield from filter(None, map(self._homes.get, edited))


def _clues(change: Change) -> list[str]:
    """The text by which to know its commit among several, the most telling first."""
    if change.kind in ("added", "removed"):
        return [WHOLE_FILE, change.node_id.rpartition(".")[2]]
    if change.column_name and change.kind in ("column_added", "column_dropped"):
        return [change.column_name.rpartition(".")[2].removesuffix("[]")]
    texts = [text for text in (change.after, change.before) if text]
    if change.kind == "inputs_changed":
        after, before = (set((text or "").split(", ")) for text in (change.after, change.before))
        return [name.rpartition(".")[2] for name in sorted(after ^ before) if name]
    return [*texts, *(line for text in texts for line in text.split("\n") if line.strip())]


def _own_files(facts: Facts) -> list[str]:
    if facts.script:
        return [*filter(None, [facts.script.file]), *facts.script.includes]
    if SCHEMA_FILE in facts.properties:
        return [facts.properties[SCHEMA_FILE]]
    # A catalog's source is named after its file.
    return [name.removeprefix("catalog:") for name in facts.sources if name.startswith("catalog:")]


def staged_changes(lease: Lease, changed: list[str], authors: Authors) -> list[Change]:
    """Those between the published generation and the one that is staged beside it."""

    def read(tx: Transaction) -> list[Change]:
        old = tx.generation()
        return list(map(authors.signed, compare.between(old, old.staged(), changed)))

    return lease.database.reading(read, COMPARE_TIMEOUT)


def write_changes(lease: Lease, generation: int, changes: list[Change]) -> None:
    rows = iter(change_rows(generation, changes))
    for batch in batched(rows, _STEPS_AT_ONCE, strict=False):
        lease.write("history/add", rows=batch)


def age_out(lease: Lease, days: float) -> None:
    """Keeps the generation that was current `days` ago, and all since."""

    def oldest_needed(tx: Transaction) -> int | None:
        graph = tx.generation()
        held = timeline.span(graph)
        found = held and timeline.current_at(graph, held, datetime.now(UTC) - timedelta(days))
        return found[0] if held and found and found[0] > held.first else None

    # Readers are turned away first, so that none meets a history with holes.
    if (first := lease.database.reading(oldest_needed)) is not None:
        lease.write("history/set_first", first=first)
        prune(lease)


def prune(lease: Lease) -> None:
    while lease.write("history/prune", limit=_PRUNED_AT_ONCE)[0]["deleted"] == _PRUNED_AT_ONCE:
        pass
