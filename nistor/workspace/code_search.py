"""Searches the text of files that Nistor does not parse for the names of tables."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from nistor import ids
from nistor.workspace.files import FileError, read_source_text

_MAX_BYTES = 10_000_000
# Prose and data. Any other kind of file may be code.
_NOT_CODE = re.compile(
    r"\.(?:mdx?|markdown|rst|txt|adoc|org|tex|html?|pdf|svg|drawio|mmd|puml|dot"
    r"|[ct]sv|jsonl|ndjson|log|lock|diff|patch)$"
    r"|(?:^|/)(?:readme|changelog|changes|news|notes|todo|license|contributing|codeowners)$",
    re.IGNORECASE,
)
_COMMENT_OR_CELL = (
    r"^[ \t]*(?:\#(?!\{)|//|--[ \t]).*"  # `#{` starts an interpolation
    r'|"cell_type": *"markdown"(?s:.*?)(?=\}\s*,\s*\{|"cell_type"|\Z)'  # a notebook's text
)
_DESCRIPTION = r"^([ \t]*)(?:- )?\"?description\"?[ \t]*[:=]"
_INDENTED_VALUE = r".*(?:\n\1[ \t]++(?![\w\"]++[ \t]*[:=]).*)*"
_STRING = r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_PROSE_IN_YAML = re.compile(f"{_COMMENT_OR_CELL}|{_DESCRIPTION}{_INDENTED_VALUE}", re.MULTILINE)
# Outside YAML only a heredoc or string literals are prose. Code may follow on the same line.
_PROSE_IN_CODE = re.compile(
    rf"{_COMMENT_OR_CELL}|{_DESCRIPTION}(?:[ \t]*<<{_INDENTED_VALUE}|(?:[\s(]*+(?:{_STRING}))++)",
    re.MULTILINE,
)
SQL_FILE = re.compile(
    r"\.(?:sql|sqlx|bq|bqsql|bql|gsql|googlesql|ddl|dml)(?:\.(?:j2|jinja2?|tm?pl|template|tftpl))?$"
)
# What stands before a table's own name: a project and a dataset, a placeholder, a quote or FROM.
_QUALIFIER = re.compile(
    r"(?:(?:(?<![\w$%-])(?P<project>[\w-]+)`?[.:]`?)?(?<![\w$%])(?P<dataset>\w+)`?\.|(?P<placeholder>[}\"'`)]|%s|\$\w+)\.)`?$"
    r"|(?:[\"'/]|\b(?:from|join|into|update|table|table_id|table_name)\b[\s:=`]*)$",
    re.IGNORECASE,
)
# `variable` matches where the rest of the name is filled in at run time, as in f"events_{day}".
_WORD = re.compile(r"""(?P<word>\w[\w-]*+)(?P<variable>(?=[*{$%]|["']\s*(?:\+|\|\|)))?""")
# An interpolation, a shell variable, a printf specifier or a wildcard.
_VARIABLE = re.compile(r"[$#]?\{\{?[^{};\n]{0,100}+\}\}?|\$[A-Za-z_]\w*+|%(?:\(\w+\))?[sdv]|\*")
_NAME_PART = rf"(?:\w|{_VARIABLE.pattern})++"
_DOTTED_NAME = re.compile(
    rf"(?<![\w$#%{{}}*])(?P<dataset>{_NAME_PART})`?\.`?(?=(?P<table>{_NAME_PART})(?P<quote>`)?)"
)


def is_code(file: str) -> bool:
    return not _NOT_CODE.search(file)


def code_in(root: Path, file: str, naming: Collection[str] = ()) -> str:
    """Its text less comments and descriptions, line for line. Empty unless it may be code, and
    has the name of one of the tables in `naming`, if any are given."""
    try:
        text = read_source_text(root, file, _MAX_BYTES) if is_code(file) else ""
    except FileError:
        return ""
    if naming and not any(_split_name(table)[2].partition("*")[0] in text for table in naming):
        return ""
    return strip_prose(text, file)


def strip_prose(text: str, file: str) -> str:
    """Remove comments and descriptions, and keep line numbers. Binary data gives ""."""
    if "\0" in text or '"nistor_snapshot"' in text[:100]:
        return ""
    prose = _PROSE_IN_YAML if file.endswith((".yaml", ".yml")) else _PROSE_IN_CODE
    text = prose.sub(lambda found: "\n" * found[0].count("\n"), text)
    return re.sub(r"\\[nt]", " ", text)  # or `\namount` would be one word


def find_table(table: str, code: str, default_dataset: str | None) -> int | None:
    """Return the offset at which `code` first names `table`, or what may be `table`."""
    _, dataset, name = _split_name(table)
    stem = name.partition("*")[0]
    if not stem or stem not in code:
        return None
    is_in_scope = dataset == default_dataset or re.search(rf"\b{re.escape(dataset)}\b", code)
    end = r"(?=[\d*{$%\"'])" if "*" in name else r"(?![\w-])"
    for found in re.finditer(rf"(?<![\w-]){re.escape(stem)}{end}", code):
        qualifier = _match_qualifier(code, found.start())
        if qualifier and _may_qualify(qualifier, table, bool(is_in_scope)):
            return found.start()
    return None


class TableIndex:
    """Finds many tables in one pass. Unlike `find_table`, it takes any dataset to be the default,
    and accepts a name that is completed at run time."""

    def __init__(self, tables: Iterable[str]) -> None:
        self._tables: dict[str, list[str]] = defaultdict(list)
        self._by_dataset: dict[str, list[str]] = defaultdict(list)
        for table in tables:
            self._by_dataset[_split_name(table)[1]].append(table)
            self._tables[_split_name(table)[2].partition("*")[0]].append(table)
        self._names = sorted(self._tables)
        self._projects = {_split_name(t)[0] for tables in self._tables.values() for t in tables}

    def find_tables(self, code: str, ignored_words: Collection[str] = ()) -> dict[str, int]:
        """Return the first offset of each table that `code` may name."""
        offsets: dict[str, int] = {}
        words = list_words(code)
        for match in _WORD.finditer(code):
            if match["word"].lower() in ignored_words:
                continue
            tables = [table for table in self._list_candidates(match) if table not in offsets]
            qualifier = _match_qualifier(code, match.start()) if tables else None
            for table in tables:
                # With no qualifier, as in a YAML list, the dataset must be elsewhere in the file.
                has_dataset = _split_name(table)[1].lower() in words
                if self._may_name(qualifier, table) if qualifier else has_dataset:
                    offsets[table] = match.start()
        for pattern, offset in _find_name_patterns(code, ignored_words).items():
            for table in self._match_pattern(pattern):
                offsets.setdefault(table, offset)
        return offsets

    def find_qualified_tables(self, code: str) -> dict[str, int]:
        """Return the first offset of each table that `code` names as `dataset.table`."""
        offsets: dict[str, int] = {}
        for match in _DOTTED_NAME.finditer(code):
            for table in self._tables.get(match["table"], ()):
                if fnmatchcase(_split_name(table)[1], _VARIABLE.sub("*", match["dataset"])):
                    offsets.setdefault(table, match.start())
        return offsets

    def _match_pattern(self, pattern: str) -> Iterator[str]:
        dataset_pattern, table_pattern = pattern.split(".")
        for dataset, tables in self._by_dataset.items():
            if fnmatchcase(dataset, dataset_pattern):
                yield from (t for t in tables if fnmatchcase(_split_name(t)[2], table_pattern))

    def _may_name(self, qualifier: re.Match[str], table: str) -> bool:
        """A project that is not known may be an alias, or another environment."""
        project, dataset, _ = _split_name(table)
        if not _is_literal(qualifier["dataset"]):
            return True
        # It ends a placeholder, as in `{env}_marts.orders` and `%(dataset)s.orders`.
        if qualifier.string[: qualifier.start("dataset")].endswith(("}", ")")):
            return True
        is_other_project = qualifier["project"] in self._projects - {project}
        return dataset in ("", qualifier["dataset"]) and not is_other_project

    def _list_candidates(self, match: re.Match[str]) -> Iterator[str]:
        word = match["word"]
        names = {word, word.rstrip("0123456789") if ids.shard_family(word) else word}
        if match["variable"] is not None and word.endswith("_"):
            start, end = (bisect_left(self._names, word + last) for last in ("", "\U0010ffff"))
            names.update(self._names[start:end])
        for name in names:
            yield from self._tables.get(name, ())


def _find_name_patterns(code: str, ignored_words: Collection[str]) -> dict[str, int]:
    """Return the first offset of each `dataset.table` whose table is completed at run time, as a
    glob pattern. One with no literal part would match every table, and is omitted."""
    patterns: dict[str, int] = {}
    for match in _DOTTED_NAME.finditer(code):
        # Outside backticks, `x.*` is a select item, an import or a regular expression.
        if not _VARIABLE.search(match["table"]) or (match["table"] == "*" and not match["quote"]):
            continue
        pattern = ".".join(_VARIABLE.sub("*", part) for part in match.group("dataset", "table"))
        if any(word.strip("_") and word not in ignored_words for word in list_words(pattern)):
            patterns.setdefault(pattern, match.start())
    return patterns


def list_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _match_qualifier(code: str, offset: int) -> re.Match[str] | None:
    return _QUALIFIER.search(code[max(offset - 200, 0) : offset])


def _may_qualify(qualifier: re.Match[str], table: str, is_in_scope: bool) -> bool:
    """`is_in_scope` says whether a name with no dataset may mean `table`."""
    project, dataset, _ = _split_name(table)
    if not _is_literal(qualifier["dataset"]):
        return bool(qualifier["placeholder"] or qualifier["dataset"] or is_in_scope)
    is_other = _is_literal(qualifier["project"]) and not project.endswith(qualifier["project"])
    return dataset in ("", qualifier["dataset"]) and not (project and is_other)


def _split_name(table: str) -> list[str]:
    return ["", "", *ids.names_of(table)[-1].rsplit(".", 2)][-3:]


def _is_literal(name: str | None) -> bool:
    """A name in capitals is a variable's, and a project's number may be that of any project."""
    return bool(name and not name.isupper() and not name.isdigit())
