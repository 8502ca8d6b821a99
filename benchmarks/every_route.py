"""Asks every read route, console page and MCP tool of `nistor up` about every asset of a workspace.

The routes come from the app and the tools from the server, so a new one is asked too. If it needs a
parameter that this file has no value for, the run stops and says so.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, get_args, get_type_hints
from urllib.parse import quote

import click
import httpx
from litestar.routes import HTTPRoute
from msgspec import Struct

from benchmarks import harness
from nistor.access.users import FIRST_ADMIN
from nistor.impact.field_change import ChangeKind
from nistor.server.app import create_app
from nistor.server.console.view import View
from nistor.settings import Settings
from nistor.store.database import Database

Values = dict[str, Any]

_OF_ASSET = {"sql", "node_id", "source_id", "target_id", "q", "query", "after"}
_OF_COLUMN = {"column_name", "source_column", "target_column"}
_SINCE = "2026-01-01"
_HUBS = 10
_PROGRESS_SECONDS = 10
_FAULTS_SHOWN = 3  # of each route
_CHOSEN_ASSETS = """
MATCH (n:Asset)
RETURN n.id, COUNT { (n)-[:FEEDS]->() }, COUNT { (n)<-[:FEEDS]-() },
       COUNT { (n)-[:HAS_COLUMN]->() },
       EXISTS { MATCH (n)-[:HAS_COLUMN]->(column) MATCH (column)-[:DERIVES]->(column) }
