"""The names that dbt gives to Jinja, with no warehouse and nothing of the environment."""

import copy
import datetime
import json
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from jinja2 import Undefined

from nistor.sources.common.files import parse_yaml
from nistor.sources.dbt.uncompiled.packages import Block, Package, Settings, merged
from nistor.sources.dbt.uncompiled.stand_ins import STAND_INS
from nistor.workspace.templates.limits import TemplateError
from nistor.workspace.templates.sandbox import Rendered, Sandbox
from nistor.workspace.templates.unknowns import RUN, Unknown, derived
from nistor.workspace.templates.variables import Variables

_JINJAS_OWN = {"range", "dict", "namespace", "cycler", "joiner"}
_WAREHOUSE = {"adapter", "run_query", "statement", "load_result", "load_relation", "graph"}
_WAREHOUSE |= {"get_columns_in_relation", "get_columns_in_query", "load_cached_relation"}
_FILTERS: dict[str, Callable[..., Any]] = {
    "as_bool": lambda value: str(value).lower() == "true",
    "as_number": lambda value: json.loads(str(value)),
    "as_native": lambda value: value,
    "as_text": str,
}
# Fixed, so that two readings give the same SQL.
_NOW = datetime.datetime(2026, 1, 31, tzinfo=datetime.UTC)
_NOT_GIVEN = object()


class _ReturnError(Exception):
    """Carries the value of `return` out of a macro."""


@dataclass
class Use:
    """What one rendering is for, and what it came upon."""

    package: Package
    names: dict[str, Any] = field(default_factory=dict)
    config: Settings = field(default_factory=dict)
    doubts: dict[str, int] = field(default_factory=dict)  # each with its line
    macro_files: set[str] = field(default_factory=set)
    doubted_files: set[str] = field(default_factory=set)  # of the macros that met a doubt
    missing: Counter[str] = field(default_factory=Counter)


class Relation:
    """A table, as templates see it. An ephemeral model has only a name."""

    def __init__(self, database: Any = None, schema: Any = None, identifier: Any = None) -> None:
        self.database = self.project = database
        self.schema = self.dataset = schema
        self.identifier = self.name = self.table = identifier
        self.is_cte = schema is None

    def __str__(self) -> str:
        given = [str(p) for p in (self.database, self.schema, self.identifier) if p is not None]
        return f"`{'.'.join(given)}`"

    __repr__ = render = __str__

    def include(
        self, database: bool = True, schema: bool = True, identifier: bool = True
    ) -> Relation:
        parts = zip(
            (self.database, self.schema, self.name), (database, schema, identifier), strict=True
        )
        return Relation(*(part if is_kept else None for part, is_kept in parts))


class _Absent(Undefined):
    """A name that only dbt could give. It is undefined, and a call of it is a doubt."""

    __slots__ = ("_doubt", "_path")

    def __init__(self, path: str, doubt: Callable[[str], None]) -> None:
        super().__init__(name=path)
        self._path, self._doubt = path, doubt

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "jinja_")) or name in ("unsafe_callable", "alters_data"):
            raise AttributeError(name)
        return _Absent(f"{self._path}.{name}", self._doubt)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._doubt(self._path)
        return "" if kwargs.pop("caller", None) else derived(Unknown(self._path), "", args, kwargs)


class _Members:
    """An object such as `adapter` or a package, whose other members are absent."""

    def __init__(self, members: Mapping[str, Any], others: _Absent) -> None:
        self._members, self._others = members, others

    def __getattr__(self, name: str) -> Any:
        return self._members[name] if name in self._members else getattr(self._others, name)


