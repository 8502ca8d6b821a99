"""A Terraform module: its variables, locals and outputs, its resources and the modules it calls."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from nistor.sources.terraform.expressions import Scope
from nistor.sources.terraform.syntax import Block, Tree, parts, word
from nistor.sources.terraform.values import EvaluationError, Lazy, Run, Set, Unknown, derived, pairs

_PATHS = {
    "google_bigquery_dataset": ("dataset",),
    "google_bigquery_table": ("dataset", "table"),
    "google_bigquery_routine": ("dataset", "routine"),
}


@dataclass(frozen=True)
class Stack:
    """What the modules under one root module share."""

    run: Run
    root: Path
    folder: str
    default_project: str | None
    # The folder and blocks of the module that a block calls from a folder, if it can be read.
    load: Callable[[str, Block], tuple[str, list[Block]] | None]


@dataclass
class Instance:
    """One of the resources or modules that a block makes."""

    module: Module
    block: Block
    scope: Scope
    key: Any = None
    doubt: Unknown | None = None  # set if it is not known how many there are
    _called: Module | None = field(default=None, repr=False)

    @property
    def address(self) -> str:
        name = ".".join(("module",) * (self.block.type == "module") + self.block.labels)
        return self.module.address + name + ("" if self.key is None else f"[{self.key}]")

    def get(self, name: str) -> Any:
        tree = self.block.attributes.get(name)
        return None if tree is None else self.scope.value(tree)

    def nested(self, kind: str) -> Iterator[Instance]:
        for block in self.block.blocks:
            if block.type == kind:
                yield replace(self, block=block)
            elif block.type == "dynamic" and block.labels == (kind,):
                if isinstance(items := replace(self, block=block).get("for_each"), Unknown):
                    raise EvaluationError(derived(items, kind).why)
                iterator = block.attributes.get("iterator")
                name = word(parts(iterator)[0]) if iterator else kind
                for key, value in pairs(items):
                    scope = self.scope.within({name: {"key": key, "value": value}})
                    yield from (replace(self, block=b, scope=scope) for b in block.blocks)

    def project(self) -> Any:
        return self.get("project") or self.module.project(self.block)

    def called(self) -> Module | None:
        stack = self.module.stack
        if self._called is None and (found := stack.load(self.module.folder, self.block)):
            inputs = {name: partial(self.get, name) for name in self.block.attributes}
            self._called = Module(stack, *found, inputs, self)
        return self._called

    def attribute(self, name: str) -> Any:
        """As another expression sees it."""
        kind, label = self.block.labels[0], ".".join((*self.block.labels, name))
        if self.block.type == "module":
            if called := self.called():
                return called.output(name, label)
            # Google's modules hand back the project that they are given, to order what follows.
            is_passed_on = name == "project_id" and not self.get("random_project_id")
            return (is_passed_on and self.get(name)) or _later(label)
        if name == "project" and kind.startswith("google_"):
            return self.project()
        if name == "id" and kind in _PATHS:
            text = self.scope.run.text
            path = (f"/{part}s/{text(self.get(f'{part}_id'))}" for part in _PATHS[kind])
            return f"projects/{text(self.project())}{''.join(path)}"
        if name == "rendered" and kind == "template_file":
            return self.scope.rendered(self.get("template"), self.get("vars") or {})
        if name == "content" and kind == "local_file" and self.block.type == "data":
            return self.scope.from_files("file", self.get("filename"))
        return self.get(name) if name in self.block.attributes else _later(label)


def _later(name: str) -> Unknown:
    return Unknown(name, f"only Terraform knows `{name}`")


class Module:
    def __init__(
        self,
        stack: Stack,
        folder: str,
        blocks: list[Block],
        inputs: Mapping[str, Callable[[], Any]],
        caller: Instance | None = None,
    ) -> None:
        self.stack, self.folder, self.blocks, self.caller = stack, folder, blocks, caller
        self.address = f"{caller.address}." if caller else ""
        self._inputs = inputs
        self._named = {(block.type, *block.labels): block for block in blocks}
        self._locals = {n: b for b in blocks if b.type == "locals" for n in b.attributes}
        self._known: dict[object, tuple[Any, set[str]] | None] = {}

    def instances(self, block: Block) -> list[Instance]:
        found: list[Instance] = self._once(id(block), lambda: list(self._instances(block)))
        return found

    def output(self, name: str, label: str) -> Any:
        block = self._named.get(("output", name))
        return self._attribute(block, "value") if block else _later(label)

    def project(self, user: Block) -> Any:
        """That of the provider which the resource uses."""
        name = _dotted(user.attributes["provider"]) if "provider" in user.attributes else "google"
        for block in (b for b in self.blocks if b.type == "provider"):
            alias = self._attribute(block, "alias")
            if ".".join(filter(None, (*block.labels, alias))) == name:
                if project := self._attribute(block, "project"):
                    return project
                break
        if self.caller is None:
            return self.stack.default_project or self._given("project")
        passed = self.caller.block.attributes.get("providers")
        for inner, outer in map(parts, parts(parts(passed)[0])) if passed else ():
            if _dotted(inner) == name:
                user = replace(user, attributes={"provider": outer})
        return self.caller.module.project(user)

    def _scope(self, block: Block) -> Scope:
        stack = self.stack
        return Scope(stack.run, stack.root, stack.folder, block.file, self._name, {})

    def _attribute(self, block: Block, name: str) -> Any:
        return self._once(
            (id(block), name), lambda: Instance(self, block, self._scope(block)).get(name)
        )

    def _once(self, key: object, work: Callable[[], Any]) -> Any:
        """Also keeps the files that the value came from, for each later user of it."""
        run = self.stack.run
        if key not in self._known:
            self._known[key], outer, run.files = None, run.files, set()
            try:
                self._known[key] = (work(), run.files)
            except Exception:
                del self._known[key]
                raise
            finally:
                run.files = outer | run.files
        if (known := self._known[key]) is None:
            raise EvaluationError("a value depends on itself")
        run.files = run.files | known[1]
        return known[0]

    def _instances(self, block: Block) -> Iterator[Instance]:
        one = Instance(self, block, self._scope(block))
        setting = next((name for name in ("for_each", "count") if name in block.attributes), None)
        if setting is None:
            yield one
            return
        doubt = given if isinstance(given := one.get(setting), Unknown) else None
        if doubt:  # one stands for them all
            each = {"key": derived(doubt, "key"), "value": derived(doubt, "value")}
            scope = one.scope.within({"each": each, "count": {"index": 0}})
            yield replace(one, scope=scope, doubt=derived(doubt, setting))
        elif setting == "count":
            for index in range(int(given)):
                self.stack.run.spend(10_000)
                yield replace(one, scope=one.scope.within({"count": {"index": index}}), key=index)
        else:
            for key, value in pairs(Set(given) if isinstance(given, list) else given):
                self.stack.run.spend(10_000)
                scope = one.scope.within({"each": {"key": key, "value": value}})
                yield replace(one, scope=scope, key=self.stack.run.text(key))

    def _name(self, name: str) -> Any:
        match name:
            case "var":
                return Lazy(lambda n: self._once(("var", n), partial(self._variable, n)))
            case "local":
                return Lazy(self._local)
            case "path":
                own = posixpath.relpath(f"/{self.folder}", f"/{self.stack.folder}")
                return {"module": own, "root": ".", "cwd": "."}
            case "terraform":
                return {"workspace": self._given("workspace")}
            case "module":
                return Lazy(partial(self._reference, "module"))
            case "data":
                return Lazy(lambda kind: Lazy(partial(self._reference, "data", kind)))
        return Lazy(partial(self._reference, "resource", name))

    def _given(self, name: str) -> Any:
        if self.caller:
            return self.caller.module._given(name)
        return self._inputs[name]() if name in self._inputs else Unknown(name)

    def _local(self, name: str) -> Any:
        if name not in self._locals:
            raise EvaluationError(f"`local.{name}` is not declared")
        return self._attribute(self._locals[name], name)

    def _variable(self, name: str) -> Any:
        block = self._named.get(("variable", name)) or Block("variable", (name,), "", 1)
        if self._attribute(block, "sensitive"):  # it must stay out of the graph and of comments
            return Unknown(name, f"the variable {name} is sensitive")
        if name not in self._inputs and "default" not in block.attributes:
            return Unknown(name)
        value = self._inputs[name]() if name in self._inputs else None
        if value is None and (
            name not in self._inputs or self._attribute(block, "nullable") is False
        ):
            value = self._attribute(block, "default")
        declared = block.attributes.get("type")
        return _typed(value, declared, self._scope(block)) if declared else value

    def _reference(self, *key: str) -> Any:
        if (block := self._named.get(key)) is None:
            return _later(".".join(key[1:]))
        found = self.instances(block)
        if found and found[0].doubt:
            return found[0].doubt
        if "for_each" in block.attributes:
            return {each.key: Lazy(each.attribute) for each in found}
        values = [Lazy(each.attribute) for each in found]
        return values if "count" in block.attributes else values[0]


def _dotted(tree: Tree) -> str:
    names = (each for each in tree.iter_subtrees_topdown() if each.data == "identifier")
    return ".".join(map(word, names))


def _typed(value: Any, declared: Tree, scope: Scope) -> Any:
    """Fills in the optional attributes of a variable's type, and makes its sets."""
    scope.run.step()
    (term,) = parts(declared)
    if term.data != "function_call":
        return value
    name, arguments = parts(term)
    kind, (inner, *default) = word(name), parts(arguments)
    if kind == "optional":
        return _typed(scope.value(default[0]) if value is None and default else value, inner, scope)
    if kind in ("list", "set") and isinstance(value, list):
        items = [_typed(item, inner, scope) for item in value]
        return Set(items) if kind == "set" else items
    if kind == "map" and isinstance(value, dict):
        return {key: _typed(item, inner, scope) for key, item in value.items()}
    if kind == "object" and isinstance(value, dict):
        types = {scope.key(key): each for key, each in map(parts, parts(parts(inner)[0]))}
        return {key: _typed(value.get(key), each, scope) for key, each in types.items()}
    return value
