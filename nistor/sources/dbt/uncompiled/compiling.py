"""Does what `dbt compile` does, as far as that needs no warehouse."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from nistor.model import Problem
from nistor.sources.dbt.uncompiled.jinja import Jinja, Relation, Use
from nistor.sources.dbt.uncompiled.packages import Package, merged
from nistor.sources.dbt.uncompiled.resources import Resource
from nistor.workspace.templates.limits import TemplateError
from nistor.workspace.templates.sandbox import Arm
from nistor.workspace.templates.unknowns import RUN, Unknown

REFERENCE = re.compile(
    r"""\b(?:ref|source)\(\s*(?:['"][\w.-]+['"]\s*,?\s*){1,2}(?:v\w*\s*=\s*['"]?[\w.]+['"]?\s*)?\)"""
)
_NAMES = (
    "{{ generate_database_name(config.get('database'), model) }}\0"
    "{{ generate_schema_name(config.get('schema'), model) }}\0"
    "{{ generate_alias_name(config.get('alias'), model) }}"
)


@dataclass
class Compiled:
    use: Use
    arms: list[Arm] = field(default_factory=list)  # the first is the one that builds the table
    reads: dict[str, Resource] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # The doubts that are about a `ref` or a `source` which names nothing.
    dangling: list[str] = field(default_factory=list)
    # The ephemeral models that it needs, in the order of their CTEs.
    ctes: dict[str, str] = field(default_factory=dict)


class Compiler:
    def __init__(self, project: Package, jinja: Jinja, target: dict[str, Any]) -> None:
        self._project, self._jinja, self._target = project, jinja, target
        self._named: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        self._compiled: dict[str, Compiled] = {}
        # Set once every resource is configured, if none can be missing.
        self.is_whole = False

    def configure(self, it: Resource) -> None:
        """dbt's first pass, which settles whether it is enabled and what its table is called."""
        jinja, use = self._jinja, Use(it.package)
        sections = ("tests", it.section) if it.kind == "test" else (it.section,)

        def layers(package: Package) -> list[Any]:
            found = [layer for each in sections for layer in package.layers(each, it.path)]
            return list(jinja.value(found, package.file, use))

        own = jinja.value(it.entry.get("config") or {}, it.entry_file, use)
        use.config = merged(*layers(it.package), own)
        use.names = {"ref": _any_table, "source": _any_table, "this": _any_table()}
        use.names["model"] = self._model(it)
        if not it.file.endswith(".py") and "config" in it.text:
            before = use.config
            # The first arm is the usual one, and only its settings count.
            text, configs = it.text + "{{ settled() }}", []
            use.names["settled"] = lambda: configs.append(use.config) or ""  # type: ignore[func-returns-value]
            jinja.render(text, it.file, use)
            use.config = configs[0] if configs else merged(before, use.config)
        overrides = layers(self._project) if it.package is not self._project else []
        usual = {"materialized": "view" if it.kind == "model" else it.kind}
        it.config = _plain(merged(usual, use.config, *overrides))
        if it.config.get("enabled") is False or (it.subject and not self.is_enabled(it.subject)):
            it.config["enabled"] = False
        elif it.kind in ("model", "seed", "snapshot", "source"):
            naming = Use(
                it.package if it.kind == "source" else self._project, config=dict(it.config)
            )
            it.relation, it.missing = self._relation(it, naming), naming.missing
            self._named["source" if it.kind == "source" else "ref", it.name].append(it)

    @staticmethod
    def is_enabled(it: Resource) -> bool:
        return it.config.get("enabled") is not False

    def compiled(self, it: Resource) -> Compiled:
        if it.key not in self._compiled:
            self._compiled[it.key] = done = Compiled(Use(it.package, config=dict(it.config)))
            self._compile(it, done)
        return self._compiled[it.key]

    def referred_to(self, texts: Iterable[Any], package: Package, file: str) -> Compiled:
        """What `ref` and `source` name in these texts, which are not rendered as a whole."""
        done = Compiled(Use(package))
        done.use.names = self._references(done, package)
        for call in (call for text in texts for call in REFERENCE.findall(str(text))):
            self._jinja.render(f"{{{{ {call} }}}}", file, done.use)
        return done

    def _model(self, it: Resource) -> dict[str, Any]:
        file = it.file.removeprefix(it.package.folder).lstrip("/")
        return {
            "name": it.name,
            "alias": it.relation.name or it.name,
            "schema": it.relation.schema,
            "database": it.relation.database,
            "version": it.version,
            "unique_id": it.key,
            "resource_type": it.kind,
            "package_name": it.package.name,
            "fqn": list(it.path),
            "path": file.partition("/")[2],
            "original_file_path": file,
            "config": _plain(it.config),
            "tags": _plain(it.config.get("tags") or []),
        }

    def _relation(self, it: Resource, use: Use) -> Relation:
        entry, config = it.entry, it.config
        if it.kind == "source":
            database = entry.get("database") or entry.get("project") or "{{ target.database }}"
            schema = entry.get("schema") or entry.get("dataset") or entry["source_name"]
            given = [database, schema, entry.get("identifier") or entry["name"]]
            parts = self._jinja.value(given, it.file, use)
        elif config["materialized"] == "ephemeral":
            return Relation(identifier=f"__dbt__cte__{it.name}")
        else:
            use.names["model"] = self._model(it)
            parts = self._jinja.value(_NAMES, it.file, use).split("\0")
            parts[0] = config.get("target_database") or parts[0]
            parts[1] = config.get("target_schema") or parts[1]
        if use.doubts:
            raise TemplateError(f"Its name is not known: {next(iter(use.doubts))}")
        return Relation(*(str(part).strip().replace("`", "") for part in parts))

    def _compile(self, it: Resource, done: Compiled) -> None:
        use, is_incremental = done.use, it.config["materialized"] == "incremental"
        use.missing.update(it.missing)
        use.names = self._references(done, it.package) | {"execute": True, "model": self._model(it)}
        use.names["this"] = it.relation.include()
        use.names["is_incremental"] = lambda: is_incremental and bool(Unknown("is_incremental"))
        rendered = self._jinja.render(self._test(it, use) if it.subject else it.text, it.file, use)
        is_own_text = not it.file.endswith((".yml", ".yaml"))

        def placed(line: int | None) -> int:
            return it.line + ((line or 1) - 1) * is_own_text

        faults = [(str(error), error.line) for error in rendered.errors] + list(use.doubts.items())
        # dbt only warns of such a test, and it never meets a `ref` in an arm that is not taken.
        is_sure = self.is_whole and it.kind != "test" and len(rendered.arms) <= 1 + is_incremental
        for why, at in faults:
            code = "template_error" if is_sure and why in done.dangling else _code(why)
            done.problems.append(Problem(code, why, it.file, placed(at)))
        for other in list(done.reads.values()):
            use.missing.update(other.missing.keys())
            if other.relation.is_cte:
                self._inline(other, done)
        for arm in rendered.arms:
            lines = tuple(map(placed, arm.lines))
            done.arms.append(Arm(arm.sql, lines, arm.answers))

    def _inline(self, ephemeral: Resource, done: Compiled) -> None:
        inner = self.compiled(ephemeral)
        done.use.macro_files |= {ephemeral.file, *inner.use.macro_files}
        done.use.missing.update(inner.use.missing.keys())
        done.problems += inner.problems
        if len(inner.arms) != 1:
            cause = f"the ephemeral model {ephemeral.name} does not come to one query"
            done.problems.append(Problem("unsupported", cause, ephemeral.file))
        done.ctes |= inner.ctes | {str(ephemeral.relation): arm.sql for arm in inner.arms[:1]}

    def _references(self, done: Compiled, package: Package) -> dict[str, Any]:
        def table(kind: str, name: str, owner: str | None, version: Any, schema: Any) -> Relation:
            found = [
                each
                for each in self._named.get((kind, name), ())
                if owner in (None, each.package.name)
                and each.version in (None, str(version or each.entry.get("latest_version")))
            ]
            if not found:
                cause = f"`{kind}` names {name}, which is disabled or not in the workspace"
                done.use.doubts.setdefault(cause, RUN.get().line)
                done.dangling += [cause] * ("{" not in name)
                return Relation(self._target["database"], schema, name.rpartition(".")[2])
            best = min(
                found,
                key=lambda each: (each.package is not package, each.package is not self._project),
            )
            done.reads[best.key] = best
            return best.relation.include()

        def ref(*names: Any, v: Any = None, version: Any = None) -> Relation:
            owner = str(names[0]) if len(names) > 1 else None
            return table("ref", str(names[-1]), owner, v or version, self._target["schema"])

        def source(source_name: Any, table_name: Any) -> Relation:
            return table("source", f"{source_name}.{table_name}", None, None, source_name)

        return {"ref": ref, "source": source}

    def _test(self, it: Resource, use: Use) -> str:
        """The template of a generic test, which calls its macro."""
        assert it.subject
        *source, name = it.subject.path[1:] if it.subject.kind == "source" else [it.subject.name]
        version = f", v={it.subject.version!r}" if it.subject.version else ""
        model = f"source({source[0]!r}, {name!r})" if source else f"ref({name!r}{version})"
        if where := it.config.get("where"):
            model = f"'(select * from ' ~ {model} ~ {f' where {where})'!r}"
        owner, dot, own = it.macro.rpartition(".")
        arguments = "".join(f", {key}={_argument(value)}" for key, value in it.arguments.items())
        macro = f"{owner}{dot}test_{own}"
        call = f"{{{{ {macro}(model={model}{arguments}) }}}}"
        if self._jinja.has_macro(macro, it.package):
            return call
        # Whatever else it does, it reads its column.
        column = it.arguments.get("column_name", 1)
        return f"{{% set unread %}}{call}{{% endset %}}select {column} from {{{{ {model} }}}}"


def _code(cause: str) -> str:
    """Bad syntax would stop dbt too. Anything else may be what only dbt can do."""
    return "template_error" if cause.startswith("Not valid Jinja") else "unsupported"


def _argument(value: Any) -> str:
    """As Jinja. dbt renders the text of an argument, and runs one that is a bare call."""
    if isinstance(value, list):
        return f"[{', '.join(map(_argument, value))}]"
    if not isinstance(value, str):
        return repr(value)
    if re.fullmatch(r"\s*(?:env_var|ref|var|source)\s*\(.+\)\s*", value):
        return value
    parts = re.split(r"\{\{(.*?)\}\}", value)
    return " ~ ".join(f"({part})" if index % 2 else repr(part) for index, part in enumerate(parts))


def _any_table(*_: Any, **__: Any) -> Relation:
    return Relation("project", "dataset", "table")


def _plain(value: Any) -> Any:
    """A copy that holds nothing but what JSON can."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if value is None or isinstance(value, bool | int | float) else str(value)
