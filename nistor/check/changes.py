"""Finds what differs between two planned states."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from nistor import ids
from nistor.check import existing_tables
from nistor.check.routines import narrowed_by_procedures
from nistor.check.states import State
from nistor.estate.edits import Edits
from nistor.estate.estate import Estate
from nistor.estate.plan import Plan
from nistor.estate.steps import Step
from nistor.estate.summary import Detail
from nistor.impact.judge import Change
from nistor.impact.outcome import Outcome, compare
from nistor.impact.schema_diff import SchemaDiff
from nistor.impact.verdicts import Evidence
from nistor.model import Script


class ChangedAsset(Struct, frozen=True):
    id: str
    change: Literal["added", "removed", "edited"]
    removed_columns: list[str] = []
    added_columns: list[str] = []
    retyped_columns: list[str] = []


class _Version(NamedTuple):
    """One step of a script, as one of the states has it."""

    script: Script
    detail: Detail
    place: int

    @property
    def step(self) -> Step:
        return self.detail.steps[self.place]


def find_change(before: State, after: State) -> Change:
    change = Change(altered=_altered_tables(before.plan, after.plan))
    change.origins = {
        table
        for table in change.altered
        if not (after.estate.maker(table) or after.plan.nodes[table].shards)
    }
    for table, diff in narrowed_by_procedures(before.estate, after.estate):
        change.altered.setdefault(table, diff)
        change.unlisted.add(table)
        change.edited.add(table)
    comparer = _Comparer(before.estate, after.estate, change)
    for script in after.estate.scripts.values():
        comparer.compare(script)
    change.altered |= _removed_with_their_fields(before, after)
    return change


def _removed_with_their_fields(before: State, after: State) -> dict[str, SchemaDiff]:
    """A BI tool's nodes that are gone, and that something outside the workspace still uses."""
    return {
        script.id: SchemaDiff(removed=frozenset(field.name for field in script.fields))
        for script in before.own.scripts.values()
        if script.by_field and script.id not in after.estate.scripts
        if script.id in after.plan.nodes
    }


def changed_assets(before: State, change: Change, removed: set[str]) -> list[ChangedAsset]:
    listed = [ChangedAsset(table, "removed") for table in removed]
    for table in filter(ids.is_table, (change.origins | change.edited) - removed):
        shape = change.altered.get(table, SchemaDiff())
        columns = (sorted(paths) for paths in (shape.removed, shape.added, shape.retyped))
        kind: Literal["edited", "added"] = "edited" if table in before.plan.nodes else "added"
        listed.append(ChangedAsset(table, kind, *columns))
    return sorted(listed, key=lambda asset: asset.id)


