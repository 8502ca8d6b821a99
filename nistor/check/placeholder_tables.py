"""What a template takes from a table whose name has a placeholder, and so which it cannot be."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from nistor.estate.estate import Estate
from nistor.estate.schemas import bare
from nistor.estate.steps import VIEW_KINDS, is_gap
from nistor.model import Script
from nistor.sql.analyze import analyze, parse
from nistor.sql.catalog import Catalog
from nistor.sql.result import PLACEHOLDER_NAME, UNREAD_PLACEHOLDER, Reference
from nistor.sql.syntax import nodes
from nistor.sql.syntax.placeholders import spelled
from nistor.workspace.templates.sql import ARM_START
from nistor.workspace.templates.variables import QUOTED

_VAGUE = ("unresolved_column", "ambiguous_column")
_CLAUSE = re.compile(r"\b(?:select|from|join|where|group|order|having|qualify|begin)\b|;", re.I)
# What sets the anonymous tables of two scripts apart.
_OWN_MARK = re.compile(r"_[0-9a-f]{6}(?=\}[^{}]*$)")
_STATEMENT_END = re.compile(rf"(?P<end>;)|{QUOTED}")
_BRANCH = re.compile(r"\bend\s+(?:if|case|while|loop|for)\b|\bexception\s+when\b", re.I)
# These take the columns that a table has, and do without the others.
_BY_NAME = re.compile(r"\b(?:by\s+name|corresponding)\b", re.IGNORECASE)
_COMPARES = re.compile(r"[<>=]|\b(?:in|is|like|between)\b", re.IGNORECASE)
_AND = re.compile(r"\band\b", re.IGNORECASE)
_SEES_ALIASES = ("group_by", "having", "qualify", "order_by")


class _Arm(NamedTuple):
    text: str
    words: dict[int, set[str]]  # by the line of the file


class PlaceholderTables:
    """Each `name` is one that the script reads, as the engine or as the text spells it."""

    def __init__(self, estate: Estate, script: Script) -> None:
        self._estate, self._script = estate, script
        self._summary = estate.summaries[script.id]
        self._gaps = [found for found in self._summary.diagnostics if is_gap(found.code)]

    def named_in(self, name: str) -> frozenset[str] | None:
        """The words that may name its columns and fields. None if only the text could tell."""
        is_read = all(gap.code in (PLACEHOLDER_NAME, UNREAD_PLACEHOLDER) for gap in self._gaps)
        if not (is_read and (reads := self._reads(name)) and self._shows_its_tables):
            return None
        copies = {step.target for step in self._summary.steps if step.starred}
        paths = [use.path for use in self._references if use.table in reads | copies]
        # A placeholder may well be named after the column that it stands for.
        paths += (
            found.subject or ""
            for found in self._summary.diagnostics
            if found.code in _VAGUE or (found.code == PLACEHOLDER_NAME and "{" in found.message)
        )
        return frozenset(re.findall(r"\w+", " ".join(paths).lower()))

    def cannot_be(self, name: str, table: str, lost: Collection[str] | None) -> bool:
        """SQL that runs today reads no table which never had a column that it needs."""
        has, reads = self._ever_had(table, lost), self._reads(name)
        if not (has and reads and self._shows_its_tables):
            return False
        if any(step.mode == "alter" for step in self._summary.steps):
            return False  # it may add the column first

        def lacks(needed: dict[str, bool]) -> bool:
            missing = [is_sure for column, is_sure in needed.items() if column not in has]
            return any(missing) or _are_many(len(missing), len(needed))

        return all((needs := self._needs(read)) and all(map(lacks, needs)) for read in reads)

    @cached_property
    def handed_words(self) -> frozenset[str]:
        """Those in the arguments of unknown functions, any of which may name a column."""
        return frozenset(re.findall(r"\w+", " ".join(self._script.handed_texts).lower()))

    def fails_handed(self, table: str, lost: Collection[str] | None) -> bool:
        """Whether the script's only table is a call, with conditions that this one cannot meet."""
        has, sql = self._ever_had(table, lost), spelled(self._script.sql)
        reads = {read for step in self._summary.steps for read in step.reads}
        if not (has and len(reads) == sql.count("{") == 1 and "{" in min(reads)):
            return False
        has.update(re.findall(r"\w+", sql.lower()))  # a variable or an alias
        names = {name for text in self._script.handed_texts for name in _names_in_condition(text)}
        # The first part may be an alias that the function gives.
        return _are_many(sum(has.isdisjoint(name[:2]) for name in names), len(names))

    def _ever_had(self, table: str, lost: Collection[str] | None) -> set[str]:
        """The table's columns before and after the change. Empty unless all are known."""
        schema = self._estate.schema(table)
        if lost is None or schema is None or schema.open:
            return set()
        alias = table.rpartition(".")[2].lower()  # unless it is given one
        return {alias, *lost, *(column.name.lower() for column in schema.columns)}

    def _reads(self, name: str) -> set[str]:
        """The engine completes a name with the default project and dataset."""
        ending = f".{spelled(name)}"
        reads = (read for step in self._summary.steps for read in step.reads if "{" in read)
        return {r for r in reads if r == name or f".{_OWN_MARK.sub('', r)}".endswith(ending)}

    def _needs(self, read: str) -> list[dict[str, bool]]:
        """For each arm that reads the table: its columns, and whether each is surely its own."""
        last = _OWN_MARK.sub("", read).rpartition(".")[2]
        own = (use for use in self._references if use.table == read and self._is_column(use))
        uses = {(bare(use.path), use.line) for use in own}
        ranked = sorted((line not in self._unsure_lines, path, line) for path, line in uses)
        return [
            {
                path.partition(".")[0]: is_sure
                for is_sure, path, line in ranked
                # Those that BigQuery adds to a table begin with `_`.
                if path.rpartition(".")[2] in arm.words[line] and not path.startswith(("_", "{"))
            }
            for arm in self._arms
            if last in arm.text
        ]

    def _is_column(self, use: Reference) -> bool:
        """Not if it may be a date part, a stand-in for a value, or a name from a placeholder."""
        if use.path.isupper() or use.clause in _SEES_ALIASES:
            return False
        if use.clause == "select" or all(step.kind in VIEW_KINDS for step in self._summary.steps):
            return True
        # A placeholder in the place of a statement may declare what a filter compares with.
        return self._unread.isdisjoint({";", "begin"})

    @cached_property
    def _references(self) -> list[Reference]:
        steps = self._estate.detail(self._script.id).steps
        return [use for step in steps for use in step.references]

    @cached_property
    def _shows_its_tables(self) -> bool:
        """Not if an arm was left out, or a placeholder may be a join."""
        if _BY_NAME.search(self._script.sql):
            return False
        return not self._script.problems and self._unread.isdisjoint({"from", "join"})

    @cached_property
    def _unsure_lines(self) -> set[int]:
        """Those of queries on a CTE or a subquery, if a placeholder may name a column of one."""
        script = self._script
        found = [node for each in parse(script.sql) if self._gaps for node in nodes.walk(each)]
        ctes = {node.name.lower(): node for node in found if isinstance(node, nodes.Cte)}
        selects = [node for node in found if isinstance(node, nodes.Select)]
        sources = [select.source for select in selects if select.source]
        inner = (node for outer in (*ctes.values(), *sources) for node in nodes.walk(outer))
        items = (item for node in inner if isinstance(node, nodes.Select) for item in node.items)
        is_open = any(isinstance(item, nodes.Item) and "{" in item.name for item in items)

        def is_query(node: nodes.Node) -> bool:
            is_cte = isinstance(node, nodes.Table) and node.name.text.lower() in ctes
            return is_cte or isinstance(node, nodes.Select)

        lines: set[int] = set()
        for select in selects if is_open or "select" in self._unread else ():
            if select.source and any(map(is_query, nodes.walk(select.source))):
                first, last = (script.sql.count("\n", 0, at) + 1 for at in (select.at, select.end))
                lines.update(map(script.file_line, range(first, last + 1)))
        return lines

    @cached_property
    def _unread(self) -> set[str]:
        """The clauses that are followed by a placeholder which was not read."""
        sql = spelled(self._script.sql)
        return {
            keyword.lower()
            for subject in {gap.subject for gap in self._gaps if gap.code == UNREAD_PLACEHOLDER}
            for found in re.finditer(re.escape(subject or "{"), sql)
            for keyword in _CLAUSE.findall(sql, 0, found.start())[-1:] or [";"]
        }

    @cached_property
    def _arms(self) -> list[_Arm]:
        arms, first = [], 1
        sql = spelled(self._script.sql).removesuffix("\n; END; END IF")
        for text in (part for each in ARM_START.split(sql) for part in _run_together(each)):
            arms.append(arm := _Arm(text, defaultdict(set)))
            for number, line in enumerate(text.lower().split("\n"), first):
                arm.words[self._script.file_line(number)].update(re.findall(r"\w+", line))
            first += text.count("\n")
        return arms


def _are_many(missing: int, needed: int) -> bool:
    """Enough to rule a table out, of names that need not all be its columns."""
    return missing >= max(needed / 2, 2)


@lru_cache(maxsize=256)
def _names_in_condition(text: str) -> frozenset[tuple[str, ...]]:
    """Empty for a text that is not surely a condition on one table's row, such as `unit=metric`."""
    if not (_COMPARES.search(text) and _AND.search(text)):
        return frozenset()
    found = analyze(f"SELECT 1 FROM p.d.t WHERE ({text}\n)", Catalog())
    if any(each.code != "unknown_table" for each in found.diagnostics) or "select" in text.lower():
        return frozenset()
    paths = (bare(use.path) for use in found.references)
    return frozenset(tuple(path.split(".")) for path in paths if not path.startswith("_"))


def _run_together(sql: str) -> list[str]:
    """Each statement is an arm if some may not run, or if a `{}` may differ from the last."""
    found = _STATEMENT_END.finditer(sql) if _BRANCH.search(sql) or "{}" in sql else ()
    ends = [each.end() for each in found if each["end"]]
    return [sql[start:end] for start, end in pairwise([0, *ends, len(sql)])]
