"""A dbt project with no manifest. Nistor makes one from its files, and reads that."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from nistor import ids
from nistor.errors import SourceError
from nistor.model import REFUSED, Problem, Report, Script
from nistor.sources.common.records import MALFORMED, combine, why_unread
from nistor.sources.dbt import artifacts
from nistor.sources.dbt.artifacts import Catalog, CatalogColumn, CatalogEntry, Macro, Manifest, Node
from nistor.workspace.files import FileError, join, read_source_text
from nistor.workspace.templates.variables import Variables
lazy from nistor.sources.common.files import is_open, problem_of, read_yaml
lazy from nistor.sources.dbt.builds import Hooks
lazy from nistor.sources.dbt.reader import report_of
lazy from nistor.sources.dbt.uncompiled.compiling import Compiled, Compiler
lazy from nistor.sources.dbt.uncompiled.jinja import Jinja, Use
lazy from nistor.sources.dbt.uncompiled.packages import Package, Settings, listed
lazy from nistor.sources.dbt.uncompiled.refusals import refusals
lazy from nistor.sources.dbt.uncompiled.resources import Resource, resources_of
lazy from nistor.workspace.templates.sandbox import Arm
lazy from nistor.workspace.templates.unknowns import Unknown

# The property that marks a script as made from the project's files.
UNCOMPILED = "uncompiled"


@dataclass(frozen=True)
class Defaults:
    project: str | None
    dataset: str | None
    variables: Variables


def read_files(root: Path, folder: str, defaults: Defaults) -> Report:
    problems: list[Problem] = []
    try:
        project = Package(root, folder, problems)
    except FileError as error:
        raise SourceError(str(problem_of(error, join(folder, artifacts.PROJECT_FILE)))) from None
    return _Reader(project, defaults).read()


class _Reader:
    def __init__(self, project: Package, defaults: Defaults) -> None:
        self._project, self._problems = project, project.problems
        self._packages = [project, *(p for p in project.installed() if p.name != project.name)]
        target = _target(project, defaults)
        self._jinja = Jinja(self._packages, target, defaults.variables)
        self._compiler = Compiler(project, self._jinja, target)
        self._manifest = Manifest(
            {}, artifacts.Metadata(project_name=project.name), macros=self._macros()
        )
        self._catalog = Catalog()
        self._compiled: dict[str, tuple[Resource, Compiled]] = {}
        self._unread: list[str] = []

    def read(self) -> Report:
        resources = []
        for package in self._packages:
            with self._reading(package.file, f"the properties of {package.name}", ""):
                for it in resources_of(package):
                    with self._reading(it.file, it.name):
                        self._compiler.configure(it)
                        resources.append(it)
        lacks_packages = self._project.lacks_packages(len(self._packages) - 1)
        self._compiler.is_whole = is_whole = not (lacks_packages or self._problems)
        enabled = list(filter(Compiler.is_enabled, resources))
        for it in enabled:
            with self._reading(it.file, it.name):
                self._add(it)
        for package in self._packages:
            self._add_consumers(package)
        with self._reading(self._project.file, "the project"):
            models = list(self._compiled.values())
            self._problems += refusals(self._packages, enabled, models, is_whole)
        for block in self._project.macros.values():
            if error := self._jinja.sandbox.check(block.as_macro):
                line = block.line + (error.line or 1) - 1
                self._problems.append(Problem("template_error", str(error), block.file, line))
        for file, _ in self._project.files("function-paths", ".sql"):
            self._problems.append(Problem("unsupported", "a function needs `dbt compile`", file))
        report = report_of(self._manifest, self._catalog, self._project.folder)
        scripts = tuple(map(self._finished, report.scripts))
        doubts = Report(problems=tuple(dict.fromkeys(self._problems)), unread=tuple(self._unread))
        return combine([replace(report, scripts=scripts), doubts])

    @contextmanager
    def _reading(self, file: str, what: str, *unread: str) -> Iterator[None]:
        try:
            yield
        except (SourceError, *MALFORMED) as error:
            self._problems.append(Problem("unreadable", why_unread(what, error), file))
            self._unread += unread

    def _macros(self) -> dict[str, Macro]:
        """For the hooks, which are judged by the text of all that they may call."""
        keys = defaultdict(list)
        found = {f"macro.{p.name}.{n}": (p, b) for p in self._packages for n, b in p.macros.items()}
        for key, (_, block) in found.items():
            keys[block.name.rpartition("__")[2]].append(key)
        macros = {}
        for key, (package, block) in found.items():
            called = (
                k
                for word in sorted(set(re.findall(r"\w+", block.rest)))
                for k in keys.get(word, ())
            )
            depends_on = artifacts.DependsOn(macros=tuple(called))
            macros[key] = Macro(block.name, package.name, block.rest, depends_on)
        return macros

    def _add(self, it: Resource) -> None:
        if it.kind == "operation" and not any(Hooks(self._manifest.macros).read(it.text, "", {})):
            return  # it only grants access, or sets options
        entry, relation, is_python = it.entry, it.relation, it.file.endswith(".py")
        texts = [it.config.get(key) for key in ("pre-hook", "post-hook", "sql_header")]
        code = re.sub(r"(?m)^\s*#.*", "", it.text) if is_python else ""
        reads = self._needed_by(it.name, [code], it.package, it.file)
        reads |= self._compiler.referred_to(texts, it.package, it.file).reads
        sql = None
        if it.kind not in ("seed", "source") and not is_python:
            done = self._compiler.compiled(it)
            self._compiled[ids.asset_id("dbt", it.key)] = (it, done)
            reads |= (
                done.reads
                or self._compiler.referred_to(
                    [it.text] * (not done.arms), it.package, it.file
                ).reads
            )
            sql = _with_ctes(done.arms[0], done).sql if done.arms else ""
            self._doubt(it, done)
        description = entry.get("description")
        fields = {
            "resource_type": it.kind,
            "name": str(entry["name"]) if it.kind == "source" else it.name.partition(".")[0],
            "package_name": it.package.name,
            "database": relation.database,
            "schema": relation.schema,
            "identifier": relation.identifier,
            "source_name": entry.get("source_name", ""),
            "original_file_path": it.file.removeprefix(it.package.folder).lstrip("/"),
            "description": description if "{{" not in str(description) else None,
            "language": "python" if is_python else "sql",
            "compiled_code": sql,
            "config": it.config,
            "meta": entry.get("meta"),
            "group": entry.get("group"),
            "columns": {
                str(c["name"]): (c.get("config") or {}) | c for c in listed(entry.get("columns"))
            },
            "depends_on": {"nodes": list(reads)},
        }
        section = self._manifest.sources if it.kind == "source" else self._manifest.nodes
        section[it.key] = convert(fields, Node)
        if it.kind == "seed":
            self._catalog.nodes[it.key] = _seed_columns(it)

    def _needed_by(
        self, name: str, texts: list[Any], package: Package, file: str
    ) -> dict[str, Resource]:
        """What a resource with no SQL refers to."""
        done = self._compiler.referred_to(texts, package, file)
        if self._compiler.is_whole:
            self._problems += [Problem(REFUSED, f"in {name}, {why}", file) for why in done.dangling]
        return done.reads

    def _doubt(self, it: Resource, done: Compiled) -> None:
        """An edit of what was not rendered leaves the SQL as it was, so its files must say so."""
        if done.problems and not it.subject:
            first = done.problems[0]
            macros = (replace(first, file=f, line=None) for f in sorted(done.use.doubted_files))
            self._problems += [first, *macros]

    def _add_consumers(self, package: Package) -> None:
        manifest = self._manifest
        sections: tuple[tuple[str, dict[str, Any], type[Node]], ...] = (
            ("exposure", manifest.exposures, Node),
            ("group", manifest.groups, Node),
            ("semantic_model", manifest.semantic_models, artifacts.SemanticModel),
        )
        for kind, section, shape in sections:
            for file, entry in package.entries(f"{kind}s"):
                with self._reading(file, str(entry["name"])):
                    texts = [*listed(entry.get("depends_on")), entry.get("model")]
                    reads = self._needed_by(entry["name"], texts, package, file)
                    path = file.removeprefix(package.folder).lstrip("/")
                    own = {"depends_on": {"nodes": list(reads)}, "original_file_path": path}
                    own["package_name"] = package.name
                    section[f"{kind}.{package.name}.{entry['name']}"] = convert(entry | own, shape)

    def _finished(self, script: Script) -> Script:
        """With the file's lines, and with the other arms of its template."""
        script = replace(script, properties=script.properties | {UNCOMPILED: "true"})
        if script.id not in self._compiled:
            return script
        it, done = self._compiled[script.id]
        sql, outputs = script.sql if done.arms else "", list(script.outputs)
        lines = [it.line] * (sql.count("\n") + 1)
        for index, arm in enumerate(_with_ctes(each, done) for each in done.arms):
            query = arm.sql.strip().rstrip(";").rstrip()
            own = arm.lines[arm.sql.count("\n", 0, arm.sql.find(query)) :][: query.count("\n") + 1]
            if index:
                # Each arm of an incremental model fills the table. Another's is only checked.
                appended = (each for each in script.outputs[:1] if each.mode == "append")
                outputs += [
                    replace(each, line=len(lines)) for each in appended if it.kind == "model"
                ]
                sql, lines = f"{sql}{query}\n;\n", [*lines[:-1], *own, own[-1], own[-1]]
                continue
            for found in re.finditer(re.escape(query), sql) if query else ():
                start = sql.count("\n", 0, found.start())
                lines[start : start + len(own)] = own
        return replace(
            script,
            sql=sql,
            outputs=tuple(outputs),
            verbatim=True,
            lines=tuple(lines),
            includes=tuple(sorted(done.use.macro_files)),
            missing_variables=dict(sorted(done.use.missing.items())),
            problems=(*script.problems, *done.problems),
        )


