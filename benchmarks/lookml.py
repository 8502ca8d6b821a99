"""Compiles LookML beside the SQL that makes its tables, and checks seeded drops by a text search.

`python -m benchmarks.lookml WORKSPACE`, where the workspace has its `nistor.toml`.
"""

import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import harness
from nistor.check.states import read_reports
from nistor.estate.estate import Estate
from nistor.estate.file_status import status_of
from nistor.estate.graph import PlannedGraph
from nistor.estate.plan import Plan
from nistor.estate.reports import merge
from nistor.estate.schemas import PathIndex
from nistor.ids import is_table
from nistor.impact.field_change import FieldChange
from nistor.impact.judge import judge
from nistor.impact.simulate import simulate
from nistor.sources.load import load_workspace

DROPS = 20
_VIEW = re.compile(r"^\s*view:\s*\+?(\w+)", re.MULTILINE)
_FIELD = re.compile(r"\b(?:dimension|dimension_group|measure):\s*(\w+)")
_TABLE = re.compile(r"(?:sql_table_name:|\bFROM|\bJOIN)\s+`?(?:[\w-]+`?\.)?`?(\w+\.\w+)(?![\w.])")


class View(NamedTuple):
    file: str
    name: str
    text: str


class TextSearch:
    """Shares no code with Nistor. It knows tables by `dataset.table`."""

    def __init__(self, root: Path) -> None:
        def texts(suffix: str) -> Iterator[tuple[str, str]]:
            for path in sorted(root.rglob(f"*{suffix}")):
                yield str(path.relative_to(root)), re.sub(r"(?m)^\s*#.*", "", path.read_text())

        # By view and then by dashboard, the fields that its text names.
        self.shown: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
        boards = dict(texts(".lookml"))
        by_name = {
            n: text for text in boards.values() for n in re.findall(r"- dashboard: (\w+)", text)
        }
        for file, text in boards.items():
            extended = (by_name.get(name, "") for name in re.findall(r"extends: \[?(\w+)", text))
            for name in set(re.findall(r"\b\w++\.\w+", " ".join([text, *extended]))):
                self.shown[name.partition(".")[0]][file] += f" {name}"
        self.by_table: dict[str, list[View]] = defaultdict(list)
        self.users: dict[str, list[View]] = defaultdict(list)  # by a file that theirs includes
        for file, text in texts(".lkml"):
            parts = _VIEW.split(text)
            for view in map(View, [file] * len(parts), parts[1::2], parts[2::2], strict=False):
                for table in set(_TABLE.findall(view.text)):
                    self.by_table[table].append(view)
                for included in re.findall(r'include:\s*"//([^"]+?)(?:\.lkml)?"', parts[0]):
                    self.users[f"{included}.lkml"].append(view)

    def views(self, table: str, column: str) -> Iterator[tuple[View, set[str]]]:
        """Those that name the column, with the fields that do."""
        for view in self.by_table[table]:
            if column not in view.text and not self.users[view.file]:
                continue
            if "derived_table" in view.text:
                if re.search(rf"(?<!AS )\b{column}\b", view.text.partition(";;")[0]):
                    yield view, set(_FIELD.findall(view.text))
                continue
            heirs = (
                other
                for other in self.users[view.file]
                if other.name == view.name or re.search(rf"extends:.*\b{view.name}\b", other.text)
                if not re.search("sql_table_name|derived_table", other.text)
            )
            family = [view, *heirs]
            fields = _fields_naming(column, "\n".join(each.text for each in family))
            yield from ((each, fields) for each in family if fields)

    def dashboards_of(self, view: View, fields: set[str]) -> list[str]:
        timeframe = "(?:_(?:raw|time|date|week|month|quarter|year))?"
        used = re.compile(rf"(?<![\w.]){view.name}\.(?:{'|'.join(fields)}){timeframe}\b")
        return [file for file, names in self.shown[view.name].items() if used.search(names)]


def _fields_naming(column: str, text: str) -> set[str]:
    parts = _FIELD.split(text)
    bodies = list(zip(parts[1::2], parts[2::2], strict=True))
    found: set[str] = set()
    pattern = rf"\$\{{TABLE\}}\.`?{column}\b"
    while more := {name for name, body in bodies if re.search(pattern, body)} - found:
        found |= more
        pattern = rf"\$\{{(?:\w+\.)?(?:{'|'.join(found)})(?:_(?:raw|time|date))?\}}"
    return found


