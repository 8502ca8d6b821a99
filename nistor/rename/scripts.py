"""The edits that carry one script through a renaming. It takes the first way that is proved."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from nistor.estate.schemas import PathIndex, bare
from nistor.estate.templated import OwnTables
from nistor.ids import is_within
from nistor.model import Script, TableSchema
from nistor.rename.patch import Edit, applied
from nistor.rename.proof import (
    Obstacle,
    Remade,
    SchemasAfter,
    compare_traces,
    find_new_error,
    remade_by,
)
from nistor.rename.renaming import Renaming
from nistor.rename.structs import rebuilt, select_list
from nistor.rename.trace import Trace, trace_script
from nistor.rename.words import NewWords, Way, Words, implied
from nistor.sql.analysis.bindings import Giver, Stored, offset
from nistor.sql.analyze import analyze
from nistor.sql.mentions import find_mentions
from nistor.sql.names import Defaults, qualify
from nistor.sql.result import UNREADABLE, Analysis, Schemas
from nistor.sql.syntax import nodes
from nistor.sql.syntax.statements import Alter, BareQuery, CreateTable, options_in
from nistor.sql.types import leaves, quote
from nistor.workspace.code_search import get_line_number

_KEYS = re.compile(r"\b(?:KEY|REFERENCES\s+(?P<table>[^\s(]+))\s*\([^()]*\)", re.IGNORECASE)
_LAYOUT = {"PARTITION BY": "partitioning", "CLUSTER BY": "clustering"}


class Outcome(NamedTuple):
    edits: list[Edit]
    passed_on: set[Stored]  # the fields of its tables that get the new name
    remade: Remade
    obstacle: Obstacle | None = None


class ScriptEditor:
    def __init__(self, script: Script, schemas: Schemas, renaming: Renaming) -> None:
        self._script, self._sql, self._renaming = script, script.sql, renaming
        self._schemas = OwnTables(script, schemas)
        self._defaults = Defaults(script.default_project, script.default_dataset)
        self._words = Words(
            find_mentions(script.sql, renaming.old, self._schemas, self._defaults, script.outputs)
        )
        self._tables = {n.name.at: n for n in self._words.nodes if isinstance(n, nodes.Table)}

    def unedited(self) -> Outcome:
        return Outcome([], self._new_words(Way()).passed_on, {})

    def edited(self, remade: Remade, plainly: bool = False) -> Outcome:
        """Return the first proved edits or, if there are none, no edits and an obstacle.

        `plainly` changes names and nothing else, whatever comes of it.
        """
        before, obstacles = self._analysed(self._sql, self._schemas), []
        for way in [Way()] if plainly else dict.fromkeys(self._ways()):
            outcome = self._attempt(way, before, remade)
            if plainly or not outcome.obstacle:
                return outcome
            obstacles.append(outcome.obstacle)
        return self.unedited()._replace(obstacle=obstacles[0])

    def find_external_load(self) -> Obstacle | None:
        """Return an obstacle if files fill a renamed table, since they keep the old name."""
        for node in self._words.nodes:
            if isinstance(node, CreateTable) and node.external:
                table = qualify(node.name.parts, self._defaults)
                format_ = options_in(node.clauses).get("format")
                is_positional = isinstance(format_, nodes.Literal) and format_.text.upper() == "CSV"
                if table in self._renaming.paths and not (is_positional and node.columns):
                    message = f"it fills {table} from files whose field is {self._renaming.old}"
                    return Obstacle(message, get_line_number(self._sql, node.at))
        return None

    def is_fully_resolved(self) -> bool:
        """Return whether every statement was read, and every name resolved to one column."""
        diagnostics = self._analysed(self._sql, self._schemas).diagnostics
        return not any(each.code in (*UNREADABLE, "unresolved_column") for each in diagnostics)

    def layout_use(self) -> str | None:
        """`partitioning` or `clustering`, if a table of the script is laid out by the field."""
        renamed = self._new_words(Way()).referring
        clauses = (node for node in self._words.nodes if isinstance(node, nodes.Clause))
        using = (each for each in clauses if any(each.at <= at < each.end for at in renamed))
        return next((_LAYOUT[each.keyword] for each in using if each.keyword in _LAYOUT), None)

    def may_mean_it(self) -> bool:
        """Whether a name that the engine could not resolve may be that of a renamed field."""
        new, analysis = self._new_words(Way()), self._analysed(self._sql, self._schemas)
        if any(map(new.is_new, self._words.bindings.perhaps_meant)):
            return True
        # Where a schema lists the field, the engine finds it wherever it is in scope. But what a
        # function or an unknown table gives may hold anything.
        is_opaque = any(
            each.code == "unknown_function" and (each.subject or "").upper() != "EXTERNAL_QUERY"
            for each in analysis.diagnostics
        )
        changed = (write.name for write in analysis.writes if write.mode in ("modify", "alter"))
        return any(
            is_opaque or not PathIndex(self._schemas.table(table)).under(path)
            for table in (*analysis.reads, *changed)
            for path in self._renaming.paths.get(table, ())
        )

    def _new_words(self, way: Way) -> NewWords:
        return NewWords(self._words, self._renaming, way)

    def _ways(self) -> Iterator[Way]:
        new, meanings = self._new_words(Way()), self._words.bindings.meanings
        # As in USING, where the other side keeps its name.
        split = [each for each in meanings.values() if len(set(map(new.is_new, each))) > 1]
        wrapped = self._reads(giver for givers in split for giver in givers if new.is_new(giver))
        for propagates in (self._renaming.propagate, False):
            yield from (Way(propagates, wrapped, around) for around in (False, True))
        yield Way(wrapped=frozenset(filter(self._schema_to_wrap, self._tables)))

    def _reads(self, givers: Iterable[Giver]) -> frozenset[int]:
        """The offsets of the tables whose names these pass on."""
        found = list(givers)
        for giver in found:
            if isinstance(giver, int):
                found += self._words.bindings.meanings.get(giver, set()).difference(found)
        reads = {giver.read_at for giver in found if isinstance(giver, Stored)}
        return frozenset(at for at in self._tables if at in reads and self._schema_to_wrap(at))

    def _attempt(self, way: Way, before: Analysis, remade: Remade) -> Outcome:
        new = self._new_words(way)
        renaming = self._renaming.extended((field.table, field.path) for field in new.passed_on)
        edits = [*self._word_edits(new), *self._key_edits(renaming)]
        edits += (edit for at in way.wrapped for edit in self._wrapping(at, before))
        proved = list(edits)
        for field in sorted({*new.from_stars(), *self._without_words(before, new)}):
            if "." not in field.path:
                around = list(self._star_edits(field, before, way.around))
                edits, proved = edits + around, proved + around
            elif around := list(self._struct_edits(field, before, is_exact=True)):
                edits += around
                proved += self._struct_edits(field, before, is_exact=False)
            else:
                why = f"it takes {field.path} whole from another table; rename the field there"
                return Outcome(edits, new.passed_on, {}, Obstacle(why, stops_all=True))
        schemas = SchemasAfter(self._schemas, renaming, remade)
        sql, outputs = applied(self._sql, proved), self._script.outputs
        after = self._analysed(sql, schemas)
        obstacle = find_new_error(before, after)
        if not obstacle:
            trace = trace_script(sql, schemas, self._defaults, outputs, renaming, proved)
            obstacle = compare_traces(self._sql, before, self._original_trace, trace)
        return Outcome(edits, new.passed_on, remade_by(before, after), obstacle)

    @cached_property
    def _original_trace(self) -> Trace:
        identity, outputs = Renaming(self._renaming.old, self._renaming.new), self._script.outputs
        return trace_script(self._sql, self._schemas, self._defaults, outputs, identity)

    def _word_edits(self, new: NewWords) -> Iterator[Edit]:
        sql, renaming = self._sql, self._renaming
        for at in sorted(new.referring | new.giving):
            end = at + len(renaming.old)
            node, copy = self._words.unaliased.get(at), self._words.copies.get(at)
            is_alias = copy is not None and offset(copy.name) == at
            if copy and (implied(copy) if is_alias else copy.name) == renaming.new:
                # `new AS new` says no more than `new`.
                yield Edit(max(copy.value.end, sql.rfind(")", copy.at, copy.end) + 1), copy.end, "")
                if is_alias:
                    continue
            if node is None or at in new.referring:
                is_quoted = sql.count("`", sql.rfind("\n", 0, at) + 1, at) % 2
                yield Edit(at, end, renaming.new if is_quoted else quote(renaming.new))
            if node is not None and (at in new.referring) != (at in new.giving):
                last = node.name.end if isinstance(node, nodes.Table) else node.end
                alias = renaming.new if at in new.giving else sql[at:end]
                yield Edit(last, last, f" AS {quote(alias)}")

    def _key_edits(self, renaming: Renaming) -> Iterator[Edit]:
        """The engine does not resolve the columns of primary and foreign keys."""
        for node in (node for node in self._words.nodes if isinstance(node, CreateTable | Alter)):
            end = node.query.at if isinstance(node, CreateTable) and node.query else node.end
            for key in _KEYS.finditer(self._sql, node.at, end):
                name = key["table"].replace("`", "").split(".") if key["table"] else node.name.parts
                if renaming.has(qualify(name, self._defaults), renaming.old.lower()):
                    first = self._sql.index("(", key.start())
                    for at in (at for at in self._words.offsets if first < at < key.end()):
                        yield Edit(at, at + len(renaming.old), renaming.new)

    def _schema_to_wrap(self, at: int) -> TableSchema | None:
        """Only a whole column can be given back its name."""
        name = qualify(self._tables[at].name.parts, self._defaults)
        schema = self._schemas.table(name) or TableSchema(name, (), open=True)
        return schema if self._renaming.has(schema.name, self._renaming.old.lower()) else None

    def _wrapping(self, at: int, before: Analysis) -> Iterator[Edit]:
        table, schema = self._tables[at], self._schema_to_wrap(at)
        old, new = self._renaming.old, quote(self._renaming.new)
        items = f"* EXCEPT ({new}), {new} AS {quote(old)}"
        if schema and schema.name in before.starred and not schema.open:
            # A star shows the order of the columns.
            names = (quote(column.name) for column in schema.columns)
            items = ", ".join(
                f"{new} AS {name}" if name.lower() == quote(old).lower() else name for name in names
            )
        alias = "" if table.alias else f" AS {quote(table.name.parts[-1])}"
        yield Edit(at, at, f"(SELECT {items} FROM ")
        yield Edit(table.name.end, table.name.end, f"){alias}")

    def _star_edits(self, field: Stored, before: Analysis, around: bool) -> Iterator[Edit]:
        """For the definition of a table whose column has its name from a star."""
        old, new = quote(self._renaming.old), quote(self._renaming.new)
        names = self._names_to_list(field, before)
        for query in self._queries_of(field.table):
            items = query.body.items if isinstance(query.body, nodes.Select) else []
            stars = [item for item in items if isinstance(item, nodes.Star)]
            if around or names or len(stars) != 1 or stars[0].replaced:
                listed = select_list(self._renaming, names)
                yield Edit(query.at, query.at, f"SELECT {listed} FROM (")
                yield Edit(query.end, query.end, ")")
                continue
            (star,) = stars
            base = f"{self._sql[star.base.at : star.base.end]}." if star.base else ""
            item = f", {base}{old} AS {new}"
            if star.excepted:
                yield Edit(star.excepted[-1].end, star.excepted[-1].end, f", {old}")
            yield Edit(star.end, star.end, item if star.excepted else f" EXCEPT ({old}){item}")

    def _without_words(self, before: Analysis, new: NewWords) -> Iterator[Stored]:
        """The fields that PIVOT or a function gives their name."""
        for write in (write for write in before.writes if any(self._queries_of(write.name))):
            for path in self._renaming.paths.get(write.name, ()):
                is_made = any(is_within(bare(column.path), path) for column in write.columns)
                if is_made and Stored(write.name, path) not in new.passed_on:
                    yield Stored(write.name, path)

    def _struct_edits(self, field: Stored, before: Analysis, is_exact: bool) -> Iterator[Edit]:
        """For the definition of a table that takes the struct around the field whole."""
        for leaf in PathIndex(self._made(field.table, before)).under(field.path)[:1]:
            parents = leaf.split(".")[: field.path.count(".")]
            item = rebuilt(parents, self._names_to_list(field, before), self._renaming, is_exact)
            for query in self._queries_of(field.table):
                yield Edit(query.at, query.at, f"SELECT * REPLACE ({item}) FROM (")
                yield Edit(query.end, query.end, ")")

    def _names_to_list(self, field: Stored, before: Analysis) -> list[str]:
        """Those beside the field, if it must keep its place: a table that reads itself may line
        its old rows up with its new ones."""
        schema, depth = self._made(field.table, before), field.path.count(".")
        reads_itself = any(w.name == field.table and w.name in w.reads for w in before.writes)
        if not schema or schema.open or not (reads_itself or self._renaming.keeps_order):
            return []
        paths = (leaf.replace("[]", "").split(".") for leaf, _ in leaves(schema.columns))
        above = field.path.split(".")[:depth]
        beside = (parts[depth] for parts in paths if [p.lower() for p in parts[:depth]] == above)
        return list(dict.fromkeys(beside))

    def _made(self, table: str, before: Analysis) -> TableSchema | None:
        made = (write.schema for write in before.writes if write.name == table)
        return next(made, None) or self._schemas.table(table)

    def _queries_of(self, table: str) -> Iterator[nodes.Query]:
        is_output = any(output.table == table for output in self._script.outputs)
        for node in self._words.nodes:
            if isinstance(node, BareQuery) and is_output:
                yield node.query
            elif isinstance(node, CreateTable) and node.query:
                is_made = qualify(node.name.parts, self._defaults) == table
                yield from [node.query] if is_made else ()

    def _analysed(self, sql: str, schemas: Schemas) -> Analysis:
        return analyze(
            sql,
            schemas,
            default_project=self._defaults.project,
            default_dataset=self._defaults.dataset,
            outputs=self._script.outputs,
            run_procedures=True,
        )