def _with_ctes(arm: Arm, done: Compiled) -> Arm:
    if not done.ctes:
        return arm
    ctes = ",\n".join(
        f"{name} AS (\n{sql.strip().rstrip(';')}\n)" for name, sql in done.ctes.items()
    )
    head = f"WITH {ctes} (\n"
    # Their text has the line on which the model first names one of them.
    named = (
        line
        for line, text in zip(arm.lines, arm.sql.split("\n"), strict=True)
        if "__dbt__cte__" in text
    )
    lines = (next(named, arm.lines[0]),) * head.count("\n") + arm.lines + arm.lines[-1:]
    return Arm(f"{head}{arm.sql.rstrip().rstrip(';')}\n)", lines, arm.answers)


def _seed_columns(seed: Resource) -> CatalogEntry:
    """dbt guesses a type from the rows, unless `column_types` gives it."""
    if not is_open(seed.package.root, seed.file):
        raise SourceError("it links to a file that is hidden or outside the workspace")
    header = read_source_text(seed.package.root, seed.file).lstrip("\r\n").partition("\n")[0]
    try:
        names = next(csv.reader([header.strip()], delimiter=seed.config.get("delimiter") or ","))
    except csv.Error as error:
        raise SourceError(str(error)) from None
    types = seed.config.get("column_types") or {}
    return CatalogEntry(
        {n: CatalogColumn(types.get(n), i) for i, n in enumerate(map(str.strip, names))}
    )


