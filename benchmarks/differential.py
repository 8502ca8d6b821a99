"""Sets Nistor's verdicts beside those of Google's analyser, ZetaSQL, on seeded trials.

    python -m benchmarks.differential statements [--trials N] [--seed N]
    python -m benchmarks.differential edits CORPUS PROJECT [--trials N] [--seed N]

`statements` generates SQL over every function, clause and type. `edits` changes one column that a
real query reads, and runs `nistor check`. CORPUS holds `catalog.json` and a folder `sql`. It prints
each disagreement, and exits with 1 if there is one that BigQuery's docs do not explain.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from click.testing import CliRunner
from rich.console import Console
from rich.progress import track

from benchmarks.analyser import Analyser
from benchmarks.generated_sql import TABLE, Generator
from nistor.cli.main import main as nistor
from nistor.model import Column, TableSchema
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.library.conversions import SCALARS
from nistor.sql.names import Defaults, qualify
from nistor.sql.result import FAULTS, UNREADABLE
from nistor.sql.syntax import nodes
from nistor.sql.syntax.scripts import parse_script
from nistor.sql.types import ArrayType, StructType, Type, parse_type, print_type

# Refusals that say nothing of types: this build lacks the function, or judges a literal's value.
NO_VERDICT = re.compile(
    r"Function not found|Syntax error|INTERNAL"
    r"|but was NULL|must be (one of|between)|literal .* to type (INT64|ROUNDING_MODE)"
    r"|Invalid INTERVAL value|must be an array but was INT64 in .*, NULL\)"
    r"|cast literal .* in .*\bDATE\('word'\)"
)
# What the analyser accepts and BigQuery's docs refuse, by Nistor's message.
DOCS_REFUSE = re.compile(
    # Arrays and JSON cannot be compared or ordered, nor JSON grouped.
    r"(of type|ORDER BY does not support expressions of type) (ARRAY|JSON|STRUCT<.*(ARRAY|JSON))"
    r"|TIME_(TRUNC|DIFF) does not support|for the type INTERVAL$"
    r"|function BIT_(AND|OR|XOR) .*: (BYTES|STRING)"
    r"|(?P<type>TIMESTAMP|DATE)_\w+ does not support \w+ for the type (?P=type)$"
    # A string literal does not coerce to BYTES.
    r"|(types:|^\S+:).*STRING.*BYTES|(types:|^\S+:).*BYTES.*STRING"
    r"|STRING cannot be assigned to BYTES"
)
# What the analyser refuses and BigQuery's docs allow, by its message.
DOCS_ALLOW = re.compile(
    r"function EDIT_DISTANCE|does not support an array of patterns|cannot be literal NULL"
    r"|to JSON_\w+ must be a (constant|literal)|EXTRACT (from STRING )?does not support"
    r"( literal STRING| the DATETIME)|function ARRAY_INCLUDES"
    # A grouped expression that is selected twice, and GROUP BY ALL over a struct's fields.
    r"|neither grouped.* in SELECT (DISTINCT )?"
    r"((?P<item>.+) AS k, (?P=item) FROM|(?i:lower.* AS k, lower)|.*\* .* ALL)"
)
AGREED = ("both accept", "both refuse", "no verdict", "unknown", "the docs decide")

Trial = tuple[str, str]  # the outcome, and what to show of it


def statements(analyser: Analyser, seed: int) -> Iterator[Trial]:
    catalog, generator = analyser.register({"t": TABLE}), Generator(seed)
    schemas = Catalog([TableSchema("t", _columns(TABLE))])
    while True:
        sql = generator.statement()
        theirs, ours = analyser.judge(sql, catalog), analyze(sql, schemas)
        faults = [each.message for each in ours.diagnostics if each.code in FAULTS | UNREADABLE]
        outcome = _outcome(
            f"{theirs} in {sql}" if isinstance(theirs, str) else theirs,
            faults,
            bool(ours.unchecked),
        )
        if outcome == "both accept" and theirs:
            types = [parse_type(column.dtype) for column in ours.writes[0].schema.columns]
            if not all(map(_same_type, types, theirs, strict=False)):
                outcome, faults = "another type", list(map(print_type, types))
        yield outcome, f"{sql}\n    ZetaSQL: {theirs}\n    Nistor: {faults}"


def _outcome(theirs: str | list[Type], faults: list[str], is_unknown: bool) -> str:
    if isinstance(theirs, list):
        if faults:
            return "the docs decide" if all(map(DOCS_REFUSE.search, faults)) else "false alarm"
        return "unknown" if is_unknown else "both accept"
    if NO_VERDICT.search(theirs):
        return "no verdict"
    if faults or is_unknown:
        return "both refuse" if faults else "unknown"
    return "the docs decide" if DOCS_ALLOW.search(theirs) else "missed"


def _same_type(ours: Type, theirs: Type) -> bool:
    if isinstance(ours, ArrayType) and isinstance(theirs, ArrayType):
        return _same_type(ours.element, theirs.element)
    if isinstance(ours, StructType) and isinstance(theirs, StructType):
        return all(
            _same_type(a, b) for (_, a), (_, b) in zip(ours.fields, theirs.fields, strict=True)
        )
    return ours in (theirs, "UNKNOWN")


def _columns(row: StructType) -> tuple[Column, ...]:
    return tuple(Column(name, print_type(type_)) for name, type_ in row.fields)


class RealQuery:
    """A file of one query, with the names of its tables made plain for the analyser."""

    def __init__(self, name: str, sql: str, catalog: Catalog, project: str) -> None:
        self.name, self.sql, self.project = name, sql, project
        self.tables: dict[str, StructType] = {}
        self.parameters: dict[str, Type] = {}
        self.plain = ""
        statements = parse_script(self.sql)
        query = getattr(statements[0].action, "query", None) if len(statements) == 1 else None
        at = query.at if query else 0
        for node in sorted(nodes.walk(query) if query else (), key=lambda node: node.at):
            if isinstance(node, nodes.Parameter):
                self.parameters[node.name] = "DATE" if "date" in node.name else "INT64"
            elif isinstance(node, nodes.Table):
                full_name = qualify(node.name.parts, Defaults(project))
                if table := catalog.tables.get(full_name):
                    self.tables[full_name] = StructType(
                        tuple((c.name, parse_type(c.dtype)) for c in table.columns)
                    )
                    alias = "" if node.alias else f" AS {node.name.parts[-1]}"
                    self.plain += f"{self.sql[at : node.name.at]}`{full_name}`{alias}"
                    at = node.name.end
        self.plain += self.sql[at : query.end] if query else ""

    def judged(self, analyser: Analyser, tables: dict[str, StructType]) -> str | list[Type]:
        catalog = analyser.register(tables)
        verdict = analyser.judge(self.plain, catalog, self.parameters)
        analyser.forget(catalog)
        return verdict

    def checked(self, tables: dict[str, StructType]) -> tuple[int, list[str]]:
        """The exit status of `nistor check` if its tables became these, and the evidence."""
        with tempfile.TemporaryDirectory() as root:
            for state, schemas in (("base", self.tables), ("head", tables)):
                objects = [
                    {
                        "name": name,
                        "columns": [{"name": c.name, "dtype": c.dtype} for c in _columns(row)],
                    }
                    for name, row in schemas.items()
                ]
                folder = Path(root, state)
                folder.mkdir()
                (folder / "catalog.json").write_text(json.dumps({"schema_objects": objects}))
                (folder / "nistor.toml").write_text(f'default_project = "{self.project}"')
                (folder / "query.sql").write_text(self.sql)
            done = CliRunner().invoke(
                nistor, ["check", f"{root}/base", f"{root}/head", "--format", "json"]
            )
        found = json.loads(done.stdout)["affected_nodes"]
        return done.exit_code, [
            e["message"]
            for n in found
            if n["verdict"] != "changes" and not n["inherited"]
            for e in n["evidence"]
        ]


def edits(analyser: Analyser, seed: int, corpus: Path, project: str) -> Iterator[Trial]:
    random = Random(seed)
    catalog = Catalog.from_dict(json.loads((corpus / "catalog.json").read_text()))
    accepted = []
    for path in _progress(sorted((corpus / "sql").rglob("*.sql")), "Reading the corpus"):
        query = RealQuery(path.name, path.read_text(), catalog, project)
        analysis = analyze(query.sql, catalog, default_project=project)
        is_closed = query.tables and not any(
            d.code.startswith("unknown_f") or d.code == "unknown_table"
            for d in analysis.diagnostics
        )
        if is_closed and isinstance(verdict := query.judged(analyser, query.tables), list):
            faults = [each.message for each in analysis.diagnostics if each.code in FAULTS]
            yield (
                f"unchanged: {_outcome(verdict, faults, False)}",
                f"{path.name}\n    Nistor: {faults}",
            )
            if named := [each for each in analysis.references if each.table in query.tables]:
                accepted.append((query, named))
    while True:
        query, named = random.choice(accepted)
        # A use that does more than pass a column on is likelier to break.
        used = random.choices(named, [1 if each.clause == "select" else 2 for each in named])[0]
        path = used.path.replace("[]", "").split(".")
        tables = query.tables | {used.table: _edited(query.tables[used.table], path, random)}
        if tables != query.tables:
            theirs, (status, evidence) = query.judged(analyser, tables), query.checked(tables)
            outcome = _outcome(theirs, evidence if status == 1 else [], status == 3)
            yield (
                outcome,
                f"{query.name}, {used.path}\n"
                f"    ZetaSQL: {str(theirs)[:200]}\n    Nistor: {evidence}",
            )


def _edited(type_: Type, path: list[str], random: Random) -> Type:
    if isinstance(type_, ArrayType):
        return ArrayType(_edited(type_.element, path, random))
    fields = list(type_.fields)
    at = next((i for i, (name, _) in enumerate(fields) if name == path[0]), None)
    if at is None:
        return type_
    name, inner = fields[at]
    kind = random.choices(["retype", "array", "drop", "add", "move"], [10, 2, 2, 1, 1])[0]
    if len(path) > 1:
        fields[at] = name, _edited(inner, path[1:], random)
    elif kind == "retype" or (kind == "array" and isinstance(inner, ArrayType)):
        new = random.choice(SCALARS)
        fields[at] = name, ArrayType(new) if kind == "array" else new
    elif kind == "array":
        fields[at] = name, ArrayType(inner)
    elif kind == "add":
        fields.append(("added", random.choice(SCALARS)))
    elif kind == "move":
        fields.append(fields.pop(at))
    elif len(fields) > 1:
        del fields[at]
    return StructType(tuple(fields))


def _progress(items, title):
    return track(items, title, console=Console(stderr=True), transient=True)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=["statements", "edits"])
    parser.add_argument("corpus", nargs="?", type=Path)
    parser.add_argument("project", nargs="?")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    if options.kind == "edits":
        trials = edits(Analyser(), options.seed, options.corpus, options.project)
    else:
        trials = statements(Analyser(), options.seed)
    counts: Counter[str] = Counter()
    while sum(n for outcome, n in counts.items() if ":" not in outcome) < options.trials:
        outcome, shown = next(trials)
        counts[outcome] += 1
        if not outcome.endswith(AGREED):
            print(f"{outcome}: {shown}", flush=True)
        elif counts.total() % 500 == 0:
            print(f"{counts.total()} trials", file=sys.stderr)
    print(", ".join(f"{outcome} {count}" for outcome, count in counts.most_common()))
    return any(not outcome.endswith(AGREED) for outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
