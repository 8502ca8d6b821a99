"""Lays out the two states of a workspace, and compiles them, away from the user's checkout."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from nistor.check.states import read_reports
from nistor.errors import InputError
from nistor.git import GitError, GitTimeoutError, run_git
from nistor.sources.common.projects import CompiledProject
from nistor.sources.load import load_workspace
from nistor.workspace.files import walk

COMPILE_SECONDS = 1800
_GIT_TIMEOUT_SECONDS = 600  # a partial clone downloads the base's files

# Git ignores these, and a compile needs them.
_INSTALLED = ("node_modules", "dbt_packages")
_NOT_COPIED = shutil.ignore_patterns(".git", ".venv", "venv", "__pycache__")


class Tree(NamedTuple):
    root: Path
    prefix: str = ""  # the workspace's folder within it, with a last `/`

    @property
    def workspace(self) -> Path:
        return self.root / self.prefix


def checkout_of(folder: Path) -> Tree:
    top, prefix = _git(folder, "rev-parse", "--show-toplevel", "--show-prefix").split("\n")[:2]
    return Tree(Path(top), prefix)


def files_in(tree: Tree, *, by_git: bool = False) -> list[str]:
    """All of the workspace's files. `by_git` leaves out those that git ignores."""
    if not by_git:
        return list(walk(tree.workspace, suffixes=("",), hidden=True).files)
    listed = _git(tree.workspace, "ls-files", "-zco", "--exclude-standard").split("\0")
    return sorted(set(listed).intersection(files_in(tree)))


def export(checkout: Tree, ref: str, into: Path) -> Tree:
    """The files at the commit where the checkout's branch left `ref`."""
    commit = _resolve_commit(
        checkout, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
    )
    if commit is None:
        raise InputError(f"--base: git knows no commit {ref!r}; has it been fetched?")
    # A shallow clone may not reach back to the merge base.
    commit = _resolve_commit(checkout, "merge-base", commit, "HEAD") or commit
    # `git archive` would leave out export-ignore files, and a work tree would write to .git.
    index = {"GIT_INDEX_FILE": str(into.with_suffix(".index"))}
    _git(checkout.root, "-c", "core.sparseCheckout=false", "read-tree", commit, **index)
    _git(checkout.root, "checkout-index", "--all", f"--prefix={into}/", **index)
    tree = Tree(into, checkout.prefix)
    tree.workspace.mkdir(parents=True, exist_ok=True)
    return tree


def _resolve_commit(checkout: Tree, *arguments: str) -> str | None:
    """Return the commit id that git prints, or None if git finds no such commit."""
    try:
        return _git(checkout.root, *arguments).strip()
    except GitTimeoutError:
        raise
    except GitError:
        return None


def compiled(base: Tree, head: Tree, command: str, scratch: Path) -> tuple[Tree, Tree]:
    """Copies of both trees in which the command has run."""
    copies = []
    for side, tree in (("base", base), ("head", head)):
        copies.append(Tree(scratch / f"compiled-{side}", tree.prefix))
        copy_folder(tree.root, copies[-1].root)
    _lend_packages(copies[1], copies[0])
    for side, tree in zip(("base", "head"), copies, strict=True):
        failure = _compile_in(tree, command)
        # Dataform fails and still prints what it could compile, with the errors in it.
        if failure and not _reports_errors(tree):
            raise InputError(f"in the {side}, {failure}")
    return copies[0], copies[1]


def _reports_errors(tree: Tree) -> bool:
    try:
        reports = read_reports(load_workspace(tree.workspace))
    except InputError:
        return False
    return any(p.code == "compile_error" for held in reports for p in held.report.problems)


def _lend_packages(lender: Tree, borrower: Tree) -> None:
    for folder, subfolders, _ in os.walk(lender.root):
        for name in set(subfolders).intersection(_INSTALLED):
            subfolders.remove(name)
            place = borrower.root / Path(folder).relative_to(lender.root) / name
            if place.parent.is_dir() and not place.exists():
                copy_folder(Path(folder, name), place)


def _compile_in(tree: Tree, command: str) -> str | None:
    """Returns why the command failed, if it did. JSON that it prints is saved as its output."""
    try:
        done = subprocess.run(
            command,
            shell=True,
            cwd=tree.workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMPILE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"the compile command did not end within {COMPILE_SECONDS} s"
    printed_json = done.stdout.lstrip().startswith(b"{")
    if printed_json:
        sources = load_workspace(tree.workspace).sources
        projects = (source for source in sources if isinstance(source, CompiledProject))
        known = [project.file for project in projects if project.prints_output and project.file]
        output = tree.workspace / (known[0] if len(known) == 1 else "compiled.json")
        output.parent.mkdir(parents=True, exist_ok=True)
        output.unlink(missing_ok=True)  # it may be a link into the checkout
        output.write_bytes(done.stdout)
    if not done.returncode:
        return None
    said = (done.stderr + (b"" if printed_json else done.stdout)).decode(errors="replace")
    return f"the compile command exited with {done.returncode}: {said.strip()[-1500:]}"


def copy_folder(source: Path, target: Path) -> None:
    try:
        shutil.copytree(source, target, symlinks=True, ignore=_NOT_COPIED)
    except OSError as error:
        raise InputError(f"{source}: could not be copied: {error}") from None


def _git(folder: Path, *arguments: str, **env: str) -> str:
    return os.fsdecode(run_git(folder, *arguments, env=env, timeout=_GIT_TIMEOUT_SECONDS))
