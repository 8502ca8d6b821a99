"""Turns the text of a SQL file, which may be a template, into one script for the engine."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from nistor import cache
from nistor.model import Problem
from nistor.sql.analysis.script.outputs import is_query
from nistor.sql.analyze import parse
from nistor.sql.syntax.statements import Unreadable, flatten
from nistor.workspace.files import FileError, read_source_text
from nistor.workspace.templates.limits import MAX_ARMS, MAX_VALUE, TemplateError, exceeded
from nistor.workspace.templates.variables import QUOTED, Variables, merged, substitute
lazy from nistor.workspace.templates import airflow
lazy from nistor.workspace.templates.sandbox import Arm, Rendered, Sandbox
lazy from nistor.workspace.templates.unknowns import copied

_OPENER = re.compile(r"\{[{%#]")
# Within a string or a comment, only these are Jinja's. `'{{"a": 1}}'` and `r'\d{{2}}'` are not.
_TAG = (
    r"\{\{[-+]?\s*+\(*[A-Za-z_][\w.]*+\s*+(?:[-+*/~|(\[=!<>][^{}]{0,2000}|(?:if|or|and)\s[^{}]{0,2000})?\}\}"
    r"|\{\{[-+]?\s*+(?:'[^'\n]{0,200}'|\"[^\"\n]{0,200}\")\s*+(?:[|~%.i][^{}]{0,2000})?-?\}\}"
    r"|\{%[-+]?\s*+(?:end[a-z]+|if|elif|else|for|set|raw|include|import|from|macro|call|filter|do)\b"
)
_TAGS = re.compile(rf"(?P<tag>{_TAG})|\{{(?=[{{%]|\#(?![^{{}}]{{0,2000}}\#\}}))")
_PARTS = re.compile(
    r"\{%[-+]?\s*raw\b[\s\S]*?(?:endraw\s*[-+]?%\}|\Z)|\{\#[\s\S]*?(?:\#\}|\Z)"
    rf"|\{{\{{[\s\S]*?(?:\}}\}}|\Z)|\{{%[\s\S]*?(?:%\}}|\Z)|{QUOTED}"
)
_SQL_LIKE = re.compile(r"[=<>(,.`]|\b(?:select|from|join|where|and|or|by|union)\b", re.IGNORECASE)
_READS_FILES = re.compile(r"\{%[-+]?\s*(?:include|import|from|extends)\b")
_DATE = re.compile(r"(?<!\d)20\d{6}(?!\d)")
_WRITTEN = re.compile(r"(?<!\{)\{([\w.]++)[}:-]")
# Where each arm begins, in the script that joins several.
ARM_START = re.compile(r"^(?:(?:ELSE)?IF @arm_\d+ THEN|ELSE) BEGIN$", re.MULTILINE)
_STATEMENT = re.compile(rf"(?P<tag>\{{%)|{QUOTED}")
_BRACE = "\ue002"  # stands for a brace that Jinja must not see


@dataclass(frozen=True)
class Sql:
    text: str
    lines: tuple[int, ...] = ()  # the file's line for each line; none if they are the same
    # With several arms, the line of `text` at which each one's last query starts.
    queries: tuple[int, ...] = ()
    missing: dict[str, int] = field(default_factory=dict)
    included: frozenset[str] = frozenset()
    problems: tuple[Problem, ...] = ()
    run_dates: frozenset[str] = frozenset()
    handed: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()


class Given(NamedTuple):
    """What the program that runs one file gives to its template."""

    variables: Variables
    macros: Mapping[str, str]  # the file of each that it may call with no import


class SqlTemplates:
    def __init__(self, root: Path, variables: Variables) -> None:
        self._root, self._variables = root, variables
        self._sandbox: Sandbox | None = None
        self._macros: dict[str, str] = {}

    def read(self, text: str, file: str, given: Given | None = None) -> Sql:
        """A template that fails is left as it is, so that the tables which it names are known."""
        if "{" not in text:
            return Sql(text)
        given = given or Given({}, {})
        texts = (text, *map(self._text_of_macro, given.macros.values()))
        if any(map(_READS_FILES.search, texts)):
            return self._read(text, file, given)
        inputs = file, repr((self._variables, given)), *texts
        if not (known := _earlier(inputs)):
            if not (sql := cache.recall(Sql, "template", *inputs)):
                sql = self._read(text, file, given)
                if not sql.problems:  # one may be that a slow machine ran out of time
                    cache.keep(sql, "template", *inputs)
            known.append(sql)
        return known[0]

    def _text_of_macro(self, file: str) -> str:
        if file not in self._macros:
            try:
                self._macros[file] = read_source_text(self._root, file, MAX_VALUE)
            except FileError as error:
                self._macros[file] = str(error)  # rendering reports it
        return self._macros[file]

    def _read(self, text: str, file: str, given: Given) -> Sql:
        variables = merged(self._variables, given.variables) if given.variables else self._variables
        source = re.sub(r"\r\n?", "\n", text)
        # On the file's first line, so that all lines keep their numbers.
        imports = "".join(
            f"{{% from {path!r} import {name} with context %}}"
            for name, path in given.macros.items()
            if re.search(rf"\b{name}\s*\(", source)
        )
        rendered = self._rendered(imports + source, file, variables)
        if "endraw" in source:
            rendered = self._rendered_again(rendered, file, variables)
        errors, arms, missing = list(rendered.errors), [], Counter[str]()
        try:
            for arm in rendered.arms:
                arms.append(substitute(arm, variables, unfilled := Counter[str]()))
                missing |= unfilled
        except TemplateError as error:
            errors, arms = [error], []
        written = set(_WRITTEN.findall(source))  # Jinja wrote the others, and has counted them
        missing = Counter({name: uses for name, uses in missing.items() if name in written})
        if len(arms) > 1 and sum(len(arm.sql) for arm in arms) > MAX_VALUE:
            errors.append(
                exceeded(MAX_VALUE, "characters for its arms; give its conditions values")
            )
            arms = arms[:1]
        whole = _joined(_possible(arms)) if arms else Sql(text)
        return replace(
            Sql(text) if whole.text == source else whole,
            missing=rendered.missing + missing,
            included=rendered.included,
            handed=rendered.handed,
            absent=rendered.absent,
            run_dates=frozenset(_DATE.findall(whole.text)) - set(_DATE.findall(source)),
            problems=tuple(Problem(_code(e), str(e), file, e.line) for e in errors),
        )

    def _rendered_again(self, first: Rendered, file: str, variables: Variables) -> Rendered:
        """A generator writes templates. One that is no whole template stays as it was written."""
        arms: dict[str, Arm] = {}
        missing, included = first.missing, first.included
        handed, absent = first.handed, first.absent
        for arm in first.arms:
            is_template = any(found["tag"] for found in _STATEMENT.finditer(arm.sql))
            has_room = is_template and len(arms) < MAX_ARMS
            second = self._rendered(arm.sql, file, variables) if has_room else None
            if not second or second.errors:
                arms.setdefault(arm.sql, arm)
                continue
            missing, included = missing | second.missing, included | second.included
            handed, absent = handed | second.handed, absent | second.absent
            for each in second.arms:
                lines = tuple(arm.lines[min(line, len(arm.lines)) - 1] for line in each.lines)
                arms.setdefault(each.sql, Arm(each.sql, lines, {**arm.answers, **each.answers}))
        return Rendered(tuple(arms.values()), missing, included, first.errors, handed, absent)

    def _rendered(self, text: str, file: str, variables: Variables) -> Rendered:
        guarded = _PARTS.sub(_guard, text) if _OPENER.search(text) else text
        if not _OPENER.search(guarded):
            arm = Arm(text, tuple(range(1, text.count("\n") + 2)), {})
            return Rendered((arm,), Counter(), frozenset(), ())

        def names() -> dict[str, Any]:
            return airflow.names() | {key: copied(value, key) for key, value in variables.items()}

        self._sandbox = self._sandbox or Sandbox(self._root, airflow.FILTERS)
        rendered = self._sandbox.render(guarded, file, names)
        arms = tuple(replace(arm, sql=arm.sql.replace(_BRACE, "{")) for arm in rendered.arms)
        return replace(rendered, arms=arms)


@lru_cache(maxsize=4096)
def _earlier(inputs: tuple[str, ...]) -> list[Sql]:
    """Holds what a template gave, since both sides of a check have most files alike."""
    return []


def _code(error: TemplateError) -> str:
    """Only bad Jinja is sure to fail. The rest may well run with the user's own program."""
    return "template_error" if error.code == "invalid" else "unsupported"