class _Names(Mapping[str, Any]):
    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getitem__(self, name: str) -> Any:
        if name in _JINJAS_OWN:
            raise KeyError(name)
        return self._find(name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


class Jinja:
    """The first of `packages` is the project."""

    def __init__(self, packages: Sequence[Package], target: Settings, variables: Variables) -> None:
        self._project, self._target, self._variables = packages[0], target, variables
        self.sandbox = Sandbox(self._project.root, _FILTERS)
        self._use = Use(self._project)
        self._stack: list[str] = []
        self._names = _Names(self._find)
        self._macros = {
            name: {key: self._macro(text, None) for key, text in texts.items()}
            for name, texts in STAND_INS.items()
        }
        for package in packages:
            found = package.macros.items()
            self._macros[package.name] = {k: self._macro(b.as_macro, b) for k, b in found}
        self._shared = self._functions()

    def render(self, text: str, file: str, use: Use) -> Rendered:
        self._use = use
        rendered = self.sandbox.render(text, file, lambda: self._names)
        use.missing.update(rendered.missing)
        return rendered

    def value(self, given: Any, file: str, use: Use) -> Any:
        """A YAML value, with its Jinja rendered. Raises TemplateError."""
        if isinstance(given, list):
            return [self.value(each, file, use) for each in given]
        if isinstance(given, dict):
            return {
                k: v if "hook" in str(k) else self.value(v, file, use) for k, v in given.items()
            }
        if not isinstance(given, str) or not ("{{" in given or "{%" in given):
            return given
        rendered = self.render(given, file, use)
        if not rendered.arms:
            raise rendered.errors[0]
        text = rendered.arms[0].sql.strip()
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)

    def has_macro(self, name: str, package: Package) -> bool:
        self._use = Use(package)
        owner, _, own = name.rpartition(".")
        return own in self._macros.get(owner, {}) if owner else callable(self._visible().get(own))

    def _visible(self) -> Mapping[str, Any]:
        order = (self._use.package.name, self._project.name, "dbt")
        return ChainMap(self._use.names, self._shared, *(self._macros[name] for name in order))

    def _find(self, name: str) -> Any:
        if name in (visible := self._visible()):
            return visible[name]
        if name == "target":
            return dict(self._target)
        absent = _Absent(name, self._doubt)
        return _Members(self._macros[name], absent) if name in self._macros else absent

    def _doubt(self, name: str) -> None:
        owner = name.partition(".")[0]
        if owner in _WAREHOUSE:
            cause = f"`{name}` needs the warehouse; run `dbt compile`"
        elif owner in ("dbt", "modules", "api"):
            cause = f"`{name}` needs dbt itself; run `dbt compile`"
        else:
            cause = f"the macro `{name}` is not in the workspace; run `dbt deps`"
        self._use.doubts.setdefault(cause, RUN.get().line)
        self._use.doubted_files.update(self._stack)

    def _macro(self, text: str, block: Block | None) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            depth = len(self._stack)
            if block:
                self._stack.append(block.file)
                self._use.macro_files.add(block.file)
            try:
                return self.sandbox.macros(text, self._names)["macro_body"](*args, **kwargs)
            except _ReturnError as returned:
                return returned.args[0]
            except Exception:
                self._use.doubted_files.update(self._stack)
                raise
            finally:
                del self._stack[depth:]

        return call

    def _dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Any:
        order = [self._project.name, macro_namespace or self._use.package.name]
        for rule in self._project.settings.get("dispatch") or ():
            if rule.get("macro_namespace") == macro_namespace:
                order = rule["search_order"]
        for macros in (self._macros.get(package, {}) for package in order):
            for name in (f"bigquery__{macro_name}", f"default__{macro_name}"):
                if name in macros:
                    return macros[name]
        is_dbts = macro_namespace in (None, "dbt") and macro_name in self._macros["dbt"]
        return self._macros["dbt"][macro_name] if is_dbts else _Absent(macro_name, self._doubt)

    def _var(self, name: str, default: Any = _NOT_GIVEN) -> Any:
        package = self._use.package
        projects, own = (each.settings.get("vars") or {} for each in (self._project, package))
        scopes = (projects.get(package.name), projects, own.get(package.name), own)
        for scope in (self._variables, *scopes):
            if isinstance(scope, Mapping) and name in scope:
                value = copy.deepcopy(scope[name])
                if scope is self._variables or not isinstance(value, str) or "{" not in value:
                    return value
                return self._macro(f"{{% macro macro_body() %}}{value}{{% endmacro %}}", None)()
        return Unknown(name, name) if default is _NOT_GIVEN else default

    def _env_var(self, var: str, default: Any = None) -> Any:
        if var in self._variables:
            return str(self._variables[var])
        return Unknown(var, var) if default is None else default

    def _configure(self, *given: Settings, **settings: Any) -> str:
        self._use.config = merged(self._use.config, *given, settings)
        return ""

    def _functions(self) -> dict[str, Any]:
        def give_back(value: Any) -> None:
            raise _ReturnError(value)

        def refuse(message: Any, *_: Any) -> None:
            raise TemplateError(f"dbt would refuse it: {str(message)[:200]}")

        def setting(name: str, default: Any = None, **_: Any) -> Any:
            return self._use.config.get(name, default)

        def config(*given: Settings, **settings: Any) -> str:
            return self._configure(*given, **settings)

        def quiet(*_: Any, **__: Any) -> str:
            return ""

        def members(owner: str, **given: Any) -> _Members:
            return _Members(given, _Absent(owner, self._doubt))

        config.__dict__.update(get=setting, require=setting)
        create = {
            "create": lambda database=None, schema=None, identifier=None, **_: Relation(
                database, schema, identifier
            )
        }
        clock = members("modules.datetime.datetime", now=lambda *_: _NOW, utcnow=lambda: _NOW)
        today = members("modules.datetime.date", today=_NOW.date)
        times = members(
            "modules.datetime",
            datetime=clock,
            date=today,
            timedelta=lambda *a, **k: datetime.timedelta(*a, **k),
        )
        return {
            "var": self._var,
            "env_var": self._env_var,
            "config": config,
            "set_sql_header": lambda _, caller: config(sql_header=caller()),
            "return": give_back,
            "adapter": members(
                "adapter",
                dispatch=self._dispatch,
                quote=lambda n: f"`{n}`",
                type=lambda: "bigquery",
            ),
            "api": members("api", Relation=members("api.Relation", **create)),
            "modules": members("modules", datetime=times),
            "exceptions": SimpleNamespace(raise_compiler_error=refuse, warn=quiet),
            "flags": SimpleNamespace(FULL_REFRESH=False, WHICH="run"),
            "should_full_refresh": lambda: False,
            "is_incremental": lambda: False,
            "execute": False,
            "log": quiet,
            "print": quiet,
            "doc": quiet,
            "zip": lambda *lists: list(zip(*lists, strict=False)),
            "set": lambda items: list(dict.fromkeys(items)),
            "fromjson": lambda text: json.loads(text),
            "fromyaml": lambda text: copy.deepcopy(parse_yaml(str(text), "fromyaml")),
            "tojson": lambda value: json.dumps(value, default=str),
            "project_name": self._project.name,
            "dbt_version": "1.10.0",
            "invocation_id": "00000000-0000-0000-0000-000000000000",
            "run_started_at": _NOW,
        }
