"""Accounts for every changed file. One that was not read where it changed is never a pass."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nistor import ids
from nistor.check import other_files
from nistor.check.loose_names import tables_named_like
from nistor.check.states import State
from nistor.estate.file_status import (
    FileStatus,
    Status,
    gaps_of,
    is_partly_read,
    statements_of,
    status_of,
)
from nistor.impact.verdicts import Evidence
from nistor.model import REFUSED, Problem, Script
from nistor.sources.load import Workspace
from nistor.sql.syntax.placeholders import is_anonymous
from nistor.workspace.code_search import code_in
from nistor.workspace.config import FILE_NAME

_BLOCK_BYTES = 65_536
# Through these, a statement that was read can change what an unread one does.
_SHARED_STATE = re.compile(r"\b(?:temp|temporary|_session|declare)\b|@@", re.IGNORECASE)


class Listing(NamedTuple):
    """The files of both states, as they are before any compile command has run."""

    head: list[str]
    changed: list[str]

    @classmethod
    def of(cls, base: Path, old: Iterable[str], head: Path, new: Iterable[str]) -> Listing:
        was, now = set(old), set(new)
        same = (file for file in was & now if _is_same(f"{base}/{file}", f"{head}/{file}"))
        return cls(sorted(now), sorted((was | now).difference(same)))


def _is_same(first: str, second: str) -> bool:
    """Without `filecmp`, whose buffers and checks cost more than the read of a small file does."""
    with suppress(OSError), FileIO(first) as ours, FileIO(second) as theirs:
        while (block := ours.read(_BLOCK_BYTES)) == theirs.read(_BLOCK_BYTES):
            if not block:
                return True
    return False


class Side(NamedTuple):
    workspace: Workspace
    state: State


def account_for(
    listing: Listing, base: Side, head: Side, edited: Collection[str], losses: other_files.Losses
) -> tuple[list[FileStatus], dict[str, list[Evidence]]]:
    """The changed files and, by file, why some cannot pass. `edited` holds the edited nodes."""
    accounts = _Accounts(listing, base, head)
    accounts.read_scripts()
    accounts.find_lost_values()
    accounts.find_unplaced_queries(edited)
    accounts.read_other_files(losses)
    return [accounts.of(file) for file in listing.changed], accounts.doubts


def may_bear_on_all(listing: Listing, base: Workspace, head: Workspace) -> bool:
    """Whether settings change, or a file that no source reads and that may make any table."""
    return base.config_text != head.config_text or any(
        file.lower().endswith(".csv") or other_files.defines(code_in(side.root, file))
        for file in listing.changed
        for side in (base, head)
        if not (side.source_of(file) or side.excludes(file))
        if (side.root / file).exists()
    )


class _Accounts:
    def __init__(self, listing: Listing, base: Side, head: Side) -> None:
        self._listing, self._base, self._head = listing, base, head
        self._changed, self._present = set(listing.changed), set(listing.head)
        self._found: dict[str, FileStatus] = {}
        self.doubts: dict[str, list[Evidence]] = {}

    def of(self, file: str) -> FileStatus:
        workspace = (self._head if file in self._present else self._base).workspace
        if file in self._found:
            return self._found[file]
        if file == FILE_NAME:
            return FileStatus(file, "read", "it holds Nistor's settings")
        if source := workspace.source_of(file):
            deleted = "" if file in self._present else "it is deleted; "
            return FileStatus(file, "read", f"{deleted}the source {source.name} reads it")
        if workspace.excludes(file):
            return FileStatus(file, "ignored", f"{FILE_NAME} leaves it out")
        return FileStatus(file, "ignored", "no source reads it, and it names nothing that changed")

    def read_scripts(self) -> None:
        old, new = self._base.state.own.scripts, self._head.state.own.scripts
        moved = {script.sql: script for script in old.values() if script.id not in new}
        by_file: dict[str, list[Script]] = defaultdict(list)
        for script in new.values():
            by_file[script.file or script.id].append(script)
        for file, scripts in by_file.items():
            if file not in self._changed and all(s == old.get(s.id) for s in scripts):
                continue
            if not any(gaps_of(self._head.state.estate, script) for script in scripts):
                continue
            for each in (file, *(part for script in scripts for part in script.includes)):
                found = status_of(each, self._head.state.estate, scripts)
                if found.reason:
                    self._note(each, found.status, found.reason)
            for script in scripts:
                earlier = old.get(script.id) or moved.get(script.sql)
                # With no text, as for a Python model, only the file can show an edit.
                if (
                    earlier
                    and earlier.sql == script.sql
                    and (script.sql or file not in self._changed)
                ):
                    continue
                gaps = gaps_of(self._head.state.estate, script)
                if earlier and is_partly_read(self._head.state.estate, script):
                    gaps = _in_edited_statements(gaps, earlier, script)
                for gap in gaps:
                    message = f"it is edited, and could not be read: {gap.message}"
                    self._doubt(file, Evidence.at_gap(script, message, gap))
        texts = {script.sql for script in new.values()}
        for script in moved.values():
            if script.file and script.file not in self._present and script.sql not in texts:
                self._read_deleted(script, script.file)
        for problem in self._base.state.own.problems:
            is_deleted = problem.file in self._changed and problem.file not in self._present
            if problem.file and is_deleted and problem.code in ("unknown_table", "unsupported"):
                self._refuse(problem.file, "unread", "it is deleted, and was not understood")
        for problem in self._head.state.own.problems:
            if problem.file in self._changed and problem.code != REFUSED:
                self._note(problem.file, "partly_read", problem.message)
                self._doubt(problem.file, Evidence(problem.message, problem.file, problem.line))

    def _read_deleted(self, script: Script, file: str) -> None:
        """Its readers are judged if it is known what it made."""
        steps = self._base.state.estate.summaries[script.id].steps
        is_placed = any(step.kind != "result" for step in steps)
        if any(step.mode == "replace" and is_anonymous(step.target) for step in steps):
            self._refuse(file, "unread", "it is deleted, and what it made is not known")
        if (
            gaps_of(self._base.state.estate, script)
            and not is_placed
            and other_files.defines(script.sql)
        ):
            self._refuse(file, "unread", "it is deleted, and what it made is not known")

    def find_lost_values(self) -> None:
        """dbt stops at a `var` with no value, unless its command line gives one."""
        old = self._base.state.own.scripts
        for script in self._head.state.own.scripts.values():
            if not (script.missing_variables and script.file and script.id in old):
                continue
            for name in sorted({*script.missing_variables} - {*old[script.id].missing_variables}):
                call = re.compile(rf"""\bvar\(\s*['"]{re.escape(name)}['"]\s*\)""")
                files = (script.file, *old[script.id].includes)
                if any(call.search(code_in(self._base.workspace.root, f)) for f in files):
                    message = f"the variable {name} no longer has a value"
                    self._doubt(script.file, Evidence(message, script.file))

    def find_unplaced_queries(self, edited: Collection[str]) -> None:
        """Something else may load a bare SELECT into the table that its file is named after."""
        old, new = (_bare_queries(side.state) for side in (self._base, self._head))
        suspects = [
            (name, script)
            for name, scripts in old.items()
            for script in new.get(name) or scripts
            if script.id in edited or script.id not in self._head.state.own.scripts
        ]
        for name, script in suspects:
            state = (self._head if script.id in self._head.state.own.scripts else self._base).state
            reads = {
                table for _, step in state.estate.outlines([script.id]) for table in step.reads
            }
            for table, readers in self._unmade.get(name, {}).items():
                folders = PurePosixPath(script.file or "").parts[:-1]
                # A query of the table that it is named after is only a look at it.
                is_look = table in reads and (
                    len(reads) == 1 or table.rpartition(".")[0].rpartition(".")[2] not in folders
                )
                if script.file and readers - {script.id} and not is_look:
                    reason = (
                        f"it may be the query behind {table}, which is read and which nothing "
                        f"makes; if so, add it to [[destinations]] in {FILE_NAME}"
                    )
                    self._refuse(script.file, "partly_read", reason)

    def read_other_files(self, losses: other_files.Losses) -> None:
        base, head = self._base.workspace, self._head.workspace
        tables = [node for node in self._head.state.plan.nodes if ids.split_table(node)]
        for file in self._listing.changed:
            side = head if file in self._present else base
            if not (side.source_of(file) or side.excludes(file) or file == FILE_NAME):
                was, now = (code_in(each.root, file) for each in (base, head))
                if reason := other_files.unread_definition(file, was, now, tables):
                    self._refuse(file, "unread", reason)
                elif lost := other_files.lost_headings(base.root, head.root, file):
                    # As for a dbt seed, whose columns no manifest shows.
                    for table in self._unmade.get(PurePosixPath(file).stem.lower(), ()):
                        self._refuse(file, "unread", f"it may fill {table}, and loses {lost[0]}")
        # An exclusion that comes with other edits must not hide what they break.
        has_edits = bool(self._changed - {FILE_NAME})
        for file in self._listing.head if losses else ():
            is_left_out = head.excludes(file) and not (has_edits and base.source_of(file))
            if not (is_left_out or head.source_of(file) or file == FILE_NAME):
                code = code_in(head.root, file, naming=losses)
                for evidence in other_files.mentions(file, code, losses, head.default_dataset):
                    self._note(file, "unread", evidence.message)
                    self._doubt(file, evidence)

    @cached_property
    def _unmade(self) -> dict[str, dict[str, set[str]]]:
        return _read_and_unmade(self._head.state)

    def _note(self, file: str, status: Status, reason: str) -> None:
        self._found.setdefault(file, FileStatus(file, status, reason))

    def _doubt(self, file: str, evidence: Evidence) -> None:
        self.doubts.setdefault(file, []).append(evidence)

    def _refuse(self, file: str, status: Status, reason: str) -> None:
        self._note(file, status, reason)
        self._doubt(file, Evidence(reason, file))


def _in_edited_statements(gaps: list[Problem], before: Script, after: Script) -> list[Problem]:
    was, now = statements_of(before), statements_of(after)
    texts = {statement.text for statement in was}
    if _SHARED_STATE.search(after.sql) and [s.text for s in was] != [s.text for s in now]:
        return gaps

    def is_untouched(gap: Problem) -> bool:
        around = [statement.text for statement in now if statement.spans(gap.line or 0)]
        return bool(around) and texts.issuperset(around)

    return [gap for gap in gaps if not is_untouched(gap)]


def _bare_queries(state: State) -> dict[str, list[Script]]:
    """The files whose rows have no known destination, by the table that each is named like."""
    found: dict[str, list[Script]] = {}
    for script in state.own.scripts.values():
        steps = state.estate.summaries[script.id].steps
        is_bare = bool(steps) and all(step.kind == "result" for step in steps)
        if is_bare and script.type == "script" and script.file:
            for name in tables_named_like(script.file):
                found.setdefault(name, []).append(script)
    return found


def _read_and_unmade(state: State) -> dict[str, dict[str, set[str]]]:
    """The readers of each table that no SQL writes, by the table's last name in lower case."""
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    reads = [(t, script.id) for script, step in state.estate.outlines() for t in step.reads]
    reads += [(t, node) for node, planned in state.plan.nodes.items() for t in planned.upstream]
    for table, reader in reads:
        # Only the second definition of a view reads a table that is no node.
        planned = state.plan.nodes.get(table)
        if ids.is_table(table) and not (planned and planned.writers):
            found[table.rpartition(".")[2].lower().removesuffix("_*")][table].add(reader)
    return found
