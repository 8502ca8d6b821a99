"""What dbt itself would refuse in a project, though the SQL of each model is right."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from nistor.model import REFUSED, Problem
from nistor.sources.dbt.uncompiled.compiling import Compiled
from nistor.sources.dbt.uncompiled.packages import Package
from nistor.sources.dbt.uncompiled.resources import Resource

_MATERIALIZATIONS = ("view", "table", "incremental", "ephemeral", "materialized_view", "copy")
_MATERIALIZATION = re.compile(r"\{%-?\s*materialization\s+(\w+)")
_DOCS = re.compile(r"\{%-?\s*docs\s+(\w+)")
_DOC_CALL = re.compile(r"""^[^#\n]*?\{\{-?\s*doc\(\s*['"](\w+)['"]\s*\)""", re.MULTILINE)
_LAST_SEMICOLON = re.compile(r"^(?:(?!--|#).)*;\s*\Z")
_FOLDERS = ("model-paths", "seed-paths", "snapshot-paths", "analysis-paths", "macro-paths")

Models = Sequence[tuple[Resource, Compiled]]


def refusals(
    packages: Sequence[Package], enabled: Sequence[Resource], models: Models, is_whole: bool
) -> Iterator[Problem]:
    """The first package is the project. `is_whole` says that none that it needs is missing."""
    yield from _clashes(enabled)
    yield from _described_twice(packages[0])
    yield from _cycle({it.key: (it, done) for it, done in models})
    yield from _semicolons(models)
    if is_whole:
        yield from _unknown_materializations(packages, enabled)
        yield from _missing_docs(packages)


def _clashes(enabled: Sequence[Resource]) -> Iterator[Problem]:
    groups: dict[str, list[Resource]] = defaultdict(list)
    for it in enabled:
        if it.kind in ("model", "seed", "snapshot"):
            groups[f"are named {it.key.partition('.')[2]}"].append(it)
            if not it.relation.is_cte:
                groups[f"build {it.relation}"].append(it)
    for clash, found in groups.items():
        if len(found) > 1:
            yield Problem(REFUSED, f"{len(found)} resources {clash}", found[-1].file)


def _described_twice(project: Package) -> Iterator[Problem]:
    seen = set()
    for file, entry in project.entries("models"):
        if (name := str(entry["name"])) in seen:
            yield Problem(REFUSED, f"the model {name} has two entries of properties", file)
        seen.add(name)


def _cycle(models: Mapping[str, tuple[Resource, Compiled]]) -> Iterator[Problem]:
    try:
        TopologicalSorter({key: done.reads for key, (_, done) in models.items()}).prepare()
    except CycleError as error:
        members = [models[key][0] for key in sorted(set(error.args[1]))]
        names = ", ".join(it.name for it in members)
        yield Problem(REFUSED, f"`ref` makes a cycle of {names}", members[0].file)


def _semicolons(models: Models) -> Iterator[Problem]:
    """dbt puts the query of these in brackets."""
    for it, done in models:
        if it.config["materialized"] in ("table", "incremental", "ephemeral") and done.arms:
            arm = done.arms[0]
            *before, last = arm.sql.rstrip().split("\n")
            if _LAST_SEMICOLON.match(last):
                message = f"the query of {it.name} ends with a semicolon"
                yield Problem(REFUSED, message, it.file, arm.lines[len(before)])


def _unknown_materializations(
    packages: Sequence[Package], enabled: Sequence[Resource]
) -> Iterator[Problem]:
    others = [
        (it, name)
        for it in enabled
        if it.kind == "model"
        and (name := str(it.config["materialized"])).isidentifier()
        and name not in _MATERIALIZATIONS
    ]
    known = _defined(packages, _MATERIALIZATION, ".sql", ["macro-paths"]) if others else set()
    for it, name in others:
        if name not in known:
            yield Problem(REFUSED, f"{it.name} has the unknown materialization {name}", it.file)


def _missing_docs(packages: Sequence[Package]) -> Iterator[Problem]:
    project = packages[0]
    known = _defined(packages, _DOCS, ".md", [*_FOLDERS, "test-paths", "docs-paths"])
    for file in project.properties:
        text = project.yaml_text(file)
        for call in _DOC_CALL.finditer(text) if "doc(" in text else ():
            if call[1] not in known:
                line = text.count("\n", 0, call.start()) + 1
                yield Problem(REFUSED, f"no docs block is named {call[1]}", file, line)


def _defined(
    packages: Sequence[Package], opening: re.Pattern[str], suffix: str, settings: Sequence[str]
) -> set[str]:
    return {
        name
        for package in packages
        for setting in settings
        for file, _ in package.files(setting, suffix)
        for name in opening.findall(package.text(file) or "")
    }
