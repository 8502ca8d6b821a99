"""Edits what describes a table outside SQL: its list of columns, and settings that name one."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nistor.impact.verdicts import Evidence
from nistor.rename import includes
from nistor.rename.documents import Entry, Word, read_document
from nistor.rename.expressions import list_expression_edits
from nistor.rename.patch import Edit
from nistor.rename.renaming import Renaming
from nistor.sql.mentions import fields_in_type, offsets_of
from nistor.sql.result import Schemas
from nistor.sql.types import type_or_unknown
from nistor.workspace.code_search import get_line_number

# The parts of a table's name that a file gives, and the table that they mean, if it is renamed.
Resolve = Callable[[Sequence[str]], str | None]

# Against a setting's keys, joined by dots, in lower case and without `_`.
_EXPRESSION_KEYS = (
    r"rowconditions|updatepartitionfilter|loadedatfield|incrementalpredicates|freshness\.filter"
    r"|filterpredicate|expr|constraints\.expression"
    r"|(?:data)?tests\.[\w.]+\.(?:where|expression)"
)
_SETTINGS = {
    "partitioning": r"(?:time|range)?partition(?:ing|by)(?:\.field)?",
    "clustering": r"cluster(?:ing|by)(?:\.fields)?",
    "key": r"primarykey\.columns|referencingcolumn|constraints\.(?:to)?columns",
    "": r"uniquekeys?|nonnull|checkcols|updatedat|eventtime|standardgranularitycolumn"
    r"|combinationofcolumns|merge(?:update|exclude)columns|columnname"
    r"|relationships(?:\.arguments)?\.field|monitoring\.partitioncolumn|" + _EXPRESSION_KEYS,
}
_EXPRESSION = re.compile(rf"\.(?:{_EXPRESSION_KEYS})$")
# In dbt's YAML, the settings that hold prose, data, or the name of something other than a column.
_NOT_A_COLUMN = re.compile(
    r"\.(?:description|docs|tags|labels?|meta(?!.*\.sql$)|values)(?:\.|$)"
    r"|\.(?:name|alias|identifier|schema|dataset|database|group|model|input|to|fixture|format"
    r"|type|datatype|agg|granularity|period|materialized|(?:data)?tests)$"
)
_SETTING = {use: re.compile(rf"\.(?:{keys})$") for use, keys in _SETTINGS.items()}
# In a merge, dbt has these two names for the model's own rows.
_UNQUALIFIED = r"(?:(?<![\w.])|(?<=DBT_INTERNAL_DEST\.)|(?<=DBT_INTERNAL_SOURCE\.))"
_INCLUDED = ("field", "parent_field", "field_names", "exclude_field_names")
_OWN_FIELDS = ("field_replacements", "new_fields", "prepend_fields", "append_fields")
_COMPUTED_PREDICATE = re.compile(r"\.filterpredicate=(?:local|var|each)\.[\w.-]+$")
_DBT_SECTION = re.compile(r"\.(?:models|snapshots|seeds|sources|unittests|semanticmodels)\b")
_SEMANTIC_ELEMENT = re.compile(r"\.(?:metrics|measures|dimensions|entities)$")
_NOT_A_FIELD = re.compile(r"\.(?:dimension|entity|constraints)$")
# Beside `to`, only these concern the referenced table.
_REFERENCED_KEYS = ("field", "to_columns", "to_condition")
_LISTS_OF_TABLES = ("models", "snapshots", "seeds", "tables", "schema_objects")


class _Where(NamedTuple):
    table: str | None
    parent: str = ""  # the path of the field around it, with a last dot
    keys: str = ""
    dataset: tuple[str, ...] = ()  # that of a dbt source, for its tables
    is_computed: bool = False  # an expression gives the table's name, so it may be any table


class Definitions:
    """One file's edits. `table` is the table that the file as a whole is about, if it has one."""

    def __init__(
        self,
        text: str,
        file: str,
        table: str | None,
        resolve: Resolve,
        schemas: Schemas,
        renaming: Renaming,
    ) -> None:
        self._text, self._resolve, self._schemas, self._renaming = text, resolve, schemas, renaming
        self._file = file
        # The settings that may name a renamed field, and that have no proved edit.
        self.unedited: list[Evidence] = []
        # The names of the fixture files that hold rows of a renamed table.
        self.fixtures: set[str] = set()
        self.edits: list[Edit] = []
        # By table: whether it is partitioned, clustered or keyed by the field.
        self.uses: dict[str, str] = {}
        document = read_document(text, file)
        self._table_resources = dict(_list_table_resources(document))
        is_sql = file.lower().endswith((".sql", ".sqlx"))
        for part in _configs(document) if is_sql else [document]:
            self._visit(part, _Where(table))

    def _visit(self, entry: Entry, where: _Where) -> None:
        if entry.tag.startswith("!include"):
            self._include(entry, where)
            return
        outer = where
        if named := _table_named(entry, where):
            named = self._table_resources.get(named[-1], named)
            is_computed = bool(re.search(r"[.$]", named[-1]))
            where = _Where(self._resolve(named), keys=where.keys, is_computed=is_computed)
        elif entry.entry("tables") and (dataset := entry.word("schema", "dataset", "name")):
            where = where._replace(dataset=(dataset.text,))
        if column := entry.word("column_name") if entry.word("data_type") else None:
            self._field(entry, column, where)
            if path := entry.word("field_path"):
                self._field(entry, path, where)
            return
        name = entry.word("name")
        is_listed = where.keys.endswith((".columns", ".fields")) or entry.word("type", "dtype")
        if _DBT_SECTION.match(where.keys) and where.keys.endswith((".rows", ".columntypes")):
            self._rename_keys(entry, where)
            return
        if (fixture := entry.word("fixture")) and where.table in self._renaming.paths:
            self.fixtures.add(fixture.text)
        if name and _SEMANTIC_ELEMENT.search(where.keys):
            if not entry.word("expr") and self._renaming.has(where.table, name.text.lower()):
                self._report(name, "it is also the name of a metric, a dimension or an entity")
        elif name and is_listed and not named and not _NOT_A_FIELD.search(where.keys):
            self._check_implied_names(entry, name, where)
            self._field(entry, name, where)
            where = where._replace(parent=f"{where.parent}{name.text.lower()}.")
        for key, value in entry.members:
            is_referencing = entry.word("to") and key.text not in _REFERENCED_KEYS
            inner = (outer if is_referencing else where)._replace(keys=with_key(where.keys, key))
            if key.text and not name and where.keys.endswith(".columns"):
                # Dataform describes columns in a mapping.
                self._path(key, where)
                inner = where._replace(parent=f"{where.parent}{key.text.lower()}.", keys="")
            if isinstance(value, Entry):
                self._visit(value, inner)
            else:
                self._setting(value, inner)

    def _field(self, entry: Entry, name: Word, where: _Where) -> None:
        self._path(name, where)
        if declared := entry.word("dtype", "data_type", "type"):
            type_ = type_or_unknown(declared.text)
            for path, at in fields_in_type(declared.text, type_, self._renaming.old, declared.at):
                if self._renaming.has(where.table, f"{where.parent}{name.text.lower()}.{path}"):
                    self._rename(at)

    def _path(self, word: Word, where: _Where) -> None:
        for part in re.finditer(r"[^.`]+", word.text):
            path = where.parent + word.text[: part.end()].lower().replace("`", "")
            if self._renaming.has(where.table, path):
                self._rename(word.at + part.start())

    def _rename_keys(self, entry: Entry, where: _Where) -> None:
        """For a mapping from column names to values, or a list of such mappings."""
        for key, value in entry.members:
            self._path(key, where)
            if isinstance(value, Entry):
                parent = f"{where.parent}{key.text.lower()}." if key.text else where.parent
                self._rename_keys(value, where._replace(parent=parent))
            elif key.text:
                self._check_struct_literal(value, f"{where.parent}{key.text.lower()}", where)

    def _check_struct_literal(self, value: Word, path: str, where: _Where) -> None:
        is_struct = self._renaming.has_field_below(where.table or "", path)
        if is_struct and self._renaming.word_pattern.search(value.text):
            self._report(value, "it is in a struct that a fixture gives as SQL")

    def _check_implied_names(self, column: Entry, name: Word, where: _Where) -> None:
        """In dbt, a column's dimension or entity has the column's name unless it has its own."""
        if self._renaming.has(where.table, where.parent + name.text.lower()):
            for key, value in column.members:
                is_named = isinstance(value, Entry) and value.word("name")
                if key.text in ("dimension", "entity") and not is_named:
                    self._report(key, f"its {key.text} would get the new name; give that a `name`")

    def _setting(self, value: Word, where: _Where) -> None:
        renaming, table = self._renaming, where.table
        if table in renaming.paths and _COMPUTED_PREDICATE.search(f"{where.keys}={value.text}"):
            self._report(value, "a variable holds the predicate")
        if not renaming.word_pattern.search(value.text):
            return
        is_expression = _EXPRESSION.search(where.keys)
        if not table or table not in renaming.paths:
            if is_expression and where.is_computed:
                self._report(value, "its table is not known")
        elif is_expression:
            edits = list_expression_edits(value.text, table, self._schemas, renaming)
            if edits is None:
                self._report(value, "no edit of the expression could be proved")
            self.edits += (Edit(value.at + a, value.at + b, text) for a, b, text in edits or ())
        elif any(pattern.search(where.keys) for pattern in _SETTING.values()):
            if renaming.has(table, renaming.old.lower()):
                for at, use in named_in_setting(where.keys, value, renaming.old):
                    self._rename(at)
                    self.uses |= {table: use} if use else {}
        elif _DBT_SECTION.match(where.keys) and not _NOT_A_COLUMN.search(where.keys):
            self._report(value, "Nistor does not edit this setting")

    def _report(self, word: Word, cause: str) -> None:
        line = get_line_number(self._text, word.at)
        self.unedited.append(
            Evidence(f"it may name {self._renaming.old}: {cause}", self._file, line)
        )

    def _include(self, entry: Entry, where: _Where) -> None:
        """It names fields of the schema that it includes, and may give one of them another name."""
        renaming, given = self._renaming, entry.word("table", "file")
        source = self._resolve(given.text.split(".")) if given else None
        parent = entry.word("parent_field")
        count = len(self.edits)
        for key, value in (member for member in entry.members if member[0].text in _INCLUDED):
            inside = f"{parent.text.lower()}." if parent and key.text.endswith("names") else ""
            for _, word in value.members if isinstance(value, Entry) else [(key, value)]:
                if isinstance(word, Word):
                    self._path(word, _Where(source, inside))
        is_edited = len(self.edits) > count
        field, new_name = entry.word("field"), entry.word("new_name")
        name = field.text.rpartition(".")[2] if field else ""
        own = new_name.text if new_name else name
        inner = where._replace(parent=f"{where.parent}{own.lower()}." if own else where.parent)
        for key, value in entry.members:
            if key.text in _OWN_FIELDS and isinstance(value, Entry):
                self._visit(value, inner._replace(keys=".fields"))
        if entry.tag == "!include-fields" and source and where.table:
            self._part_from_source(entry, where, source)
        if entry.tag != "!include-field" or not field:
            return
        if new_name:
            self._path(new_name, where)
            return
        is_ours = renaming.has(where.table, where.parent + name.lower())
        if is_ours != (is_edited and name.lower() == renaming.old.lower()):
            key = next(key for key, value in entry.members if value is field)
            indent = self._text[self._text.rfind("\n", 0, key.at) + 1 : key.at]
            gap = ", " if "{" in indent else "\n" + " " * len(indent)
            text = f"new_name: {renaming.new if is_ours else name}{gap}"
            self.edits.append(Edit(key.at, key.at, text))

    def _part_from_source(self, include: Entry, where: _Where, source: str) -> None:
        """Where only one of the two tables gives the new name to a field that is included."""
        renaming, parent = self._renaming, include.word("parent_field")
        above = f"{parent.text.lower()}." if parent else ""

        def below(table: str | None, prefix: str) -> set[str]:
            paths = renaming.paths.get(table or "", ())
            return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}

        ours, theirs = below(where.table, where.parent), below(source, above)
        for rest in sorted(ours ^ theirs)[:1]:
            schema = self._schemas.table(source)
            levels = includes.names_up_to(schema, above + rest)[above.count(".") :]
            if levels:
                name = renaming.new if rest in ours else levels[-1][-1]
                levels[-1][-1] = levels[-1][-1] if rest in ours else renaming.new
                self.edits += includes.set_apart(self._text, include, levels, name)

    def _rename(self, at: int) -> None:
        self.edits.append(Edit(at, at + len(self._renaming.old), self._renaming.new))


