"""Finds the commits behind a change, where the workspace is a git checkout."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from nistor.git import GitError, run_git
from nistor.history.attribution import GetState, TextEdit, select_causes

WHOLE_FILE = ""  # as a clue: the file came or went

_MAX_COMMITS = 20


class Commit(Struct, frozen=True):
    id: str
    author: str
    subject: str


class Blame(NamedTuple):
    commits: tuple[Commit, ...] = ()  # newest first
    uncommitted: bool = False
    joint: bool = False  # there are several edits, and each made a part of the change


class Checkout(NamedTuple):
    root: Path
    head: str

    @classmethod
    def at(cls, root: Path) -> Checkout | None:
        head = _git(root, "rev-parse", "--verify", "HEAD")
        return cls(root, head.strip()) if head else None


class Commits:
    """Those since `earlier`, which is the commit that the graph was last published from."""

    def __init__(self, checkout: Checkout, earlier: str | None) -> None:
        self.root, self._head = checkout
        is_known = earlier and _git(self.root, "cat-file", "-e", earlier) is not None
        self._earlier = earlier
        self._is_known = bool(is_known)
        self._log = cache(self._commits_of)
        self._read = cache(self._read_first)
        self._text = cache(lambda revision, file: _squeezed(self._read(revision, (file,))))
        self._merges: set[str] = set()

    def behind(
        self,
        files: Iterable[str],
        clues: Iterable[str],
        replays: Mapping[tuple[str, ...], GetState] = frozendict(),
    ) -> Blame:
        """Return the commits that made a change in `files`.

        `replays` has the files whose revisions can be analysed, each under all its paths. For any
        other, a clue is text that the change brought or took away. The first that tells is used.
        """
        edits = [(commit, file) for file in files for commit in self._list_edits((file,))]
        if len(edits) <= 1 and self._is_known:
            return _to_blame([commit for commit, _ in edits])
        causes = [c for paths in replays for c in self._replay(paths, replays[paths])]
        # A file whose revisions were read and showed no change is the last to be suspected.
        cleared = {
            path
            for paths, get_state in replays.items()
            for path in paths
            if causes or get_state(self._read(None, paths)) is not None
        }
        suspects = [(commit, file) for commit, file in edits if file not in cleared]
        told = (
            [commit for commit, file in suspects if self._moves(commit, file, c)] for c in clues
        )
        matches = next(filter(None, told), [])
        if causes:
            return _to_blame([*causes, *matches], is_confirmed=not matches)
        # With no earlier commit to go by, even the last edit of a file has to show that it did it.
        candidates = (
            commit
            for commit, _ in suspects or edits
            if self._is_known or not commit or self._follows_earlier(commit.id)
        )
        return _to_blame(matches or list(candidates))

    def _list_edits(self, paths: tuple[str, ...]) -> list[Commit | None]:
        """Newest first. None stands for the working tree."""
        return [*[None] * (not self._uncommitted.isdisjoint(paths)), *self._log(paths)]

    def _replay(self, paths: tuple[str, ...], get_state: GetState) -> list[Commit | None]:
        """Return the edits that changed the state, newest first."""
        # Against its first parent, a merge repeats the edits of the branch that it brings.
        commits = [c for c in self._list_edits(paths)[::-1] if not (c and c.id in self._merges)]
        revisions = (self._get_revisions(commit) for commit in commits)
        edits = [TextEdit(self._read(old, paths), self._read(new, paths)) for old, new in revisions]
        return [commits[index] for index in reversed(select_causes(edits, get_state))]

    def _get_revisions(self, commit: Commit | None) -> tuple[str, str | None]:
        return (f"{commit.id}^", commit.id) if commit else (self._head, None)

    @cached_property
    def _uncommitted(self) -> set[str]:
        return self._differing(self._head).union(
            self._listed("ls-files", "-zo", "--exclude-standard")
        )

    @cached_property
    def _committed(self) -> set[str]:
        return self._differing(str(self._earlier), self._head)

    def _differing(self, *commits: str) -> set[str]:
        return self._listed(
            "diff", "-z", "--name-only", "--no-renames", "--relative", *commits, "--"
        )

    def _listed(self, *arguments: str) -> set[str]:
        return set((_git(self.root, *arguments) or "").split("\0"))

    def _commits_of(self, paths: tuple[str, ...]) -> list[Commit]:
        if self._is_known:
            if self._committed.isdisjoint(paths):
                return []
            span = [f"-{_MAX_COMMITS}", "--topo-order", f"{self._earlier}..{self._head}"]
        elif not self._uncommitted.isdisjoint(paths):
            return []
        else:
            span = ["-1", self._head]
        log = _git(self.root, "log", "-z", "--format=%H%n%P%n%aN%n%s", *span, "--", *paths) or ""
        entries = [entry.split("\n", 3) for entry in log.split("\0") if entry]
        self._merges.update(commit for commit, parents, *_ in entries if " " in parents)
        return [
            Commit(commit, author, subject)
            for commit, parents, author, subject in entries
            # The oldest commit of a shallow clone seems to have written every file.
            if parents or self._follows_earlier(commit)
        ]

    def _follows_earlier(self, commit: str) -> bool:
        header = (_git(self.root, "cat-file", "commit", commit) or "").partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE) == [self._earlier]

    def _moves(self, commit: Commit | None, file: str, clue: str) -> bool:
        """Like git's pickaxe, but blind to layout and letter case."""
        old, new = (self._text(revision, file) for revision in self._get_revisions(commit))
        if clue == WHOLE_FILE:
            return bool(old) != bool(new)
        return old.count(_squeezed(clue)) != new.count(_squeezed(clue))

    def _read_first(self, revision: str | None, paths: tuple[str, ...]) -> str:
        """Return the text of the first of `paths` that `revision`, or the working tree, has."""
        for path in paths:
            if revision:
                text = _git(self.root, "cat-file", "blob", f"{revision}:./{path}")
            else:
                file = self.root / path
                text = file.read_bytes().decode(errors="replace") if file.is_file() else None
            if text is not None:
                return text
        return ""


def _to_blame(edits: list[Commit | None], is_confirmed: bool = False) -> Blame:
    commits = tuple(dict.fromkeys(filter(None, edits)))
    return Blame(commits, None in edits, is_confirmed and len(set(edits)) > 1)


def _squeezed(text: str) -> str:
    """Words and signs, each between spaces, so that a clue matches only whole words."""
    tokens = re.findall(r"\w+|[^\w\s`]", text.lower())
    return "".join(f" {token} " for token in tokens)


def _git(folder: Path, *arguments: str) -> str | None:
    """None if git is missing or has no answer: a compile never fails for want of an author."""
    try:
        # A compile fetches nothing into a partial clone.
        return run_git(folder, *arguments, env={"GIT_NO_LAZY_FETCH": "1"}).decode(errors="replace")
    except GitError:
        return None
