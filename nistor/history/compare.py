"""Names the changes between two generations."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from nistor import ids
from nistor.estate.edits import edit_of_fields, is_same_script
from nistor.estate.facts import Derives, Described, Facts, HasColumn
from nistor.estate.graph import StoredLookups
from nistor.estate.templated import OwnTables
from nistor.history import versions
from nistor.history.changes import Change, Kind
from nistor.history.sql_diff import SqlDiff
from nistor.history.versions import Version
from nistor.sql.fingerprints import Fingerprint, fingerprints
from nistor.sql.result import RESULT
from nistor.sql.types import UNKNOWN, leaves
from nistor.store.database import Generation

# A step that replaces none of these, such as one of owners or staleness, has no change to name.
TELLING_PARTS = frozenset(
    {"card", "placeholder", "script", "routines", "has_column", "feeds", "derives"}
)


class Found(NamedTuple):
    change: Change
    # The assets whose files can have caused it. With none, it only follows from a change upstream.
    causes: Sequence[Facts]


def between(old: Generation, new: Generation, changed: Collection[str]) -> Iterator[Found]:
    """`changed` are the assets that differ. An edited job shows in the table that it writes."""
    jobs = [asset for asset in changed if not ids.is_table(asset)]
    written = {
        (job, table)
        for graph in (old, new)
        for job, table, *_ in graph.value("read/readers", ids=jobs)
        if ids.is_table(table)
    }
    writers = {job for job, _ in written}
    for chunk in versions.chunks(sorted({*changed, *(table for _, table in written)})):
        before, after = _State(old, chunk), _State(new, chunk)
        for node in chunk:
            was, now = before.versions.get(node), after.versions.get(node)
            if not (was and now) or was.facts.placeholder != now.facts.placeholder:
                yield _came_or_went(was, now, before, after)
            elif node not in writers or not now.facts.script:
                yield from _Comparison(before, after, was, now).changes()


class _State:
    """Some assets of one generation, with the jobs that write them."""

    def __init__(self, graph: Generation, asset_ids: Iterable[str]) -> None:
        self._graph = graph
        self._described: dict[str, Described | None] = {}
        self.versions = versions.published(graph, asset_ids)
        feeders = {edge.source for each in self.versions.values() for edge in each.edges.feeds}
        jobs = [job for job in feeders - self.versions.keys() if not ids.is_table(job)]
        self.versions |= versions.published(graph, jobs)
        # The tables of one script are often neighbours.
        self.fingerprints = lru_cache(maxsize=8)(self._fingerprints)

    def describe(self, ids: Collection[str]) -> dict[str, Described]:
        if missing := [asset for asset in ids if asset not in self._described]:
            found = {
                row["id"]: Described.of_row(row)
                for row in self._graph.rows("read/assets", ids=missing)
            }
            self._described |= dict.fromkeys(missing) | found
        return {asset: known for asset in ids if (known := self._described[asset])}

    def writers(self, node: Version) -> dict[str, Version]:
        """The nodes whose SQL fills it. That of a view or a report is its own."""
        sources = (edge.source for edge in node.edges.feeds if ids.is_table(node.id))
        jobs = [self.versions[source] for source in sources if not ids.is_table(source)]
        return {each.id: each for each in (node, *jobs) if each.facts.script}

    def _fingerprints(self, writer: str) -> dict[str, Fingerprint]:
        facts = self.versions[writer].facts
        script = facts.script
        assert script
        schemas = OwnTables(script, StoredLookups(self.describe, facts))
        defaults = script.default_project, script.default_dataset
        return fingerprints(script.sql, schemas, *defaults, script.outputs)


def _came_or_went(was: Version | None, now: Version | None, before: _State, after: _State) -> Found:
    """A table that is gone stays as a placeholder for as long as some SQL reads it."""
    came = bool(now and not (was and now.facts.placeholder))
    node, state = (now, after) if came else (was, before)
    assert node
    causes = [writer.facts for writer in state.writers(node).values()] or [node.facts]
    # A placeholder comes and goes with its readers, while the real table stays as it is.
    what = "placeholder" if node.facts.placeholder else node.type
    change = Change(
        node_id=node.id,
        kind="added" if came else "removed",
        before=None if came else what,
        after=what if came else None,
        file=causes[0].script.file if causes[0].script else None,
        # What a job's SQL does to rows is told of its table, so that a renamed file is harmless.
        affects_rows=what != "placeholder" and (ids.is_table(node.id) or not node.facts.script),
    )
    return Found(change, causes)


class _Edit(NamedTuple):
    """A writer's SQL, which differs by more than layout."""

    old: Version
    new: Version
    diff: SqlDiff
    rows: bool
    columns: Collection[str]  # in lower case


