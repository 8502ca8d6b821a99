"""A run whose cost follows the edit, for a large workspace in which only SQL files have changed.

Each run leaves a note of what it read, and of how the tables are tied together. The next reads
only the files that have changed, and plans only their part of the estate. Whenever that might not
give what a whole run would, it writes nothing and leaves the work to a whole run.
"""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from nistor.compiler import last_good
from nistor.compiler.buckets import MapInParts, StoredMap, stored_cache
from nistor.compiler.coverage import coverage, templated_tables
from nistor.compiler.directory import directory
from nistor.compiler.gather import Gathered, stored_name, stored_report
from nistor.compiler.lease import Lease
from nistor.compiler.publish import publish_part, stored_fingerprints
from nistor.compiler.runs import Run, SourceRun
from nistor.estate.digest import code_version, digest
from nistor.estate.nodes import unplaced
from nistor.estate.part import NotLocalError, Part, part_for
from nistor.estate.plan import Owners, Plan
from nistor.estate.reports import Inventory, SourceReport, by_precedence, merge
from nistor.estate.storable import storable
from nistor.estate.ties import Overview, Ties, ties_of, winning_routines
from nistor.history.git import Checkout
from nistor.model import Report, Routine, Script
from nistor.sources.load import Workspace
from nistor.sources.sql_files import SqlFiles
from nistor.store.database import Database
from nistor.workspace.stamps import UNSURE, stamps

log = logging.getLogger(__name__)

# With fewer, a whole run is about as quick.
LEAST_SCRIPTS = 5000
MOST_SCRIPTS = 2000
# A file system that tells no true times can hide an edit for no longer than this.
TRUSTED_SECONDS = 3600


class Note(Struct, frozen=True):
    run: int
    generation: int
    all_read_at: float
    context: str  # the digest of all that decides a SQL file's script, beside its text
    others: str  # that of the other sources' reports
    sources: list[SourceRun]  # of SQL files
    included: list[str]
    stamps: list[list[int]]  # of each source's files
    included_stamps: list[int]
    absent: list[str]  # a file at one of these paths would be included
    overview: Overview


class _Whole:
    """The last run's estate, as `estate.part` asks for it."""

    def __init__(self, database: Database, note: Note) -> None:
        self.overview = note.overview
        self.stored_ties = MapInParts(StoredMap("ties", Ties), database)
        self.stored_summaries = MapInParts(stored_cache(), database)
        self.ties, self.summaries = self.stored_ties.some, self.stored_summaries.some
        self.routines = MapInParts(StoredMap("routines", Routine), database).some


class _Edits(NamedTuple):
    """Of one source of SQL files."""

    name: str
    stored: MapInParts[last_good.Item]
    items: last_good.Items  # the edited ones, and the new
    troubled: set[str | None]


