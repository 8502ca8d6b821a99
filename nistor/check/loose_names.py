"""The tables that a template's text or a file's name may stand for."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from nistor.workspace.templates.variables import QUOTED

# As in `{{ project }}.d.t`, `${dataset}.t`, `@{project}.d.t`, `{table}`, `$TABLE` or `%s.d.t`,
# and what a build script replaces: `<project>.d.t`, `$(PROJECT).d.t` or `p.__DATASET__.t`.
PLACEHOLDER = re.compile(
    r"\{\{[^{}]*\}\}|[$@#]?\{[^{}]*\}|\$[A-Za-z_]\w*|%(?:\(\w+\))?s"
    r"|<[\w-]+>|\$\(\w+\)|(?:\[[\w-]+\]|\b__[A-Z][A-Z_]*__)(?=\.)"
)
_COMMENT = r"--.*|#(?!\{).*|/\*[\s\S]*?(?:\*/|\Z)"
_NAME = rf"(?:\s|{_COMMENT})*+((?:{PLACEHOLDER.pattern}|[\w.:*`-])*+)"
_TEMPLATED = re.compile(
    rf"\b(?:from|join|into|update|merge|using|table)(?=\s|--|/\*){_NAME}", re.IGNORECASE
)
_NEXT_NAME = re.compile(_NAME)
# What tells whether a comma stands in a FROM clause. The unnamed parts hide such marks.
_CLAUSE_MARK = re.compile(
    rf"{PLACEHOLDER.pattern}|`[^`\n]*`|{QUOTED}|(?P<open>[(\[])|(?P<close>[)\]])|(?P<comma>,)"
    r"|(?<![\w.-])(?:distinct\s+from|(?P<start>from)"
    r"|(?P<end>select|where|group|order|having|qualify|window|limit|set))(?![\w.-])|(?P<stop>;)",
    re.IGNORECASE,
)
_LIKE_A_CALL = re.compile(r"\$\(\w+\)")  # the engine takes it for a table function
# A part of each of the other placeholders, which is far quicker to look for.
_MARK = re.compile(r"\{|\$[A-Za-z_(]|%[(s]|<[\w-]+>|\](?<=[\w-]\])\.")
# The folder names the table of a file such as `orders/query.sql`.
_ANY_NAME = re.compile(r"query|view|table|select|main|script|init|sql|model|part\d*")


def templated_names(sql: str, *, unparsed: bool) -> list[str]:
    """The tables' names that hold a placeholder.

    The engine tells a lone placeholder from a CTE, and finds comma joins. So those count only if
    the SQL is `unparsed`.
    """
    if not ("__." in (unquoted := sql.replace("`", "")) or _MARK.search(unquoted)):
        return []
    unparsed = unparsed or bool(_LIKE_A_CALL.search(sql))
    names = [*_TEMPLATED.findall(unquoted), *(_joined_by_comma(sql) if unparsed else ())]
    spelled = filter(PLACEHOLDER.search, names)
    return [name for name in spelled if unparsed or not PLACEHOLDER.fullmatch(name)]


def _joined_by_comma(sql: str) -> Iterator[str]:
    is_in_from = [False]  # at each depth of brackets
    for mark in _CLAUSE_MARK.finditer(sql):
        if mark["open"]:
            is_in_from.append(False)
        elif mark["close"] and len(is_in_from) > 1:
            is_in_from.pop()
        elif mark["start"] or mark["end"] or mark["stop"]:
            is_in_from[-1] = bool(mark["start"])
        elif mark["comma"] and is_in_from[-1] and (name := _NEXT_NAME.match(sql, mark.end())):
            yield name[1].replace("`", "")


def tables_named_like(file: str) -> set[str]:
    """`orders`, from `sales.orders.sql`, `02_orders.sql`, `orders/query.sql` and their like."""
    path = PurePosixPath(file.lower())
    parts = [part for part in path.stem.split(".") if not _ANY_NAME.fullmatch(part)]
    name = parts[-1] if parts else path.parent.name
    plain = re.sub(r"^\d+[_-]+", "", name).replace("-", "_")
    return {name, plain, plain.rpartition("__")[2]}
