"""Turns MicroStrategy's SQL view, a text report of several passes, into a script."""

import re
from collections.abc import Iterator

_HEADER = re.compile(r"\s*Pass\d+\s*-")
_STATISTIC = re.compile(r"\s+[A-Z][A-Za-z]*(?: [A-Za-z()]+)*:(?:\s|$)|\s*\[[^\]]*\]\s*$")
_NOTE = re.compile(r"\s*\[[A-Z][a-z]+ [A-Za-z]")
_STATEMENT = re.compile(
    r"\s*(create|insert|drop|update|delete|merge|truncate|alter|declare|set|select|with)\b", re.I
)
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`[^`\n]*`|--.*|/\*.*?\*/|\w+|[();]"""
)
_NAME = r"(?:`[^`\n]+`|[\w-]+)(?:\.(?:`[^`\n]+`|[\w-]+))*"
_CREATE = re.compile(
    rf"create\s+(?:\w+\s+){{0,3}}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?({_NAME})", re.I
)
_DROP = re.compile(rf"drop\s+(?:table|view)\s+(?:if\s+exists\s+)?({_NAME})", re.I)
_HOUSEKEEPING = re.compile(r"drop\b|set\b|create\s+(?:\w+\s+)?index\b", re.I)
_SET_OPERATORS = ("union", "all", "distinct", "except", "intersect")


def as_script(sql_view: str, datamart: bool = False) -> str:
    """Whatever the passes create is temporary, but for the table that a datamart leaves behind."""
    # `[Attribute]@[Form]` is the pseudo-SQL of steps that run in memory.
    passes = [text for text in _passes(sql_view) if "]@[" not in text]
    created: list[str] = []
    standing: list[str] = []
    for text in passes:
        if found := _CREATE.match(text):
            created.append(found[1].replace("`", ""))
            standing.append(created[-1])
        elif found := _DROP.match(text):
            standing = [name for name in standing if name != found[1].replace("`", "")]
    temporary = set(created) - set(standing[-1:] if datamart else ())
    kept = (_with_temporary(text, temporary) for text in passes if not _HOUSEKEEPING.match(text))
    return "\n".join(f"{text}\n;" for text in kept)


def _with_temporary(text: str, temporary: set[str]) -> str:
    def shorten(found: re.Match[str]) -> str:
        name = found[0].replace("`", "")
        return f"`{name.rpartition('.')[2]}`" if name in temporary else found[0]

    if (found := _CREATE.match(text)) and found[1].replace("`", "") in temporary:
        text = f"CREATE OR REPLACE TEMP TABLE {text[found.start(1) :]}"
    return re.sub(rf"'(?:\\.|[^'\\\n])*'|{_NAME}", shorten, text) if temporary else text


class _Pass:
    """The lines of one pass, and its words outside all parentheses."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.words: list[str] = []
        self.depth = 0

    def add(self, line: str) -> None:
        self.lines.append(line)
        for token in _TOKEN.findall(line):
            self.depth -= token == ")"
            if self.depth <= 0 and token != "(" and not token.startswith(("--", "/*")):
                self.words.append(token.lower())
            self.depth += token == "("

    def ends_before(self, keyword: str, after_blank: bool) -> bool:
        words = self.words
        if not words or words[-1] == ";":
            return True
        if self.depth > 0:
            # A pass that is cut short must not swallow the rest.
            return after_blank and keyword in ("create", "insert", "drop")
        if keyword == "set":
            return words[0] not in ("update", "merge", "alter")
        if keyword in ("select", "with"):
            return not self._awaits_query()
        return words[-1] != "then"

    def _awaits_query(self) -> bool:
        words = self.words
        if words[-1] in (*_SET_OPERATORS, "as"):
            return True
        has_rows = "select" in words or "values" in words
        return not has_rows and (words[0] == "insert" or "with" in words)

    def text(self) -> str:
        return "\n".join(self.lines).strip().rstrip(";").rstrip()


def _passes(sql_view: str) -> Iterator[str]:
    """Passes are set apart by headers or blank lines, and seldom by semicolons."""
    passes = [_Pass()]
    after_blank = True
    for line in _sql_lines(sql_view):
        keyword = _STATEMENT.match(line or "")
        if line is None or (keyword and passes[-1].ends_before(keyword[1].lower(), after_blank)):
            passes.append(_Pass())
        passes[-1].add(line or "")
        after_blank = not (line or "").strip()
    return (each.text() for each in passes if each.words)


def _sql_lines(sql_view: str) -> Iterator[str | None]:
    """The lines that are SQL, with None wherever a header or a note stood."""
    text = re.split(r"(?m)^SQL Statements:", sql_view)[-1]
    text = re.sub(
        r"(?im)^[ \t]*with parameters:.*(?:\n[ \t]*\S.*)*", "", text.replace("\r\n", "\n")
    )
    text = re.sub(r"(?<=\S)[ \t]*(?=\[Analytical engine calculation steps)", "\n", text)
    open_brackets, in_header = 0, False
    for line in text.splitlines():
        if _HEADER.match(line):
            open_brackets, in_header = 0, True
            rest = re.sub(r"^\s*\[[^\]]*\]", "", _HEADER.sub("", line, count=1))
            yield None
            if _STATEMENT.match(rest):
                in_header = False
                yield rest
        elif open_brackets > 0 or _NOTE.match(line):
            open_brackets += line.count("[") - line.count("]")
            yield None
        elif not (in_header and (not line.strip() or _STATISTIC.match(line))):
            in_header = False
            yield line
