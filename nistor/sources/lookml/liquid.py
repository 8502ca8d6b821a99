"""Reads the Liquid in a piece of SQL. Nothing is evaluated: any branch may be the one that runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from nistor.model import ANY_OF, Flaw
from nistor.sources.lookml.sql import Part, Sql, Text, at, choice
from nistor.sql.keywords import RESERVED
from nistor.workspace.templates.variables import QUOTED

TAG = re.compile(r"\{%-?\s*(?P<tag>\w*)(?P<rest>.*?)-?%\}|\{\{-?(?P<output>.*?)-?\}\}", re.DOTALL)
_COMMENT = re.compile(rf"{TAG.pattern}|`[^`\n]*`|{QUOTED}", re.DOTALL)
IN_DEVELOPMENT = re.compile(r"--\s*if\s+dev\s*--([^\n]*)", re.IGNORECASE)
_IN_PRODUCTION = re.compile(r"--\s*if\s+prod\s*--", re.IGNORECASE)
_LITERAL = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|(-?[\d.]+))\s*""")
_BLOCKS = {"if", "unless", "case", "for", "raw", "comment", "capture"}
_CONDITIONS = {"condition", "incrementcondition"}
_COLUMN = re.compile(r"\$\{TABLE\}(?:\.(?:\w+|`[^`]+`))*|\$\{[\w.:]+\}")
_NOT_A_NAME = re.compile(r"""'[^']*'|"[^"]*"|\w+\s*\(""")
_SYNTAX = RESERVED | {"ROW", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR", "DATE", "INT64", "FLOAT64"}
# With more conditions than these in one field, its branches are not tried in combination.
_MAX_CONDITIONS = 8
_MAX_DEPTH = 50

# Gives the SQL of a piece of plain text, and that of a name whose value Liquid prints.
Plain = Callable[[Text], Sql]
Value = Callable[[str, Text], Sql]


def without_comments(text: str) -> str:
    """Line for line. Liquid runs inside a SQL comment too, so its tags stay."""

    def kept(found: re.Match[str]) -> str:
        if not (comment := found["comment"]):
            return found[0]
        tags = "".join(tag[0] for tag in TAG.finditer(comment) if tag["tag"])
        return tags + " " + "\n" * (comment.count("\n") - tags.count("\n"))

    if "--" not in text and "#" not in text and "/*" not in text:
        return text
    return _COMMENT.sub(kept, _IN_PRODUCTION.sub("", IN_DEVELOPMENT.sub("", text)))


@dataclass
class _Block:
    tag: str
    argument: str = ""
    branches: list[list[Part]] = field(default_factory=lambda: [[]])


def render(source: Text, plain: Plain, value: Value) -> Sql:
    """An `if` with no `else` counts as taken."""
    stack = [_Block("")]
    assigned: dict[str, list[Sql]] = {}
    line, start, text = source.line, 0, source.text

    def printed(expression: str, place: Text) -> Sql:
        if literal := _LITERAL.fullmatch(expression):
            return plain(at(place, "".join(filter(None, literal.groups()))))
        name = expression.strip()
        return choice(assigned[name]) if name in assigned else value(name, place)

    def not_understood(what: str, place: Text) -> Sql:
        return Sql(at(place, "NULL"), Flaw("unsupported", f"Liquid: {what}"))

    for found in TAG.finditer(text):
        parts, tag = stack[-1].branches[-1], found["tag"]
        before = text[start : found.start()]
        is_trimmed = text[max(start - 3, 0) : start] in ("-%}", "-}}")
        skipped = len(before) - len(before.lstrip()) if is_trimmed else 0
        kept = before[skipped:].rstrip() if found[0][2] == "-" else before[skipped:]
        parts.append(plain(Text(kept, source.file, line + before.count("\n", 0, skipped))))
        place = Text("", source.file, line := line + before.count("\n"))
        line, start = line + found[0].count("\n"), found.end()
        if stack[-1].tag in ("raw", "comment") and tag != f"end{stack[-1].tag}":
            parts.append(at(place, found[0]))
        elif tag is None:
            parts.append(printed(found["output"], place))
        elif tag in _BLOCKS | _CONDITIONS and len(stack) < _MAX_DEPTH:
            stack.append(_Block(tag, found["rest"].strip()))
        elif tag in ("else", "elsif", "when") and len(stack) > 1:
            stack[-1].branches.append([])
        elif tag == f"end{stack[-1].tag}" and len(stack) > 1:
            block = stack.pop()
            if block.tag == "capture":
                assigned.setdefault(block.argument, []).append(Sql(*block.branches[0]))
            else:
                stack[-1].branches[-1].append(_closed(block))
        elif tag == "assign":
            name, _, expression = found["rest"].partition("=")
            given = printed(expression, place)
            assigned[name.strip()] = [*(assigned.get(name.strip(), []) if stack[1:] else []), given]
        elif tag == "parameter":
            parts.append(value(f"{found['rest'].strip()}._parameter_value", place))
        elif tag in ("date_start", "date_end"):
            parts.append(at(place, f"@{tag}"))
        elif tag not in ("break", "continue"):
            return not_understood(f"`{tag}` is not understood here", place)
    if len(stack) > 1:
        return not_understood(f"`{stack[-1].tag}` is not closed", source)
    return Sql(*stack[0].branches[0], plain(Text(text[start:], source.file, line)))


def only_references(source: Text) -> list[Text]:
    """For a field with very many conditions, all that it names, if each is spelled with `${}`."""
    if source.text.count("endif") <= _MAX_CONDITIONS:
        return []
    rest = _NOT_A_NAME.sub(" ", _COLUMN.sub(" ", TAG.sub(" ", source.text)))
    if "._sql" in source.text or not _SYNTAX.issuperset(re.findall(r"[A-Z_]\w*", rest.upper())):
        return []
    first = {found[0]: found.start() for found in reversed([*_COLUMN.finditer(source.text)])}
    places = sorted(first.items(), key=lambda each: each[1])
    return [
        Text(name, source.file, source.line + source.text.count("\n", 0, n)) for name, n in places
    ]


def _closed(block: _Block) -> Sql:
    if block.tag == "comment":
        return Sql()
    if block.tag in _CONDITIONS:
        # It is compared with what the user types, whose type is not known.
        return Sql(f"{ANY_OF}(", *block.branches[0], ")")
    return choice([Sql(*parts) for parts in block.branches[block.tag == "case" :] or [[]]])