ORDER BY n.id"""


class Question(Struct, frozen=True):
    target: str  # a route's template, or a tool's name
    needs: frozenset[str]
    fixed: Values = {}

    @property
    def label(self) -> str:
        extra = sorted(self.needs & {"column_name", "node_id"} - {self.in_path("node_id")})
        return " ".join([self.target, *extra, *(f"{k}={v}" for k, v in self.fixed.items())])

    def in_path(self, name: str) -> str | None:
        return name if f"{{{name}}}" in self.target else None


class Answer(NamedTuple):
    label: str
    status: int
    seconds: float
    detail: str


def forms_of(target: str, required: set[str], optional: set[str]) -> Iterator[Question]:
    """With what it requires, and then with each further thing that it takes."""
    if "load_id" in optional:  # it needs one of several
        required = required | {"load_id"}
    yield Question(target, frozenset(required))
    if named := optional & _OF_ASSET:
        required = required | named
        # A page of one that follows each asset covers them all.
        yield Question(target, frozenset(required), {"limit": 1} if "after" in named else {})
    if "column_name" in optional:
        yield Question(target, frozenset(required | {"column_name"}))
    if "since" in optional:
        yield Question(target, frozenset(required), {"since": _SINCE})
    for change in get_args(ChangeKind)[1:] if "change" in optional else ():
        yield Question(target, frozenset(required), {"change": change})


def route_questions(settings: Settings, database: Database) -> Iterator[Question]:
    for route in create_app(settings, database).routes:
        if not isinstance(route, HTTPRoute) or "GET" not in route.methods:
            continue
        handler, path = route.route_handler_map["GET"][0], route.path_format
        injected = {*handler.resolve_dependencies(), "request", "state"}
        fields = {
            name: field
            for name, field in handler.parsed_fn_signature.parameters.items()
            if name not in injected
        }
        optional = {name for name, field in fields.items() if field.has_default}
        if path == "/schema/{path}":  # Litestar's own 404 for all else under /schema
            continue
        if path == "/nodes/{node_id}":
            yield from _tab_questions(path)
        else:
            required = {*fields, *route.path_parameters} - optional
            yield from forms_of(path, required, optional)
            for form in get_args(fields["form"].annotation)[1:] if "form" in fields else ():
                yield Question(path, frozenset(required), {"format": form})


def _tab_questions(path: str) -> Iterator[Question]:
    for tab in get_args(get_type_hints(View)["tab"]):
        yield Question(path, frozenset({"node_id"}), {"tab": tab})
    yield Question(path, frozenset({"node_id"}), {"erd": "true"})
    for tab in ("lineage", "impact"):
        yield Question(path, frozenset({"node_id", "column_name"}), {"tab": tab})


class Survey:
    def __init__(self, client: httpx.Client, hub: str, columns: int) -> None:
        self._client = client
        self._root = str(client.base_url).removesuffix("/api/v1/")
        self._columns = columns
        check = {"type": "data_quality_check", "check": "not_null", "column": "id"}
        rule = {"name": "On a hub", "executor": check, "targets": [hub]}  # nothing fires it
        self._constants = {
            "rule_id": self._create("rules", rule),
            "incident_id": self._create("incidents", {"title": "On a hub", "node_ids": [hub]}),
            "run_id": 1,
            "name": FIRST_ADMIN,
            "version": "any",
            "load_id": "any",
        }

    def tool_questions(self) -> Iterator[Question]:
        for tool in self._rpc("tools/list", {}).json()["result"]["tools"]:
            required = set(tool["inputSchema"].get("required", ()))
            optional = tool["inputSchema"]["properties"].keys() - required
            yield from forms_of(tool["name"], required, optional)

    def require_values(self, questions: list[Question]) -> None:
        for question in questions:
            if unknown := question.needs - _OF_ASSET - _OF_COLUMN - self._constants.keys():
                raise SystemExit(f"{question.target} needs a value for {', '.join(unknown)}")

    def about_asset(self, node_id: str, questions: list[Question]) -> list[Answer]:
        values: Values = dict.fromkeys(_OF_ASSET, node_id) | dict.fromkeys(
            ("q", "query"), node_id[-500:]
        )
        values["sql"] = f"SELECT * FROM `{node_id}`"
        answers = [self.ask(q, values) for q in questions if not q.needs & _OF_COLUMN]
        listed = self._client.get("lineage/columns", params={"node_id": node_id})
        columns = listed.json()["columns"] if listed.is_success else []
        for column in random.Random(node_id).sample(columns, min(self._columns, len(columns))):
            values |= dict.fromkeys(_OF_COLUMN, column["name"]) | {"source_id": node_id}
            for source in column["sources"][:1]:
                values |= {"source_id": source["node_id"], "source_column": source["column_name"]}
            answers += [self.ask(q, values) for q in questions if q.needs & _OF_COLUMN]
        return answers

    def ask(self, question: Question, values: Values) -> Answer:
        given = {name: (self._constants | values)[name] for name in question.needs} | question.fixed
        asked, began = str(given), time.perf_counter()
        if question.target.startswith("/"):
            if question.target.startswith("/static/"):
                given["name"] = "console.css"
            names = list(filter(question.in_path, given))
            path = question.target.format(**{n: quote(str(given.pop(n)), safe="") for n in names})
            response = self._client.get(self._root + path, params=given)
            status = response.status_code
        else:
            response = self._rpc("tools/call", {"name": question.target, "arguments": given})
            # A tool has no status of its own, and every question put to one is sound.
            refused = response.is_success and response.json().get("result", {}).get("isError", True)
            status = 500 if refused else response.status_code
        detail = "" if status == 200 else f"{asked}: {' '.join(response.text[:300].split())}"
        return Answer(question.label, status, time.perf_counter() - began, detail)

    def _create(self, route: str, body: Values) -> str:
        return str(self._client.post(route, json=body).raise_for_status().json()["id"])

    def _rpc(self, method: str, params: Values) -> httpx.Response:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._client.post(f"{self._root}/mcp", json=call)


def is_fault(answer: Answer) -> bool:
    """A row route may refuse an asset that is no table, or that it has no connection to."""
    if answer.label.startswith("/sign-on"):  # no provider is set up
        return answer.status != 404
    return answer.status != 200 and not ("/row_" in answer.label and answer.status in (400, 409))


def chosen_assets(database: Database, sample: int | None) -> list[str]:
    """The biggest hub comes first. A sample adds to the assets that are likeliest to go wrong."""
    rows = database.run_statement(_CHOSEN_ASSETS).records
    hard = [row[0] for n in (1, 2, 3) for row in sorted(rows, key=lambda r: -r[n])[:_HUBS]]
    hard += [row[0] for row in rows if row[4]]
    others = [row[0] for row in rows if row[0] not in hard]
    random.Random(1).shuffle(others)
    click.echo(
        f"{len(rows):,} assets, {sum(row[4] for row in rows)} of them computed from themselves"
    )
    return [*dict.fromkeys(hard), *others[:sample]]


def report(answers: list[Answer]) -> None:
    by_label: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        by_label[answer.label].append(answer)
    rows = [["Question", "Statuses", "Median, ms", "Slowest, ms"]]
    for label, found in sorted(by_label.items()):
        counts, times = Counter(a.status for a in found), [a.seconds * 1000 for a in found]
        statuses = ", ".join(f"{count:,} of {status}" for status, count in sorted(counts.items()))
        rows.append([f"`{label}`", statuses, f"{median(times):,.0f}", f"{max(times):,.0f}"])
    harness.print_table(rows)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("project")
@click.option(
    "--sample", type=click.IntRange(0), help="Only the hardest assets and this many more."
)
@click.option("--columns", type=click.IntRange(0), default=1, help="Of each asset.  [default: 1]")
@click.option("--clients", type=click.IntRange(1, 32), default=2, show_default=True)
def main(folder: Path, project: str, sample: int | None, columns: int, clients: int) -> None:
    # No row route may reach the caller's own BigQuery.
    more = {"NISTOR_BIGQUERY_PROJECT": "", "NISTOR_BIGQUERY_ENDPOINT": ""}
    up = ("up", folder, "--default-project", project, "--every", "24h")
    click.echo(f"Starting Neo4j and compiling {folder}")
    with (
        TemporaryDirectory() as home,
        harness.neo4j(Path(home), LINEAGE_LEDGER_ENABLED="true", **more) as (database, env),
        harness.server(env, *up) as client,
        ThreadPoolExecutor(clients) as pool,
    ):
        assets = chosen_assets(database, sample)
        survey = Survey(client, assets[0], columns)
        questions = [*route_questions(Settings.from_env(env), database), *survey.tool_questions()]
        survey.require_values(questions)
        of_assets = [question for question in questions if question.needs & _OF_ASSET]
        began = shown = time.monotonic()
        answers, faults = list[Answer](), Counter[str]()

        def note(found: list[Answer]) -> None:
            answers.extend(found)
            for answer in filter(is_fault, found):
                faults[answer.label] += 1
                if faults[answer.label] <= _FAULTS_SHOWN:
                    click.echo(f"{answer.status} from {answer.label} {answer.detail}")

        note([survey.ask(question, {}) for question in questions if question not in of_assets])
        try:
            for done, found in enumerate(
                pool.map(lambda a: survey.about_asset(a, of_assets), assets), 1
            ):
                note(found)
                if time.monotonic() > shown + _PROGRESS_SECONDS or done == len(assets):
                    shown = time.monotonic()
                    click.echo(
                        f"{done:,} of {len(assets):,} assets, {len(answers):,} answers, "
                        f"{faults.total():,} faults, {time.monotonic() - began:,.0f} s"
                    )
        finally:
            pool.shutdown(cancel_futures=True)
    report(answers)
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
