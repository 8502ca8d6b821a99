"""Knows which workspace a database is of, so that no accident replaces its graph."""

import filecmp
import os
import re
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from nistor.compiler.gather import published_reports, stored_name
from nistor.compiler.last_good import is_kept
from nistor.compiler.lease import Lease
from nistor.compiler.pushed import PushedEvents
from nistor.errors import InputError
from nistor.estate.digest import digest
from nistor.estate.reports import SourceReport
from nistor.git import GitError, run_git
from nistor.sources.load import Workspace
from nistor.store.database import Database
from nistor.workspace.config import FILE_NAME
from nistor.workspace.files import walk

_TIMEOUT = 120  # every report is unpacked inside the read


class KnownWorkspace(Struct, frozen=True):
    """The workspace that was last compiled. The first release did not store this."""

    path: bytes  # which need not be UTF-8
    configured: bool  # its `nistor.toml` had text
    # With links not followed: a deployment often points one name at each new checkout.
    given_path: bytes = b""
    origin: str | None = None

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        root, configured = workspace.root, bool(workspace.config_text.strip())
        return cls(bytes(root.resolve()), configured, bytes(root.absolute()), _origin(root))

    def is_same(self, other: Self) -> bool:
        if self.origin and self.origin == other.origin:
            return True
        return self.path == other.path or self.given_path == other.given_path


def remember(lease: Lease, workspace: KnownWorkspace) -> None:
    if workspace != _known(lease.database):
        lease.write("compiler/set_workspace", workspace=msgspec.json.encode(workspace).decode())


def is_known(database: Database, workspace: Workspace) -> bool:
    """By its place alone."""
    known = _known(database)
    return bool(known and known.is_same(KnownWorkspace.of(workspace)))


def refuse_other_workspace(database: Database, workspace: Workspace) -> None:
    """A workspace may be moved, or checked out again elsewhere, so its files vouch for it."""
    if is_known(database, workspace):
        return
    known, reports = _known(database), _reports(database)
    earlier = Path(os.fsdecode(known.path)) if known else None
    if not reports or (_has_most_of(workspace, reports) and _is_like(workspace, earlier)):
        return
    # With no path to go by, this is the same workspace, and `refuse_emptied` speaks for it.
    if not known and (_has_blank_config(workspace) or _has_no_files(workspace)):
        return
    raise InputError(
        f"{workspace.root.resolve()} is not the workspace that this graph was compiled from"
        f"{f' ({earlier})' if earlier else ''}. Give it a NISTOR_HOME or database of its own, or "
        "replace the graph with `nistor compile --switch-workspace`"
    )


def refuse_emptied(database: Database, workspace: Workspace) -> None:
    """Either accident changes how every source is read, so the whole run must stop."""
    config = workspace.root / FILE_NAME
    if _has_blank_config(workspace):
        known, sources = _known(database), set(map(stored_name, workspace.sources))
        if known.configured if known else any(h.source not in sources for h in _reports(database)):
            raise InputError(
                f"{config}: the file is empty; if that is meant, delete it or leave a comment in it"
            )
    if _has_no_files(workspace):
        held = _reports(database)
        # Beside a nistor.toml, one file is taken to be deleted on purpose.
        if len(_files_behind(held)) > 1 if config.exists() else held:
            raise InputError(
                f"{workspace.root}: all its files are gone; if that is meant, run "
                "`nistor compile --allow-empty`"
            )


def _known(database: Database) -> KnownWorkspace | None:
    stored = database.read("compiler/state")[0]["workspace"]
    return msgspec.json.decode(stored, type=KnownWorkspace) if stored else None


def _origin(root: Path) -> str | None:
    """What all clones share: the git remote, less any login, and the folder's place in it."""
    try:
        url = run_git(root, "config", "remote.origin.url")
        prefix = run_git(root, "rev-parse", "--show-prefix")
    except GitError:
        return None
    return digest((re.sub(rb"//[^/]*@", b"//", url), prefix))


def _reports(database: Database) -> list[SourceReport]:
    """Those that a compile of another folder would lose."""
    return [
        held
        for held in database.answer(published_reports, _TIMEOUT)
        if held.kind != PushedEvents.kind
        and (held.report.assets or held.report.scripts or held.report.routines)
    ]


def _has_blank_config(workspace: Workspace) -> bool:
    return (workspace.root / FILE_NAME).exists() and not workspace.config_text.strip()


def _has_no_files(workspace: Workspace) -> bool:
    """One that only lists remote sources needs none."""
    return any(source.local for source in workspace.sources) and not workspace.files


def _files_behind(reports: list[SourceReport]) -> set[str | None]:
    """The SQL files, and the sources that are named after their file or folder."""
    sql = {script.file for h in reports if h.kind == "sql" for script in h.report.scripts}
    return sql | {h.source for h in reports if h.kind != "sql" and ":" in h.source}


def _has_most_of(workspace: Workspace, reports: list[SourceReport]) -> bool:
    """Half of the sources and SQL files, and every file whose last good text is only here."""
    sources = set(map(stored_name, workspace.sources))
    found = [held.source in sources for held in reports if held.kind != "sql"]
    for script in (s for h in reports if h.kind == "sql" for s in h.report.scripts):
        found.append(os.path.lexists(workspace.root / (script.file or "")))
        if is_kept(script) and not found[-1]:
            return False
    return 2 * sum(found) >= len(found)


def _is_like(workspace: Workspace, earlier: Path | None) -> bool:
    """While the earlier folder still has files, most must be the same here, byte for byte."""
    if earlier is None:
        return True
    files = [*walk(earlier).files, *([FILE_NAME] if os.path.lexists(earlier / FILE_NAME) else [])]
    same = filecmp.cmpfiles(earlier, workspace.root, files, shallow=False)[0]
    return not files or 2 * len(same) > len(files)