class _Comparison:
    """One node that both generations have."""

    def __init__(self, before: _State, after: _State, was: Version, now: Version) -> None:
        self._before, self._after, self._was, self._now = before, after, was, now
        self._old_writers, self._new_writers = before.writers(was), after.writers(now)
        self._old_columns, self._new_columns = (
            {column.path.lower(): column for column in each.edges.has_column} for each in (was, now)
        )
        self._old_sources, self._new_sources = _sources(was), _sources(now)
        self._pairs = self._paired_writers()
        self._edits = [edit for pair in self._pairs if (edit := self._edit(*pair))]

    def changes(self) -> Iterator[Found]:
        if self._was.type != self._now.type:
            yield self._found("type_changed", None, self._was.type, self._now.type, rows=True)
        columns = [*self._shape_changes(), *self._value_changes()]
        yield from columns
        for edit in (edit for edit in self._edits if edit.rows):
            before, after, line = edit.diff.excerpt(
                {found.change.line for found in columns} - {None}
            )
            yield self._found("rows_changed", None, before, after, edit, line, rows=True)
        yield from self._input_changes()

    def _paired_writers(self) -> list[tuple[Version, Version]]:
        """If one writer went and one came, the file was renamed or the view became a table."""
        old, new = self._old_writers, self._new_writers
        pairs = [(old[writer], new[writer]) for writer in sorted(old.keys() & new.keys())]
        gone, come = old.keys() - new.keys(), new.keys() - old.keys()
        if len(gone) == len(come) == 1:
            pairs.append((old[gone.pop()], new[come.pop()]))
        return pairs

    def _edit(self, old: Version, new: Version) -> _Edit | None:
        was, now = old.facts.script, new.facts.script
        assert was and now
        if now.by_field:
            edit = edit_of_fields(was, now)
            columns = {name.lower() for name in edit.columns}
            return (
                _Edit(old, new, SqlDiff(old.facts, new.facts), edit.rows, columns)
                if edit.is_own
                else None
            )
        if is_same_script(was, now) and old.facts.routines == new.facts.routines:
            return None
        name = self._now.id if ids.is_table(self._now.id) else RESULT
        earlier = self._before.fingerprints(old.id).get(name)
        later = self._after.fingerprints(new.id).get(name)
        diff = SqlDiff(old.facts, new.facts)
        if not (earlier and later):  # it was not read as far as its output, so it may do anything
            return _Edit(old, new, diff, True, ())
        replaced, replaces = self._was.facts.maker == was.id, self._now.facts.maker == now.id
        rows = earlier.rows != later.rows or replaced != replaces
        return _Edit(old, new, diff, rows, earlier.revalued_in(later))

    def _shape_changes(self) -> Iterator[Found]:
        old, new = self._old_columns, self._new_columns
        for column in _stated(self._was, old.keys() - new.keys()):
            yield self._found("column_dropped", column, column.type, None)
        for column in _stated(self._now, new.keys() - old.keys()):
            yield self._found("column_added", column, None, column.type)
        for key in sorted(old.keys() & new.keys()):
            types = old[key].type, new[key].type
            if types[0] != types[1] and UNKNOWN not in types:
                yield self._found("column_retyped", new[key], *types)

    def _value_changes(self) -> Iterator[Found]:
        has_sql = bool(self._old_writers or self._new_writers)
        for key in sorted(self._old_columns.keys() & self._new_columns.keys()):
            old, new = self._old_columns[key], self._new_columns[key]
            was, now = self._old_sources[old.column], self._new_sources[new.column]
            edits = [edit for edit in self._edits if key in edit.columns]
            for edit in edits:
                texts = _expression(old, was, edit.old.id), _expression(new, now, edit.new.id)
                line = None
                if texts[0] == texts[1] and (stated := _as_stated(edit, key)):
                    texts = stated
                elif texts[0] == texts[1]:  # the edit is further in, as in a CTE or a routine
                    *excerpt, line = edit.diff.excerpt(naming=new.path)
                    texts = excerpt[0], excerpt[1]
                yield self._found("expression_changed", new, *texts, edit, line)
            inputs = [_listed(edge.source for edge in edges) for edges in (was, now)]
            texts = _expression(old, was), _expression(new, now)
            if not has_sql and texts[0] != texts[1]:
                yield self._found("expression_changed", new, *texts)
            elif not edits and inputs[0] != inputs[1]:
                yield self._found("inputs_changed", new, inputs[0], inputs[1])

    def _input_changes(self) -> Iterator[Found]:
        edits = {edit.new.id: edit for edit in self._edits}
        for old, new in self._pairs:
            if (inputs := (_inputs(old), _inputs(new)))[0] != inputs[1]:
                edit = edits.get(new.id)
                line = edit.diff.excerpt().line if edit else None
                rows = not edit or edit.rows
                yield self._found("inputs_changed", None, *inputs, edit, line, rows=rows)
        paired = [{pair[side].id for pair in self._pairs} for side in (0, 1)]
        inputs = _inputs(self._was), _inputs(self._now)
        if inputs[0] != inputs[1] and self._now.id not in paired[0] | paired[1]:
            rows = _inputs(self._was, paired[0]) != _inputs(self._now, paired[1])
            found = self._found("inputs_changed", None, *inputs, rows=rows)
            old_jobs, new_jobs = self._old_writers, self._new_writers
            moved = [(old_jobs | new_jobs)[job].facts for job in sorted(old_jobs.keys() ^ new_jobs)]
            yield found._replace(causes=moved or found.causes)

    def _found(
        self,
        kind: Kind,
        column: HasColumn | None,
        before: str | None,
        after: str | None,
        edit: _Edit | None = None,
        line: int | None = None,
        *,
        rows: bool = False,
    ) -> Found:
        change = Change(
            node_id=self._now.id,
            kind=kind,
            column_name=column and column.path,
            before=before,
            after=after,
            affects_rows=rows,
        )
        edit, writer = (edit, edit.new) if edit else self._likely_cause(kind)
        if not (writer and writer.facts.script):
            return Found(change, [self._now.facts])
        edges = self._new_sources[column.column] if column else []
        line = line or next((edge.line for edge in edges if edge.via == writer.id), None)
        if edit and not line:
            line = edit.diff.excerpt().line
        file, line = writer.facts.script.origin(line)
        change = structs.replace(
            change,
            via=None if writer.id == self._now.id else writer.id,
            file=file,
            line=line,
            diff=edit.diff.unified() if edit else None,
        )
        return Found(change, [edit.old.facts, edit.new.facts] if edit else [])

    def _likely_cause(self, kind: Kind) -> tuple[_Edit | None, Version | None]:
        """For a change that shows only in the graph: the SQL that makes the node, and its edit."""
        facts, writers = self._now.facts, list(self._new_writers.values())
        makers = [w for w in writers if w.facts.script and w.facts.script.id == facts.maker]
        if kind.startswith("column_") and not (makers or facts.script):
            return None, None  # a source declares its schema
        edit = next((each for each in self._edits if each.new in (makers or writers)), None)
        return edit, edit.new if edit else next(iter(makers or writers), None)