def with_key(keys: str, key: Word) -> str:
    own = key.text.lower().replace("_", "").removeprefix("+")
    return f"{keys}.{own}" if own else keys


def named_in_setting(keys: str, value: Word, column: str) -> Iterator[tuple[int, str]]:
    """Each offset at which a setting names the column, and what it uses the column for."""
    word = rf"{_UNQUALIFIED}{re.escape(column)}(?![\w(])"
    for use in (use for use, pattern in _SETTING.items() if pattern.search(keys)):
        offsets = {found.start() for found in re.finditer(word, value.text, re.IGNORECASE)}
        yield from ((value.at + at, use) for at in offsets_of(value.text, column) if at in offsets)


def _list_table_resources(document: Entry) -> Iterator[tuple[str, list[str]]]:
    """Yield the address by which Terraform refers to each table's id, with that table's name."""
    for label, block in document.members:
        if isinstance(block, Entry) and block.word("table_id"):
            parts = _table_named(block, _Where(None))
            if "." not in parts[-1]:
                yield f"google_bigquery_table.{label.text}.table_id", parts


def _table_named(entry: Entry, where: _Where) -> list[str]:
    """The parts of its name, if the entry is about one table."""
    holder = entry.entry("tableReference") or entry
    if name := holder.word("table_name", "table_id"):
        project = holder.word("table_catalog", "project_id")
        dataset = holder.word("table_schema", "dataset_id")
        # In Terraform, the dataset is often another resource's attribute.
        parts = (part.text for part in (project, dataset) if part and "." not in part.text)
        return [*parts, name.text]
    # In dbt: a foreign key's target, a unit test's input, and the model of a test or of metrics.
    to = entry.word("to", "input", "model") if _DBT_SECTION.match(where.keys) else None
    if to and to.text != "this":
        return re.findall(r"""['"]([^'"]+)['"]""", to.text) or [to.text]
    is_table = where.keys.endswith(tuple(f".{key}".replace("_", "") for key in _LISTS_OF_TABLES))
    if (name := entry.word("identifier", "name")) and (is_table or entry.word("kind")):
        return [*where.dataset, *name.text.split(".")]
    return []


def _configs(entry: Entry) -> Iterator[Entry]:
    for key, value in entry.members:
        if isinstance(value, Entry):
            yield from [value] if key.text == "config" else _configs(value)
