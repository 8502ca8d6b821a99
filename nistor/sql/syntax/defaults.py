"""Takes out of a node what only spells out a default, so that two ways to say one thing are one."""

from collections.abc import Mapping

from msgspec.structs import replace

from nistor.sql.syntax import nodes
from nistor.sql.syntax.nodes import Call, Clause, Expression, Literal, Name, SortKey, Window

_DIRECTIONS = {"ASC": "", "NULLS FIRST": "", "ASC NULLS FIRST": "", "DESC NULLS LAST": "DESC"}
_DIRECTIONS |= {"ASC NULLS LAST": "NULLS LAST"}
# A function's last argument, by the number of arguments that it then has.
_ARGUMENTS = {
    **{(name, 3): Literal("NULL") for name in ("LAG", "LEAD")},
    **{(name, 2): Literal("INT64", "1") for name in ("LAG", "LEAD")},
    **{(name, 2): Literal("INT64", "0") for name in ("ROUND", "TRUNC")},
    **{(name, 2): Literal("STRING", ",") for name in ("STRING_AGG", "SPLIT")},
    **{(name, 2): Literal("STRING", "$") for name in ("JSON_VALUE", "JSON_EXTRACT_SCALAR")},
    ("GENERATE_ARRAY", 3): Literal("INT64", "1"),
    ("GENERATE_DATE_ARRAY", 3): nodes.Interval(Literal("INT64", "1"), "DAY"),
}
_CLOCKS = ("CURRENT_DATE", "CURRENT_DATETIME", "CURRENT_TIME", "CURRENT_TIMESTAMP")
_FROM_START, _TO_HERE, _TO_END = map(
    Clause, ("UNBOUNDED PRECEDING", "CURRENT ROW", "UNBOUNDED FOLLOWING")
)


def without_defaults(node: Expression, windows: Mapping[str, Window]) -> Expression:
    """The node itself, not its operands. `windows` has the named ones that are in scope."""
    match node:
        case nodes.Operation():
            return node.flattened()
        case SortKey():
            return replace(node, direction=direction(node))
        case nodes.Case(otherwise=Literal(type="NULL")):
            return replace(node, otherwise=None)
        case nodes.Subscript(position=Call(function="OFFSET", arguments=[position])):
            return replace(node, position=position)
        case Name() if node.text.upper() in _CLOCKS:
            return Call(node.text.upper(), node, [], at=node.at, end=node.end)
        case Call():
            arguments = list(node.arguments)
            while arguments and arguments[-1] == _ARGUMENTS.get((node.function, len(arguments))):
                arguments.pop()
            modifiers = [each for each in node.modifiers if each.keyword != "RESPECT NULLS"]
            window = node.window and _window(node.window, windows)
            return replace(node, arguments=arguments, modifiers=modifiers, window=window)
    return node


def direction(key: SortKey) -> str:
    return _DIRECTIONS.get(key.direction, key.direction)


def _window(window: Window, windows: Mapping[str, Window]) -> Window:
    """Written out whole, with no name and with its frame."""
    if window.base and window.base in windows:
        base = _window(windows[window.base], {k: v for k, v in windows.items() if k != window.base})
        framed = window if window.unit else windows[window.base]
        window = Window(
            None, base.partition, window.order or base.order, framed.unit, framed.bounds
        )
    bounds = [*window.bounds, _TO_HERE][:2]
    if window.unit is None:
        bounds = [_FROM_START, _TO_HERE if window.order else _TO_END]
    unit = "RANGE" if bounds == [_FROM_START, _TO_END] else window.unit or "RANGE"
    return replace(window, unit=unit, bounds=bounds)