def _target(project: Package, defaults: Defaults) -> Settings:
    """From `[vars]`, or else a profile beside the project, or else the workspace's defaults."""
    given = defaults.variables.get("target")
    given = given if isinstance(given, dict) else {"name": given} if given else {}
    profile = _profile(project, defaults, given.get("name"))
    target = {"name": "prod", "type": "bigquery"} | profile | given
    if target["type"] != "bigquery":
        raise SourceError(
            f"{project.file}: its profile is for {target['type']}, and Nistor reads BigQuery SQL"
        )
    for keys, default in (
        (("project", "database"), defaults.project),
        (("dataset", "schema"), defaults.dataset),
    ):
        values = (layer.get(key) for layer, key in product((given, profile), keys))
        name = f"target.{keys[0]}"
        target |= dict.fromkeys(keys, next(filter(None, values), default) or Unknown(name, name))
    return target | {"target_name": target["name"], "profile_name": project.settings.get("profile")}


def _profile(project: Package, defaults: Defaults, wanted: str | None) -> Settings:
    """Only its names, since the rest may be secret."""
    file = join(project.folder, "profiles.yml")
    with suppress(SourceError, *MALFORMED):  # it usually lives in the home folder
        profile = read_yaml(project.root, file)[project.settings["profile"]]
        outputs = profile["outputs"]
        name = next(
            (n for n in (wanted, "prod", "production", profile.get("target")) if n in outputs),
            min(outputs),
        )
        jinja, found = Jinja([project], {}, defaults.variables), {"name": name}
        for key in {"type", "project", "database", "dataset", "schema"} & outputs[name].keys():
            value = jinja.value(outputs[name][key], file, use := Use(project))
            found |= {} if use.missing else {key: value}
        return found
    return {}
