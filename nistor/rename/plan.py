"""Follows a new name through a workspace, and collects the edits of each file."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import PurePosixPath

from nistor import ids
from nistor.check.states import State
from nistor.errors import ConflictError
from nistor.estate import order
from nistor.estate.aliases import Aliases
from nistor.estate.file_status import gaps_of
from nistor.estate.reports import SourceReport
from nistor.estate.schemas import Lookups, PathIndex
from nistor.impact.verdicts import Evidence
from nistor.model import Script, TableSchema
from nistor.rename import bigeye, dbt_project
from nistor.rename.arguments import argument_edits, is_as_meant
from nistor.rename.branches import find_unrendered_field, find_unrendered_table
from nistor.rename.declared import list_config_edits
from nistor.rename.definitions import Definitions
from nistor.rename.origins import Origins
from nistor.rename.patch import Edit, applied
from nistor.rename.proof import Obstacle, Remade
from nistor.rename.renaming import Renaming
from nistor.rename.scripts import Outcome, ScriptEditor
from nistor.rename.unanalysed import (
    find_metadata_query,
    find_mixed_wildcard,
    find_privacy_policy,
    find_procedure_argument,
)
from nistor.sources.common.files import SCHEMA_FILE
from nistor.sources.common.names import node_id
from nistor.sources.common.scripts import KEY_CHECK
from nistor.sources.load import Workspace
from nistor.sources.schemas import SchemaFiles
from nistor.sources.sql_files import SqlFiles
from nistor.sql.mentions import offsets_of
from nistor.workspace.config import FILE_NAME as CONFIG_FILE
from nistor.workspace.files import FileError, read_source_text, walk

# SQL from such a file is an export, or is generated from settings.
_NOT_WRITTEN = (".json", ".jsonl", ".ndjson", ".csv", ".yml", ".yaml")
_KEY = re.compile(r"REFERENCES|PRIMARY\s+KEY", re.IGNORECASE)
# With these, a file concerns columns that it does not name.
_INDIRECT = re.compile(r"!include-fields|\bfixture:|\bfilter_predicate\b")
_DESCRIBING = {
    "catalog": (".json", ".jsonl", ".ndjson", ".csv", ".tsv"),
    "schemas": (".json", ".yaml", ".yml"),
    "terraform": (".tf", ".json"),
    "dbt": (".yaml", ".yml"),
}


class Plan:
    """Raises ConflictError if a table that gets the new name has it already."""

    def __init__(
        self,
        workspace: Workspace,
        reports: Sequence[SourceReport],
        state: State,
        renaming: Renaming,
        kept: Collection[str] = (),
        undoes: bool = False,
        unproved: Mapping[str, Evidence] = frozendict(),
    ) -> None:
        """The definitions of the `kept` tables stay as they are. One that `undoes` a rename which
        is half done expects readers that fail, and does nothing to spare them. The scripts in
        `unproved` get no edits. If the plan `is_stale`, make it again with its own `unproved`."""
        self._undoes = undoes
        self.renaming = renaming
        self.edits: dict[str, set[Edit]] = defaultdict(set)
        self.sql: dict[str, str] = {}  # of the edited scripts
        self.unproved = dict(unproved)
        self.is_stale = False  # it used the edits of a script that it then found unproved
        self.obstacles = dict(unproved)  # by script
        self.unedited_settings: list[Evidence] = []
        self._edited_files: dict[str, set[str]] = defaultdict(set)  # by script
        self.is_possible = True
        self.uses: dict[str, str] = {}  # by table: partitioning, clustering or key
        self.kept = kept
        self._workspace, self._reports, self._state = workspace, reports, state
        self._estate = state.estate
        self._word = renaming.word_pattern
        self._text = cache(self._read)
        self._editor = cache(self._new_editor)
        self._origins = Origins(self._text, workspace.files)
        self._by_script = self._outcomes()
        for script, outcome in self._by_script.items():
            self._take(self._estate.scripts[script], outcome)
        for editable in filter(self._may_edit, self._estate.scripts.values()) if not undoes else ():
            if evidence := self._find_unanalysed_use(editable):
                self._withhold(editable.id, evidence)
        self._edit_definitions()

    def find_shared_edits(self, patched: Iterable[Script]) -> dict[str, Evidence]:
        """Return the scripts whose edits, once written, also change SQL that must stay.

        A loop, a macro or an extended view may use the text of an edit for other tables too.
        """
        found: dict[str, Evidence] = {}
        for script in patched:
            if evidence := self._overreach(script):
                files = {script.file, *script.includes}
                editors = (s for s, edited in self._edited_files.items() if edited & files)
                found |= dict.fromkeys((script.id, *editors), evidence)
        return found

    @cached_property
    def table_pattern(self) -> re.Pattern[str]:
        """Matches the unqualified name of any renamed table, or of its model."""
        names = {*self._by_name, *(table.rpartition(".")[2] for table in self.renaming.paths)}
        patterns = (re.escape(name).replace(r"\*", r"[\w*]*") for name in sorted(names))
        return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")

    def _withhold(self, script: str, evidence: Evidence) -> None:
        self.obstacles.setdefault(script, evidence)
        outcome = self._by_script.get(script)
        if outcome and (outcome.edits or outcome.obstacle) and not self._undoes:
            self.unproved.setdefault(script, evidence)
            self.is_stale |= bool(outcome.edits) or self.renaming.propagate

    def _overreach(self, patched: Script) -> Evidence | None:
        script, new = self._estate.scripts.get(patched.id), self.renaming.new
        if not script or script.sql == patched.sql or not self._may_edit(script):
            return None
        if (script.file or "").lower().endswith(_NOT_WRITTEN):
            return None
        outcome = self._by_script.get(script.id)
        meant = applied(script.sql, outcome.edits if outcome else ())
        if len(offsets_of(patched.sql, new)) <= len(offsets_of(meant, new)):
            return None
        message = f"it uses text that the patch edits for another {self.renaming.old} as well"
        return Evidence(f"{message}; part the two by hand", script.file)

    def _outcomes(self) -> dict[str, Outcome]:
        """Makers go first. A script is read again if a table of its own gets the name later."""
        estate, renaming = self._estate, self.renaming
        outcomes: dict[str, Outcome] = {}
        seen: dict[str, int] = {}
        remade: Remade = {}
        in_order = order.upstream_first({s: each.hints for s, each in estate.summaries.items()})
        while True:
            before = dict(seen)
            for script in in_order:
                if self._reach(script) == seen.get(script, 0):
                    continue
                outcome = outcomes[script] = self._outcome(estate.scripts[script], remade)
                remade |= outcome.remade
                for field in outcome.passed_on:
                    renaming.add(field.table, field.path)
                seen[script] = self._reach(script)
            if seen == before:
                return outcomes

    def _outcome(self, script: Script, remade: Remade) -> Outcome:
        editor = self._editor(script.id)
        unedited = editor.unedited()
        if self._undoes:
            return editor.edited(remade, plainly=True) if self._may_edit(script) else unedited
        for field in unedited.passed_on:
            require_free(self._estate.schema(field.table), field.path, self.renaming.new)
        is_editable = self._may_edit(script) and script.id not in self.unproved
        return editor.edited(remade) if is_editable else unedited

    def _reach(self, script: str) -> int:
        """How many renamed fields its tables have."""
        paths, summary = self.renaming.paths, self._estate.summaries[script]
        tables, sql = self._tables[script], self._estate.scripts[script].sql
        # The estate does not follow a procedure that nothing calls, nor a table's keys.
        if summary.defines or script in self._with_keys:
            tables = tables | {table for table in paths if table.rpartition(".")[2] in sql}
        return sum(len(paths.get(table, ())) for table in tables)

    @cached_property
    def _tables(self) -> dict[str, set[str]]:
        canonical = cache(self._estate.registry.names.canonical)
        return {
            script: {*map(canonical, summary.tables), *(step.target for step in summary.steps)}
            for script, summary in self._estate.summaries.items()
        }

    @cached_property
    def _with_keys(self) -> set[str]:
        old = self.renaming.old.lower()
        texts = ((script.id, script.sql.lower()) for script in self._estate.scripts.values())
        return {
            script
            for script, sql in texts
            if old in sql and ("references" in sql or "primary" in sql) and _KEY.search(sql)
        }

    def _new_editor(self, script: str) -> ScriptEditor:
        estate = self._estate
        return ScriptEditor(estate.scripts[script], estate.lookups(script), self.renaming)

    def _may_edit(self, script: Script) -> bool:
        steps = self._estate.summaries[script.id].steps
        defines = any(step.target in self.kept and step.schema for step in steps)
        return script.id in self._state.own.scripts and bool(script.file) and not defines

    def _take(self, script: Script, outcome: Outcome) -> None:
        file = (script.file or "").lower()
        if not self._may_edit(script):
            return
        if use := self._editor(script.id).layout_use():
            self.uses |= {field.table: use for field in outcome.passed_on}
        if obstacle := outcome.obstacle or self._doubt(script):
            line = obstacle.line and script.file_line(obstacle.line)
            evidence = Evidence.at(script, obstacle.message, line)
            self.obstacles.setdefault(script.id, evidence)
            self.is_possible &= not obstacle.stops_all
            if outcome.obstacle and not obstacle.stops_all:
                self._withhold(script.id, evidence)
        placed, missed, in_files = [], set[Edit](), set[tuple[str, Edit]]()
        for edit in () if file.endswith(_NOT_WRITTEN) else sorted(outcome.edits):
            # An alias is added only after a name that is changed.
            is_left = any(each.end == edit.at for each in missed)
            if _is_from_settings(script, edit):
                placed.append(edit)
            elif not is_left and (found := self._origins.of(script, edit)):
                in_files.add(found)
                placed.append(edit)
            else:
                missed.add(edit)
        lines = sorted(script.file_line(script.sql.count("\n", 0, e.at) + 1) for e in missed)
        if missed and (guessed := self._in_arguments(script, outcome, in_files, lines)):
            in_files, placed = in_files | guessed, outcome.edits
        # A LookML field repeats the SQL of those that it names, which is edited there.
        elif missed and not script.by_field:
            message = f"a template or a macro makes the text that names {self.renaming.old}"
            if script.file == CONFIG_FILE:
                message = f"this declared consumer reads {self.renaming.old}; change it first"
            self._withhold(script.id, Evidence.at(script, message, lines[0]))
        for edited, edit in in_files:
            self.edits[edited].add(edit)
            self._edited_files[script.id].add(edited)
        # dbt makes a test from the YAML, which is edited as a definition.
        done = outcome.edits if file.endswith((".yml", ".yaml")) else placed
        self.sql[script.id] = applied(script.sql, done)

    def _in_arguments(
        self, script: Script, outcome: Outcome, placed: set[tuple[str, Edit]], lines: list[int]
    ) -> set[tuple[str, Edit]]:
        """Edits of the arguments of macros, if the template then renders as it should."""
        file = script.file or ""
        if not isinstance(source := self._workspace.source_of(file), SqlFiles):
            return set()
        guessed = {(file, edit) for edit in argument_edits(self._text(file), lines, self.renaming)}
        text = applied(self._text(file), (edit for f, edit in placed | guessed if f == file))
        writes = any(step.kind != "result" for step in self._estate.summaries[script.id].steps)
        meant = applied(script.sql, outcome.edits)
        return guessed if is_as_meant(source.rendered(file, text), meant, writes) else set()

    def _doubt(self, script: Script) -> Obstacle | None:
        """The check cannot see these where no schema lists the field."""
        found = self._estate.summaries[script.id].diagnostics
        is_vague = any(
            each.code == "unresolved_column" and self._word.search(each.subject or "")
            for each in found
        )
        if is_vague and self._editor(script.id).may_mean_it():
            return Obstacle(f"it cannot be told whose {self.renaming.old} it names")
        if self._word.search(script.sql) and (gaps := gaps_of(self._estate, script)):
            return Obstacle(f"it may name the field where it was not read: {gaps[0].message}")
        return self._editor(script.id).find_external_load()

    def _find_unanalysed_use(self, script: Script) -> Evidence | None:
        if script.id in self._by_script:
            unrendered = find_unrendered_field(script, self.renaming, self._text, self._origins)
        else:
            source = self._text(script.file or "")
            unrendered = find_unrendered_table(script, source, self.table_pattern, self.renaming)
        return (
            unrendered
            or find_mixed_wildcard(self._estate, script, self.renaming)
            or find_metadata_query(self._estate, script, self.table_pattern, self.renaming)
            or find_procedure_argument(self._estate, script, self.table_pattern, self.renaming)
            or find_privacy_policy(script, self.renaming)
        )

    def _edit_definitions(self) -> None:
        paths = {t: p for t, p in self.renaming.paths.items() if t not in self.kept}
        renaming = Renaming(self.renaming.old, self.renaming.new, paths=paths)
        schemas, fixtures = Lookups(self._estate.registry), set[str]()
        for file in self._describing_files():
            text, table = self._text(file), self._table_of.get(file) or self._resolve_stem(file)
            # A Terraform resource may refer to its table by an address.
            is_about_one = table in paths or file.endswith(".tf") or self.table_pattern.search(text)
            if is_about_one and (_INDIRECT.search(text) or self._word.search(text)):
                found = Definitions(text, file, table, self._resolve, schemas, renaming)
                self.edits[file].update(found.edits)
                self.uses |= found.uses
                self.unedited_settings += found.unedited
                fixtures |= found.fixtures
        self.unedited_settings += self._search_fixtures(fixtures)
        text = self._text(CONFIG_FILE)
        self.edits[CONFIG_FILE].update(list_config_edits(text, self._resolve_declared, renaming))
        for file in (f for f in self._workspace.files if f.endswith(dbt_project.FILE_NAME)):
            self._edit_project(file, renaming)
        for file in (file for file in self._workspace.files if file.endswith(bigeye.FILE_NAMES)):
            if not self._workspace.excludes(file) and self._word.search(text := self._text(file)):
                self.edits[file].update(bigeye.monitor_edits(text, file, renaming))

    def _search_fixtures(self, names: Collection[str]) -> Iterator[Evidence]:
        """Several unit tests may share a fixture file, each for another table."""
        for file in walk(self._workspace.root, suffixes=(".csv", ".sql")).files if names else ():
            is_fixture = "fixtures/" in file and PurePosixPath(file).stem in names
            if is_fixture and self._word.search(self._text(file)):
                yield Evidence(f"this fixture of a unit test names {self.renaming.old}", file)

    def _resolve_declared(self, name: str) -> str:
        table = node_id(name, self._workspace.default_project, self._workspace.default_dataset)
        aliases = Aliases(self._workspace.config.project_aliases)
        return self._estate.registry.names.canonical(aliases.name(table))

    def _edit_project(self, file: str, renaming: Renaming) -> None:
        models = [s for s in self._state.own.scripts.values() if s.type == "model" and s.outputs]
        for setting in dbt_project.settings_naming(self._text(file), file, models, renaming.old):
            tables = {model.id: model.outputs[0].table for model in setting.models}
            renamed = {m: t for m, t in tables.items() if renaming.has(t, renaming.old.lower())}
            if renamed and renamed == tables:
                self.edits[file].add(Edit(setting.at, setting.at + len(renaming.old), renaming.new))
                self.uses |= dict.fromkeys(tables.values(), setting.use) if setting.use else {}
                continue
            message = f"this setting is also for models that keep {renaming.old}; part it by hand"
            line = self._text(file).count("\n", 0, setting.at) + 1
            self.obstacles |= dict.fromkeys(renamed, Evidence(message, file, line))

    def _describing_files(self) -> Iterator[str]:
        suffixes = tuple({suffix for each in _DESCRIBING.values() for suffix in each})
        for file in walk(self._workspace.root, suffixes=suffixes).files:
            source = self._workspace.source_of(file)
            if source and file.lower().endswith(_DESCRIBING.get(source.kind, ())):
                yield file
        yield from (file for file in self._table_of if file.endswith((".sql", ".sqlx")))

    @cached_property
    def _table_of(self) -> dict[str, str | None]:
        """The files that are about one table."""
        tables: dict[str, set[str]] = defaultdict(set)
        for asset in (asset for held in self._reports for asset in held.report.assets):
            if file := asset.properties.get(SCHEMA_FILE):
                tables[file].add(asset.id)
        for script in self._state.own.scripts.values():
            made = script.outputs[0].table if script.outputs else None
            if script.file and script.type != "script" and made in self.renaming.paths:
                tables[script.file].add(made or "")
        found: dict[str, str | None] = {f: min(t) for f, t in tables.items() if len(t) == 1}
        for source in self._workspace.sources:
            found |= source.tables if isinstance(source, SchemaFiles) else {}
        return found

    def _resolve_stem(self, file: str) -> str | None:
        """A catalog's bare schema is named after its table."""
        parts = PurePosixPath(file).stem.split(".")
        return self._resolve(parts) if len(parts) > 1 else None

    def _resolve(self, parts: Sequence[str]) -> str | None:
        if table := self._table_of.get(".".join(parts).lstrip("/")):
            return table
        # A date shard stands for its family.
        table = self._estate.registry.names.canonical(".".join(parts))
        if table in self._state.plan.nodes:
            return table
        named = self._by_name.get(parts[-1], [])
        fitting = [table for table in named if f".{table}".endswith(f".{'.'.join(parts)}")]
        if len(parts) == 1:  # a model comes before a source's table of the same name
            fitting = [table for table in named if table in self._state.made()] or named
        elif not fitting and "{" in parts[-2]:
            fitting = named
        return fitting[0] if len(fitting) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The tables by their last part, or the name of their model, where one is renamed."""
        found: dict[str, set[str]] = defaultdict(set)
        for table in filter(ids.split_table, self._state.plan.nodes):
            found[table.rpartition(".")[2]].add(table)
        for script in self._state.own.scripts.values():
            if script.type == "model" and script.file and script.outputs:
                found[PurePosixPath(script.file).stem].add(script.outputs[0].table)
        renamed = self.renaming.paths
        return {name: sorted(each) for name, each in found.items() if not each.isdisjoint(renamed)}

    def _read(self, file: str) -> str:
        try:
            return read_source_text(self._workspace.root, file)
        except FileError:
            return ""  # as for a macro of an installed package


def require_free(schema: TableSchema | None, path: str, new: str) -> None:
    parent, dot, old = path.rpartition(".")
    if schema and old != new.lower() and PathIndex(schema).under(parent + dot + new):
        raise ConflictError(f"{schema.name} has {parent}{dot}{new} already")


def _is_from_settings(script: Script, edit: Edit) -> bool:
    """A model's keys are checked by SQL that stands for its `config`, which is edited."""
    return script.sql.startswith(KEY_CHECK, script.sql.rfind("\n", 0, edit.at) + 1)