def _sources(node: Version) -> dict[str, list[Derives]]:
    found = defaultdict(list)
    for edge in node.edges.derives:
        found[edge.target].append(edge)
    return found


def _stated(node: Version, keys: Collection[str]) -> list[HasColumn]:
    """Without the columns that are known only since a reader names them: they were there anyway."""
    schema = node.facts.schema
    listed = {path.lower() for path, _ in leaves(schema.columns)} if schema and keys else set()
    return [
        column
        for column in sorted(node.edges.has_column, key=lambda column: column.position)
        if column.path.lower() in keys
        and (
            column.path.lower() in listed if schema else column.status not in ("origin", "untraced")
        )
    ]


def _expression(column: HasColumn, edges: list[Derives], via: str | None = None) -> str | None:
    texts = {edge.expression for edge in edges if edge.expression and via in (None, edge.via)}
    return " | ".join(sorted(texts)) or column.expression


def _as_stated(edit: _Edit, name: str) -> tuple[str, str] | None:
    """A field with no SQL to compare, such as a tile's, before and after the edit."""

    def text(node: Version) -> str | None:
        fields = node.facts.script.fields if node.facts.script else ()
        field = next((f for f in fields if f.name.lower() == name and not f.span), None)
        if field is None:
            return None
        uses = (f"{use.clause} {use.field}" for use in field.uses)
        faults = (flaw.message for flaw in field.flaws)
        return "; ".join(filter(None, (field.filters, *uses, *faults)))

    before, after = text(edit.old), text(edit.new)
    return (before, after) if before is not None and after is not None else None


def _inputs(node: Version, without: Collection[str] = ()) -> str | None:
    return _listed(edge.source for edge in node.edges.feeds if edge.source not in without)


def _listed(names: Iterable[str]) -> str | None:
    return ", ".join(sorted(set(names))) or None