class _Comparer:
    def __init__(self, old: Estate, new: Estate, change: Change) -> None:
        self._old, self._new, self._change = old, new, change
        self._edits = Edits(old, new)
        # A script that was moved or renamed is known by its text, its name or what it writes.
        vanished = [script for script in old.scripts.values() if script.id not in new.scripts]
        self._by_text = {script.sql: script.id for script in vanished}
        self._by_name = {_file_name(script): script.id for script in vanished}
        self._by_target = {
            step.target: script
            for script, summary in old.summaries.items()
            if script not in new.scripts or new.scripts[script].sql != old.scripts[script].sql
            for step in summary.steps
        }

    def compare(self, script: Script) -> None:
        was, now = self._old.summaries.get(script.id), self._new.summaries[script.id]
        if was and (was.text, was.detail, was.routines) == (now.text, now.detail, now.routines):
            return
        detail = self._new.detail(script.id)
        for place in range(len(detail.steps)):
            version = _Version(script, detail, place)
            self._change.outcomes.append(self._outcome(self._earlier(version), version))

    def _earlier(self, new: _Version) -> _Version | None:
        script, step = new.script, new.step
        candidates = (
            script.id,
            self._by_text.get(script.sql),
            self._by_target.get(step.target),
            self._by_name.get(_file_name(script)),
        )
        for old in (c for c in candidates if c is not None and c in self._old.summaries):
            for place, outline in enumerate(self._old.summaries[old].steps):
                if outline.target == step.target or outline.kind == step.kind == "result":
                    return _Version(self._old.scripts[old], self._old.detail(old), place)
        return None

    def _outcome(self, old: _Version | None, new: _Version) -> Outcome:
        script, step = new.script, new.step
        old_step = old.step if old else None
        outcome = compare(script, old_step, step, self._altered_for(script, step))
        outcome.faults = [f for f in outcome.faults if not self._is_applied(f, old_step, step)]
        known = {problem.code for problem in old.script.problems} if old else set()
        for problem in (problem for problem in script.problems if problem.code not in known):
            # Legacy SQL or a Python model may well run.
            found = outcome.doubts if problem.code == "unsupported" else outcome.faults
            found.append(Evidence(problem.message, problem.file, problem.line))
        outcome.faults += existing_tables.clashes(self._old, self._new, script, step)
        self._note_shape(old_step, step)
        if old is None:
            self._change.edited |= {step.node, step.target}
        else:
            self._note_edit(outcome, old, new)
        return outcome

    def _altered_for(self, script: Script, step: Step) -> Mapping[str, SchemaDiff]:
        """A script that makes a table reads the declared schema, and not the one that it makes."""
        own = {
            table: SchemaDiff.between(
                self._old.schema(table, script.id), self._new.schema(table, script.id)
            )
            for table in step.reads
            if self._new.maker(table) == script.id
        }
        return ChainMap({t: diff for t, diff in own.items() if diff.paths}, self._change.altered)

    def _is_applied(self, fault: Evidence, before: Step | None, step: Step) -> bool:
        """Whether an ALTER fails only because the catalog already shows what it does."""
        if fault.clause != "alter" or step.mode != "alter":
            return False
        if before and (before.schema, before.excluded) == (step.schema, step.excluded):
            return True
        diff = self._change.altered.get(step.target, SchemaDiff())
        return any(ids.is_within(path, fault.subject or "") for path in diff.paths)

    def _note_shape(self, before: Step | None, step: Step) -> None:
        """Notes the changes of shape that the tables' schemas do not show."""
        altered = self._change.altered
        if step.kind == "result":
            if (diff := SchemaDiff.between(before.schema if before else None, step.schema)).paths:
                altered[step.target] = diff
            return
        # A column that this change, or the script itself, brings in was never the table's.
        brought = {(t, p.lower()) for t in step.reads for p in altered.get(t, SchemaDiff()).added}
        named = {
            use.path.lower()
            for use in step.references
            if not any(t == use.table and ids.is_within(path, use.path) for t, path in brought)
        }
        lost = named.intersection(step.excluded).difference(before.excluded if before else ())
        schema = self._new.schema(step.target)
        if lost and (schema is None or schema.open):
            diff = altered.get(step.target, SchemaDiff())
            altered[step.target] = structs.replace(diff, removed=diff.removed | lost, open=True)
            self._change.unlisted.add(step.target)

    def _note_edit(self, outcome: Outcome, old: _Version, new: _Version) -> None:
        step, edit = new.step, self._edits.of(old.script, old.step, new.script, new.step)
        outcome.rows |= edit.rows
        outcome.revalued |= edit.columns
        if edit.is_own:
            self._change.edited |= {step.node, step.target}
            if step.mode == "replace" and step.kind != "result":
                self._note_replacement(old.step, step)
            if outcome.rows or outcome.revalued:
                self._change.recomputed |= {step.node, step.target}

    def _note_replacement(self, before: Step, step: Step) -> None:
        if step.schema is None:
            self._doubt_readers(step.target)
        elif before.schema and before.schema.open and not step.schema.open:
            self._change.narrowed.add(step.target)
        if step.kind == "table" and step.target in self._change.altered:
            self._change.makers[step.target] = step.node

    def _doubt_readers(self, table: str) -> None:
        message = f"it reads {table}, whose SQL is edited and could not be read"
        for script, step in self._new.outlines():
            if table in step.reads and step.target != table:
                evidence = Evidence.at_table(script, message, table)
                self._change.findings.append(("unknown", step.node, evidence))


def _file_name(script: Script) -> str:
    return (script.file or script.id).rpartition("/")[2]


def _altered_tables(before: Plan, after: Plan) -> dict[str, SchemaDiff]:
    altered = {}
    for table in after.nodes.keys() & before.nodes.keys():
        was, now = (plan.estate.registry.table(table) for plan in (before, after))
        if was and now and was.digest != now.digest:
            altered[table] = SchemaDiff.between(was.unpack(), now.unpack())
    # Each round can clear the columns of one more `SELECT *` in a chain.
    while kept := {
        table: paths
        for table, diff in altered.items()
        if diff.open and (paths := _behind_star(before, after, table, altered))
    }:
        for table, paths in kept.items():
            removed = altered[table].removed - paths
            altered[table] = structs.replace(altered[table], removed=removed)
    return altered


def _behind_star(before: Plan, after: Plan, table: str, altered: dict[str, SchemaDiff]) -> set[str]:
    """The columns that seem gone, and that a `*` on a table of unknown schema still brings."""
    old, new = _making_step(before, table), _making_step(after, table)
    if old is None or new is None:
        return set()
    return {
        column.path
        for column in old.columns
        if column.copy
        and column.path in altered[table].removed
        and column.path.lower() not in new.excluded
        for source in column.inputs
        if source.table in new.starred
        and source.path.lower() == column.path.lower()
        and source.path not in altered.get(source.table, SchemaDiff()).removed
    }


def _making_step(plan: Plan, table: str) -> Step | None:
    maker = plan.estate.maker(table)
    steps = plan.estate.detail(maker).steps if maker else ()
    return next((step for step in steps if step.target == table), None)