def _candidates(estate: Estate, search: TextSearch, project: str) -> list[tuple[str, str]]:
    """Columns that a view names. Half are among those that a dashboard seems to show."""
    rng, groups = random.Random(19), defaultdict(list)
    for table in sorted(search.by_table):
        if (schema := estate.schema(f"{project}.{table}")) and not schema.open:
            names = [column.name for column in schema.columns]
            for column in rng.sample(names, min(len(names), 8)):
                if hits := list(search.views(table, column)):
                    groups[any(search.dashboards_of(*hit) for hit in hits)].append((table, column))
    shown = rng.sample(groups[True], min(DROPS // 2, len(groups[True])))
    return shown + rng.sample(groups[False], DROPS - len(shown))


def drops(estate: Estate, root: Path, project: str) -> None:
    search, tally = TextSearch(root), Counter[str]()
    graph = PlannedGraph(Plan(estate, lambda *_: ()))
    for table, column in _candidates(estate, search, project):
        asked = FieldChange(f"{project}.{table}", column, "drop")
        leaves = frozenset(PathIndex(estate.schema(asked.node_id)).under(column))
        nodes, _ = judge(simulate(graph, asked, leaves), graph)
        # A `SELECT *` hands the loss on to other tables.
        losers = (n.id for n in nodes if column in n.columns and n.id.startswith(project))
        tables = {table, *(each.partition(".")[2] for each in losers)}
        hits = [hit for each in sorted(tables) for hit in search.views(each, column)]
        found = {("lookml_view", view.name) for view, _ in hits}
        found |= {("dashboard", file) for hit in hits for file in search.dashboards_of(*hit)}
        listed = {
            (n.type, estate.scripts[n.id].file if n.type == "dashboard" else n.name): n
            for n in reversed(nodes)
            if n.type in ("dashboard", "lookml_view") and n.verdict != "changes"
        }
        for key in sorted(found - listed.keys()):
            print(f"  {table}.{column}: only the search finds {key}")
            tally["only the search finds"] += 1
        for key, node in listed.items():
            is_extra = key not in found and node.verdict == "fails"
            tally[f"{node.type} {node.verdict}" + (", only Nistor finds" if is_extra else "")] += 1
            if is_extra:
                first = node.evidence[0]
                print(
                    f"  {table}.{column}: only Nistor: {first.file}:{first.line}: {first.message}"
                )
    rows = ([name, str(count)] for name, count in sorted(tally.items()))
    harness.print_table([[f"In {DROPS} drops", ""], *rows])


def shares(estate: Estate, files: list[str]) -> None:
    scripts, statuses = defaultdict(list), Counter[str]()
    for script, step in estate.outlines():
        for file in (script.file, *script.includes):
            scripts[file].append(script)
        schemas = [estate.schema(table) for table in step.reads if is_table(table)]
        if script.type == "lookml_view" and schemas and all(s and not s.open for s in schemas):
            statuses.update(column.status for column in estate.detail(script.id).steps[0].columns)
    read = sum(status_of(file, estate, scripts[file]).status == "read" for file in files)
    traced = statuses["traced"] + statuses["constant"]
    for name, part, whole in (
        ("Files read", read, len(files)),
        ("Fields traced", traced, statuses.total()),
    ):
        print(f"{name}: {part:,} of {whole:,} ({part / whole:.1%})", flush=True)


def compiles(root: Path) -> None:
    with TemporaryDirectory() as home, harness.neo4j(Path(home)) as (_, env):
        first, second = (harness.measure(env, "compile", root) for _ in range(2))
    for name, cost in (("First compile", first), ("Second compile", second)):
        print(f"{name}: {cost.seconds:.0f} s, {cost.peak_bytes / 2**20:,.0f} MiB")
    print(f"Second ÷ first: {second.seconds / first.seconds:.1%}", flush=True)


def main(root: Path) -> None:
    compiles(root)
    workspace = load_workspace(root)
    estate = Estate(merge(read_reports(workspace)))
    shares(estate, [file for file in workspace.files if file.endswith((".lkml", ".lookml"))])
    drops(estate, root, workspace.default_project or "")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
