"""Dataform's and dbt's compiled output: whether it is fresh, and where its lines came from."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from nistor.errors import InputError
from nistor.impact.verdicts import Evidence
from nistor.sources.common.projects import CompiledProject
from nistor.sources.load import Workspace
from nistor.text import read_text

# Comments and spaces. A `//` within a line may be part of a URL, unless a space comes before it.
_IDLE = re.compile(rb"(?:^|\s)//[^\n]*|/\*.*?\*/|\{#.*?#\}|\s", re.DOTALL)
_TOKEN = re.compile(r"\$\{|\{[{%]|\w+|\S")
_CONTEXT = 50  # tokens compared on each side
_SURE = 3  # so many tokens in a row are no coincidence
_LOOKBACK = 300


class _Token(NamedTuple):
    text: str
    line: int

    @property
    def is_template(self) -> bool:
        return self.text in ("${", "{{", "{%")


def require_fresh_output(base: Workspace, head: Workspace) -> None:
    """Sources compare a model with its output. JavaScript and macros leave no such mark."""
    for source in head.sources:
        if not (isinstance(source, CompiledProject) and source.file):
            continue
        output = _content(head.root / source.file)
        if not output or output != _content(base.root / source.file):
            continue
        old, new = (_code(side.root / source.project_dir, source.code) for side in (base, head))
        if edited := sorted(file for file in old | new if old.get(file) != new.get(file)):
            raise InputError(
                f"{Path(source.project_dir, edited[0])} changes and {source.file} does not, so it "
                "was probably not compiled; compile it, or pass --compile-command"
            )


def on_one_footing(side: Workspace, other: Workspace) -> Workspace:
    """Where one side is read from a project's files, so is the other, or every name may differ."""
    from_files = {
        source.name
        for source in other.sources
        if isinstance(source, CompiledProject) and source.file is None and source.can_read_files
    }
    return side.with_sources(
        replace(source, file=None)
        if source.name in from_files
        and isinstance(source, CompiledProject)
        and source.can_read_files
        else source
        for source in side.sources
    )


def from_files_if_stale(workspace: Workspace) -> Workspace:
    """Reads a project's files where its output lags behind them."""
    return workspace.with_sources(
        replace(source, file=None)
        if isinstance(source, CompiledProject) and source.can_read_files and workspace.uncompiled
        else source
        for source in workspace.sources
    )


def _code(project: Path, patterns: tuple[str, ...]) -> dict[Path, bytes]:
    files = (file for pattern in patterns for file in project.glob(pattern))
    return {file.relative_to(project): _IDLE.sub(b"", _content(file)) for file in files}


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def in_source(evidence: Evidence, sql: str, root: Path) -> Evidence:
    """Leaves the evidence as it is if the place cannot be found."""
    if not (evidence.compiled and evidence.file and evidence.line):
        return evidence
    try:
        text = read_text(root / evidence.file)
    except InputError:
        return evidence
    source, compiled = _tokens(text), _tokens(sql)
    on_line = [at for at, token in enumerate(compiled) if token.line == evidence.line]
    subject = _tokens((evidence.subject or "").replace("[]", ""))[-1:]
    wanted = [at for at in on_line if subject and compiled[at].text == subject[0].text]
    run, at = _best_match(source, compiled, wanted or on_line)
    if run < _SURE:
        # It came out of a template: the first that follows the last text which the file has.
        for earlier in reversed(range(min(wanted or on_line, default=0))[-_LOOKBACK:]):
            length, place = _best_match(source, compiled, [earlier])
            template = next((n for n in range(place, len(source)) if source[n].is_template), None)
            if length >= _SURE and template is not None:
                run, at = length, template
                break
    return structs.replace(evidence, line=source[at].line, compiled=False) if run else evidence


def _tokens(text: str) -> list[_Token]:
    lines = enumerate(text.lower().split("\n"), 1)
    return [_Token(token, number) for number, line in lines for token in _TOKEN.findall(line)]


def _best_match(source: list[_Token], compiled: list[_Token], places: list[int]) -> tuple[int, int]:
    """The most tokens that the source shares around one of the places, and where it has them."""

    def shared(here: int, there: int, step: int) -> int:
        count = 0
        while count < _CONTEXT and 0 <= here < len(source) and 0 <= there < len(compiled):
            if source[here].text != compiled[there].text:
                break
            count, here, there = count + 1, here + step, there + step
        return count

    matches = (
        (shared(here, there, 1) + shared(here, there, -1) - 1, here)
        for there in places[:_CONTEXT]
        for here, token in enumerate(source)
        if token.text == compiled[there].text
    )
    return max(matches, key=lambda match: match[0], default=(0, 0))