class QuickRuns:
    def __init__(self, lease: Lease, workspace: Workspace, run: Run, began: float) -> None:
        """`began` is a time before any file was read."""
        self._lease, self._workspace, self._run, self._began = lease, workspace, run, began
        self.sources = [each for each in workspace.sources if isinstance(each, SqlFiles)]
        self._notes = StoredMap("note", Note)
        self._note = self._notes.load(lease.database).get("")
        self._all_read_at = began

    def may_serve(self, generation: int) -> bool:
        """Any other run since the note, even one that was killed, may have outdated it."""
        note = self._note
        return bool(
            note
            and (note.run, note.generation) == (self._run.id - 1, generation)
            and 0 <= self._began - note.all_read_at < TRUSTED_SECONDS
        )

    def leave_note(self, plan: Plan, gathered: Sequence[Gathered]) -> None:
        """After a whole run. What query history says of a table rests on the whole plan."""
        names = set(map(stored_name, self.sources))
        own = [each for each in gathered if each.run.name in names]
        scripts = [script for each in own for script in each.held.report.scripts]
        is_wanted = len(scripts) >= LEAST_SCRIPTS and not plan.estate.inventory.observed
        is_wanted &= all(each.run.status == "ok" for each in own)
        if not (is_wanted or self._note):
            return
        ties, overview = ties_of(plan) if is_wanted else ({}, Overview())
        routines = winning_routines(plan.estate) if is_wanted else {}
        StoredMap("ties", Ties).replace(self._lease, ties)
        StoredMap("routines", Routine).replace(self._lease, routines)
        if not is_wanted:
            self._notes.save(self._lease, {})
            return
        included = sorted({file for script in scripts for file in script.includes})
        note = Note(
            run=0,
            generation=0,
            all_read_at=self._all_read_at,
            context=self._context,
            others=_digest_of([each.held for each in gathered if each.run.name not in names]),
            sources=[each.run for each in own],
            included=included,
            stamps=self._trusted({script.file for script in scripts if script.problems}),
            included_stamps=stamps(self._workspace.root, included, self._began),
            absent=sorted({file for script in scripts for file in script.absent_files}),
            overview=overview,
        )
        self._save(note)

    def sparing_unchanged(self) -> list[SqlFiles]:
        """The sources, for a whole run that reads only the files that may have changed."""
        if not self._note or self._note.context != self._context:
            return self.sources
        self._all_read_at = self._note.all_read_at
        return [
            replace(source, unchanged=source.files - changed)
            for source, changed in zip(self.sources, self._changed, strict=True)
        ]

    def source_runs(self) -> list[SourceRun]:
        """Those of the SQL files, should it serve."""
        assert self._note
        now = datetime.now(UTC)
        each = zip(self._note.sources, self.sources, self._note.stamps, strict=False)
        return [
            structs.replace(run, last_success=now, scripts=run.scripts + len(s.files) - len(before))
            for run, s, before in each
        ]

    def serve(self, reports: list[SourceReport], checkout: Checkout | None) -> bool:
        """Whether it did the run. `reports` are of the sources that are not SQL files."""
        note = self._note
        assert note
        whole = _Whole(self._lease.database, note)
        try:
            self._require_the_rest_unchanged(note, reports)
            edits = list(map(self._edits, self.sources, self._changed, note.stamps, strict=False))
            part = self._part(edits, reports, whole)
            stored = stored_fingerprints(self._lease.database, part.nodes)
            plan = planned_part(part, self._workspace.owners_of, stored)
        except NotLocalError as reason:
            log.debug("Compiling the whole estate: %s", reason)
            return False
        for each in edits:
            each.stored.update(self._lease, each.items)
        publish_part(self._lease, plan, part.nodes, len(part.new_scripts), self._run, checkout)
        whole.stored_summaries.update(self._lease, part.after.cache)
        whole.stored_ties.update(self._lease, part.ties)
        trusted = self._trusted({file for each in edits for file in each.troubled})
        self._save(structs.replace(note, sources=self.source_runs(), stamps=trusted))
        return True

    def _require_the_rest_unchanged(self, note: Note, reports: list[SourceReport]) -> None:
        if self._context != note.context:
            raise NotLocalError("a setting or a file beside the SQL has changed")
        if _digest_of(reports) != note.others:
            raise NotLocalError("another source's report has changed")
        found = stamps(self._workspace.root, note.included, self._began)
        if UNSURE in found or found != note.included_stamps:
            raise NotLocalError("an included file has changed")
        if any(map(self._is_file, note.absent)):
            raise NotLocalError("a new file may be included")

    def _save(self, note: Note) -> None:
        note = structs.replace(note, run=self._run.id, generation=self._run.generation or 0)
        self._notes.save(self._lease, {"": note})

    def _is_file(self, file: str) -> bool:
        return os.path.isfile(f"{self._workspace.root}/{file}")  # noqa: PTH113

    @cached_property
    def _context(self) -> str:
        sources = [(source.name, source.unlisted) for source in self.sources]
        texts = (self._workspace.context(), repr(sources))
        return digest((code_version(), [text.encode(errors="surrogatepass") for text in texts]))

    @cached_property
    def _stamps(self) -> list[dict[str, int]]:
        root = self._workspace.root
        listed = (sorted(source.files) for source in self.sources)
        return [dict(zip(files, stamps(root, files, self._began), strict=True)) for files in listed]

    @cached_property
    def _changed(self) -> list[frozenset[str]]:
        """Each source's files that may differ from the note's, or are new."""
        assert self._note
        known = (set(earlier) - {UNSURE} for earlier in self._note.stamps)
        return [
            frozenset(file for file, stamp in found.items() if stamp not in earlier)
            for found, earlier in zip(self._stamps, known, strict=True)
        ]

    def _trusted(self, troubled: Collection[str | None]) -> list[list[int]]:
        """What kept a file from being read may pass, as when an include that it lacked appears."""
        return [
            [UNSURE if file in troubled else stamp for file, stamp in found.items()]
            for found in self._stamps
        ]

    def _edits(self, source: SqlFiles, changed: frozenset[str], earlier: list[int]) -> _Edits:
        if len(changed) > MOST_SCRIPTS:
            raise NotLocalError("many files have changed")
        stored = MapInParts(stored_report(stored_name(source)), self._lease.database)
        report = storable(replace(source, files=changed).read(None))
        keys = [f"script:{script.id}" for script in report.scripts]
        previous = stored.some(keys)
        items = last_good.renew(previous, source.kind, report)
        if report.problems or len(keys) != len(changed):
            raise NotLocalError("a file gives no script")
        if len(source.files) - len(changed) + len(previous) != len(earlier):
            raise NotLocalError("a file has gone")
        for key in keys:
            now = items[key].script
            assert now
            was = previous[key].script if key in previous else Script(now.id, "", file=now.file)
            assert was
            if _files_of(was) != _files_of(now) or now.file not in changed:
                raise NotLocalError(f"{key} comes from other files")
        edited = {key: items[key] for key in keys if items[key] != previous.get(key)}
        troubled = {i.script.file for i in items.values() if i.script and i.script.problems}
        return _Edits(stored_name(source), stored, edited, troubled)

    def _part(self, edits: list[_Edits], others: list[SourceReport], whole: _Whole) -> Part:
        def inventories(scripts: Collection[str]) -> tuple[Inventory, Inventory]:
            keys = [f"script:{script}" for script in scripts]
            before, after = list(others), list(others)
            for name, stored, edited, _ in edits:
                items = stored.some(keys) | {"kind:": last_good.Item(kind=SqlFiles.kind)}
                before.append(last_good.as_report(name, items))
                after.append(last_good.as_report(name, items | edited))
            return merge(by_precedence(before)), merge(by_precedence(after))

        edited = [key.removeprefix("script:") for each in edits for key in each.items]
        return part_for(edited, whole, inventories, MOST_SCRIPTS)


def _digest_of(reports: Sequence[SourceReport]) -> str:
    return digest(by_precedence(held for held in reports if held.report != Report()))


def _files_of(script: Script) -> object:
    return script.file, script.includes, script.absent_files


def planned_part(part: Part, owners: Owners, stored: Mapping[str, str]) -> Plan:
    """`stored` are the fingerprints that the graph has for the part's nodes."""
    before, after = Plan(part.before, owners), Plan(part.after, owners)
    if {node: before.fingerprint(node) for node in part.nodes if node in before.nodes} != stored:
        raise NotLocalError("more than the part went into its nodes")
    if _share_of_totals(before, len(part.new_scripts)) != _share_of_totals(after, 0):
        raise NotLocalError("what could not be read has changed")
    return after


def _share_of_totals(plan: Plan, more_files: int) -> object:
    """What it adds to the health, the directory and the coverage, less the counts of assets."""
    counted = coverage(plan, ()).with_files_read(more_files)
    counted = structs.replace(counted, tables=None)  # it also counts those that it reads
    return counted, directory(plan), unplaced(plan.estate), templated_tables(plan.estate)
