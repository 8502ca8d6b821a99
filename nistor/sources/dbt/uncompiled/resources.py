"""Finds a package's models, snapshots, seeds, sources and tests, before any SQL is rendered."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from nistor.sources.dbt.uncompiled.jinja import Relation
from nistor.sources.dbt.uncompiled.packages import Package, Settings, blocks, listed

_SECTIONS = {"model": "models", "seed": "seeds", "snapshot": "snapshots", "test": "data_tests"}
_SECTIONS |= {"analysis": "analyses", "source": "sources", "operation": "operations"}
_TEST_SETTINGS = {"name", "description", "config", "arguments", "test_name", "tags", "meta"}
_TEST_SETTINGS |= {"severity", "where", "enabled", "warn_if", "error_if", "limit", "store_failures"}


@dataclass
class Resource:
    kind: str
    name: str
    package: Package
    file: str
    path: list[str]  # by which `dbt_project.yml` configures it
    text: str = ""
    line: int = 1  # at which `text` starts
    entry: Settings = field(default_factory=dict)  # its properties
    entry_file: str = ""
    version: str | None = None
    # For a generic test: what it is on, its macro, and that macro's arguments.
    subject: Resource | None = None
    macro: str = ""
    arguments: Settings = field(default_factory=dict)
    # Known once it is configured.
    config: Settings = field(default_factory=dict)
    relation: Relation = field(default_factory=Relation)
    missing: Counter[str] = field(default_factory=Counter)  # the variables that its name lacks

    @property
    def key(self) -> str:
        version = f".v{self.version}" if self.version else ""
        return f"{self.kind}.{self.package.name}.{self.name}{version}"

    @property
    def section(self) -> str:
        return _SECTIONS[self.kind]


def resources_of(package: Package) -> Iterator[Resource]:
    found = [*_from_files(package), *_snapshots(package), *_sources(package)]
    yield from found
    for resource in found:
        yield from _tests(resource)
    for setting in ("on-run-start", "on-run-end"):
        for index, hook in enumerate(listed(package.settings.get(setting))):
            name, line = f"{package.name}-{setting}-{index}", _line(package, package.file, setting)
            yield Resource("operation", name, package, package.file, [], str(hook), line)


def _from_files(package: Package) -> Iterator[Resource]:
    for kind, suffixes in (
        ("model", (".sql", ".py")),
        ("seed", (".csv",)),
        ("analysis", (".sql",)),
        ("test", (".sql",)),
    ):
        described = dict(_described(package, _SECTIONS[kind]))
        for file, folders in package.files(f"{kind}-paths", *suffixes):
            if kind == "test" and folders[:1] == ["generic"]:
                continue
            stem = PurePosixPath(file).stem
            entry_file, entry, version = described.get(stem, ("", {}, None))
            if (text := "" if kind == "seed" else package.text(file)) or kind == "seed":
                name = str(entry.get("name", stem))
                path = [package.name, *folders, name]
                yield Resource(
                    kind, name, package, file, path, text or "", 1, entry, entry_file, version
                )


def _described(
    package: Package, section: str
) -> Iterator[tuple[str, tuple[str, Settings, str | None]]]:
    """By the stem of the file that each entry, or each version of it, is about."""
    for file, entry in package.entries(section):
        versions = listed(entry.get("versions"))
        if not versions:
            yield str(entry["name"]), (file, entry, None)
        latest = str(entry.get("latest_version") or max((v["v"] for v in versions), default=""))
        for version in versions:
            own = entry | {"latest_version": latest, "columns": _columns_of(entry, version)}
            own["config"] = (entry.get("config") or {}) | (version.get("config") or {})
            stems = [version.get("defined_in") or f"{entry['name']}_v{version['v']}"]
            stems += [entry["name"]] * (str(version["v"]) == latest)
            yield from ((stem, (file, own, str(version["v"]))) for stem in stems)


def _columns_of(entry: Settings, version: Settings) -> list[Settings]:
    given = listed(version.get("columns"))
    rule = next((column for column in given if "include" in column), {"include": "all"})
    inherited = (
        column
        for column in listed(entry.get("columns"))
        if (rule["include"] in ("all", "*") or column["name"] in rule["include"])
        and column["name"] not in listed(rule.get("exclude"))
    )
    return list({c["name"]: c for c in (*inherited, *given) if "name" in c}.values())


def _snapshots(package: Package) -> Iterator[Resource]:
    entries = {entry["name"]: (file, entry) for file, entry in package.entries("snapshots")}
    for file, folders in package.files("snapshot-paths", ".sql"):
        for block in blocks(package.text(file) or "", file):
            path = [package.name, *folders, PurePosixPath(file).stem, block.name]
            entry_file, entry = entries.get(block.name, ("", {}))
            text = block.rest.partition("%}")[2]
            yield Resource(
                "snapshot", block.name, package, file, path, text, block.line, entry, entry_file
            )
    for name, (file, entry) in entries.items():
        if "relation" in entry:
            text, line = f"select * from {{{{ {entry['relation']} }}}}", _line(package, file, name)
            yield Resource(
                "snapshot", name, package, file, [package.name, name], text, line, entry, file
            )


def _sources(package: Package) -> Iterator[Resource]:
    for file, source in package.entries("sources"):
        shared = {
            key: value for key, value in source.items() if key not in ("tables", "description")
        }
        for table in listed(source.get("tables")):
            path = [package.name, str(source["name"]), str(table["name"])]
            entry = shared | table | {"source_name": path[1]}
            yield Resource(
                "source", ".".join(path[1:]), package, file, path, entry=entry, entry_file=file
            )


def _tests(subject: Resource) -> Iterator[Resource]:
    package, file = subject.package, subject.entry_file
    for holder in (subject.entry, *listed(subject.entry.get("columns"))):
        column = {} if holder is subject.entry else {"column_name": holder["name"]}
        for test in listed(holder.get("data_tests") or holder.get("tests")):
            if isinstance(test, str):
                macro, given = test, {}
            elif "test_name" in test:
                macro, given = test["test_name"], test
            else:
                macro, given = next(iter(test.items()))
            given = given or {}
            arguments = {key: value for key, value in given.items() if key not in _TEST_SETTINGS}
            arguments = column | arguments | (given.get("arguments") or {})
            config = {key: given[key] for key in ("where", "enabled") if key in given}
            config |= given.get("config") or {}
            digest = hashlib.sha256(repr((subject.key, arguments, config)).encode()).hexdigest()[
                :10
            ]
            name = re.sub(r"\W+", "_", "_".join(map(str, (macro, subject.name, *column.values()))))
            line = _line(package, file, subject.entry["name"], *column.values(), macro)
            yield Resource(
                "test",
                f"{name}.{digest}",
                package,
                file,
                [*subject.path[:-1], name],
                line=line,
                entry={"config": config},
                entry_file=file,
                subject=subject,
                macro=macro,
                arguments=arguments,
            )


def _line(package: Package, file: str, *names: object) -> int:
    """Of the last of these names in a YAML file, each looked for after the one before."""
    text, at = package.yaml_text(file), 0
    for name in names:
        word = re.compile(rf"""(?:^|name: *["']?|- +|[\[,] *){re.escape(str(name))}(?!\w)""", re.M)
        at = found.end() if (found := word.search(text, at)) else at
    return text.count("\n", 0, at) + 1
