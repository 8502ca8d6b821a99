"""Rewrites a template's tree, so that Nistor sees each step that Jinja would take unseen.

The hooks are filters whose names no template can spell.
"""

import itertools
import operator
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from jinja2 import nodes, pass_context
from jinja2.visitor import NodeTransformer

from nistor.workspace.templates.limits import weigh
from nistor.workspace.templates.unknowns import RUN, Unknown, ask, derived, equals

# What these write is gathered into a value first, so it has no line of its own.
_GATHERING = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda member, collection: member in collection,
}
_OPPOSITES = {"ne": "eq", "notin": "in"}
_PLACES = itertools.count(1)


class Rewriter(NodeTransformer):
    def __init__(self, filters: Container[str], has_lines: bool) -> None:
        self._filters = filters
        self._has_lines = has_lines

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        had_lines = self._has_lines
        if isinstance(node, _GATHERING) or (isinstance(node, nodes.For) and node.recursive):
            self._has_lines = False
        self.generic_visit(node)
        self._has_lines = had_lines
        if isinstance(node, nodes.Output):
            node.nodes = [self._written(child) for child in node.nodes]
        elif isinstance(node, nodes.For):
            width = len(node.target.items) if isinstance(node.target, nodes.Tuple) else 0
            node.iter = _hook("turns", node.iter, width)
            if node.recursive:  # `loop(items)` passes by the hook above
                node.test = _hook("made", node.test or nodes.Const(True, lineno=node.lineno))
        elif isinstance(node, nodes.If | nodes.CondExpr):
            place = _hook("place", nodes.Const(next(_PLACES), lineno=node.lineno))
            node.test = nodes.Or(place, node.test, lineno=node.lineno)
        elif isinstance(node, nodes.Concat):
            return _hook("joined", nodes.List(node.nodes, lineno=node.lineno))
        elif isinstance(node, nodes.Compare):
            return _compared(node)
        elif isinstance(node, nodes.Filter) and node.name not in self._filters:
            node.args, node.name = [nodes.Const(node.name), *node.args], "nistor unknown"
        elif _makes_value(node):
            return _hook("made", node)
        if had_lines and isinstance(node, nodes.Stmt) and not _is_marked(node):
            return [nodes.Output([self._written(nodes.Const("", lineno=node.lineno))]), node]
        return node

    def _written(self, node: nodes.Expr) -> nodes.Expr:
        line = node.lineno if self._has_lines else None
        if isinstance(node, nodes.TemplateData):
            return _hook("written", nodes.Const(node.data, lineno=node.lineno), line, True)
        if line is not None:  # so that an error in the expression has its line
            node = nodes.Or(_hook("written", nodes.Const(""), line, False), node)
        return _hook("written", node, line, False)


def _is_marked(node: nodes.Stmt) -> bool:
    """Output notes its own lines, and an `elif` is no statement that another could precede."""
    return isinstance(node, nodes.Output | nodes.If)


def _makes_value(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Slice)
    is_target = isinstance(node, nodes.Tuple) and node.ctx != "load"
    return isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and not is_target


def _hook(name: str, node: nodes.Node, *arguments: object) -> nodes.Filter:
    given = [each if isinstance(each, nodes.Expr) else nodes.Const(each) for each in arguments]
    return nodes.Filter(node, f"nistor {name}", given, [], None, None, lineno=node.lineno)


def _compared(node: nodes.Compare) -> nodes.Expr:
    lefts = [node.expr, *(operand.expr for operand in node.ops)]
    pairs = zip(lefts, node.ops, strict=False)
    whole: nodes.Expr
    whole, *others = (_hook("compared", left, right.op, right.expr) for left, right in pairs)
    for other in others:
        whole = nodes.And(whole, other, lineno=node.lineno)
    return whole


def _write(value: object, line: int | None, is_literal: bool) -> str:
    run = RUN.get()
    if not isinstance(value, str):
        weigh(value)
    text = str(value)
    run.budget.spend(len(text))
    if line is not None:
        run.line, run.is_literal = line, is_literal
    return text


def _place(number: int) -> None:
    RUN.get().place = number


def _turns(items: Iterable[Any], width: int) -> Iterator[Any]:
    """A loop over an unknown runs once."""
    if isinstance(items, Unknown) and width:
        items = [[derived(items, f"item{index}") for index in range(width)]]
    for item in items:
        RUN.get().budget.step()
        yield item


def made(value: Any) -> Any:
    RUN.get().budget.spend(weigh(value))
    return value


def _join(parts: list[object]) -> str:
    RUN.get().budget.spend(weigh(parts))
    return "".join(map(str, parts))


def compare(left: Any, name: str, right: Any) -> bool:
    if name in _OPPOSITES:
        return not compare(left, _OPPOSITES[name], right)
    RUN.get().budget.step()
    weigh((left, right))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Unknown):
            return equals(one, other) if name == "eq" else ask(one, f"{name} {other!r}")
    return bool(_COMPARISONS[name](left, right))


def _unknown_filter(value: object, name: str, *args: object, **kwargs: object) -> Unknown:
    """A filter of the user's own program, which Nistor does not have."""
    return derived(Unknown(name), "", value, *args, *kwargs.items())


def _at_run_time(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja calls a filter while it compiles, unless the filter takes the context."""
    return pass_context(lambda _, /, *args, **kwargs: hook(*args, **kwargs))


HOOKS = {
    "nistor written": _at_run_time(_write),
    "nistor place": _at_run_time(_place),
    "nistor turns": _at_run_time(_turns),
    "nistor made": _at_run_time(made),
    "nistor joined": _at_run_time(_join),
    "nistor compared": _at_run_time(compare),
    "nistor unknown": _at_run_time(_unknown_filter),
}