def _guard(part: re.Match[str]) -> str:
    if not (part["comment"] or part["string"]):
        return part[0]
    # A tag may hold the very quote that seems to end the string, so look past its end.
    pieces, at = [], part.start()
    for opener in _OPENER.finditer(part.string, part.start(), part.end()):
        found = _TAGS.match(part.string, opener.start())
        if found and not found["tag"]:
            pieces += [part.string[at : opener.start()], _BRACE * opener[0].count("{")]
            at = opener.start() + opener[0].count("{")
    return "".join([*pieces, part.string[at : part.end()]])


def _possible(arms: list[Arm]) -> list[Arm]:
    """Less those that are no SQL and add no table or column, as an `else` that is there to fail."""
    if len(arms) == 1:
        return arms
    sound = [arm for arm in arms if _parses(arm.sql)]
    lines = {line for arm in sound for line in arm.sql.split("\n")}

    def adds_sql(arm: Arm) -> bool:
        own = (line for line in arm.sql.split("\n") if line not in lines)
        # Only if a name is none of the things that it is compared with may it never be run.
        equalities = [answer for condition, answer in arm.answers.items() if "==" in condition]
        is_fallback = not all(equalities)
        return any(not is_fallback or _SQL_LIKE.search(line) for line in own)

    return [arm for arm in arms if not sound or arm in sound or adds_sql(arm)]


@lru_cache(maxsize=MAX_ARMS)
def _statements(sql: str) -> list[tuple[int, bool, bool]]:
    """Where each starts, whether it is a query, and whether it parsed. One arm is asked thrice."""
    found = flatten(parse(sql))
    return [(s.at, is_query(s), not isinstance(s.action, Unreadable)) for s in found]


def _parses(sql: str) -> bool:
    return all(parsed for _, _, parsed in _statements(sql))


def _joined(arms: list[Arm]) -> Sql:
    """The arms become the branches of an IF, each of which the engine takes."""
    if len(arms) > 1:
        arms = [arm for arm in arms if _statements(arm.sql)] or arms[:1]
    if len(arms) == 1:
        (arm,) = arms
        is_same = arm.lines == tuple(range(1, len(arm.lines) + 1))
        return Sql(arm.sql, () if is_same else arm.lines)
    parts: list[str] = []
    lines: list[int] = []
    queries = []
    for index, arm in enumerate(arms):
        opening = "ELSE" if arm is arms[-1] else f"{'ELSEIF' if index else 'IF'} @arm_{index} THEN"
        parts.append(f"{opening} BEGIN\n{arm.sql}\n; END;")
        if starts := [at for at, query, _ in _statements(arm.sql) if query]:
            queries.append(len(lines) + 2 + arm.sql.count("\n", 0, starts[-1]))
        lines += [arm.lines[0], *arm.lines, arm.lines[-1]]
    return Sql("\n".join(parts) + " END IF", tuple(lines), tuple(queries))
