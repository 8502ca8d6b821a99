import os
import shlex
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import click

from nistor.cli.serving import address_options, show_new_token, with_address
from nistor.cli.signals import exit_on_signals
from nistor.cli.variables import var_option
from nistor.compiler.first_load import first_load
from nistor.compiler.home import refuse_other_workspace
from nistor.demo import SHOP
from nistor.memory import settle
from nistor.notifications.notifier import Notifier
from nistor.operations.scheduler import Scheduler
from nistor.server import demo as shop
from nistor.server.backend import Backend, migrated_backend
from nistor.server.child import Child
from nistor.server.logs import configure_logs
from nistor.settings import Settings, parse_duration
from nistor.sources.load import load_workspace
from nistor.store.connect import PATIENCE_SECONDS, connection_env
from nistor.store.database import Database
from nistor.store.queries import ROOT
from nistor.workspace.templates.variables import parse_assignments


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--demo", is_flag=True, help="Use a small shop warehouse that comes with Nistor.")
@address_options
@click.option(
    "--every", default="5m", show_default=True, metavar="DURATION", help="How often to compile."
)
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@var_option
def command(
    folder: Path | None,
    demo: bool,
    host: str | None,
    port: int | None,
    every: str,
    default_project: str | None,
    assignments: tuple[str, ...],
) -> None:
    """Run everything: Neo4j, the compiler, the backend and the scheduler.

    DIR is the workspace, by default the current folder.
    """
    if demo and folder:
        raise click.UsageError("give either DIR or --demo")
    folder = SHOP if demo else folder or Path()
    env = shop.environment(os.environ) if demo else dict(os.environ)
    settings = with_address(Settings.from_env(env), host, port)
    parse_duration(every)
    variables = parse_assignments(assignments)
    workspace = load_workspace(folder, default_project, lenient=True, variables=variables)
    # The shop is made up, so nobody should hear of its incidents.
    notifier = Notifier(settings) if settings.notifies and not demo else None

    configure_logs(settings)
    exit_on_signals()
    first_load(settings, lambda: workspace)
    if not settings.neo4j_uri:
        click.echo(f"Starting Neo4j in {settings.home}")
    with migrated_backend(settings) as backend, ExitStack() as roles:
        backend.when_up(lambda database: refuse_other_workspace(database, workspace))
        if demo:
            backend.when_up(shop.seed)
        env |= connection_env(backend.database.connection)
        compiler = roles.enter_context(_compiler(folder, every, default_project, assignments, env))
        backend.open(settings.admin_token)  # while the compiler loads
        settle()
        show_new_token(backend)
        click.echo(f"Compiling {folder.absolute()}")
        while (example := backend.example_node()) is None:
            _supervise(backend, compiler, 0.1)
        # Until the first publish no rule has a target, and its queries would only slow the compile.
        if settings.scheduler_enabled:
            patient = roles.enter_context(
                Database(backend.database.connection, settings.query_timeout, PATIENCE_SECONDS)
            )
            roles.enter_context(Scheduler(patient, settings, notify=notifier))
            roles.callback(patient.stop_waiting)
        click.echo(_greeting(backend, settings, shop.EXAMPLE if demo else example))
        while True:
            _supervise(backend, compiler, 0.5)


def _supervise(backend: Backend, compiler: Child, pause: float) -> None:
    backend.keep_alive()
    compiler.keep_alive()
    time.sleep(pause)


def _compiler(
    folder: Path, every: str, project: str | None, assignments: tuple[str, ...], env: dict[str, str]
) -> Child:
    # -P keeps the workspace's own Python files off the import path.
    call = [sys.executable, "-P", "-m", "nistor", "compile", str(folder.absolute())]
    call += ["--every", every, *(["--default-project", project] if project else [])]
    call += [f"--var={assignment}" for assignment in assignments]
    return Child("compiler", call, env | {"PYTHONUNBUFFERED": "1"})


def _greeting(backend: Backend, settings: Settings, example: str) -> str:
    token = backend.new_token or (
        "$NISTOR_ADMIN_TOKEN" if settings.admin_token else "$NISTOR_TOKEN"
    )
    route = f"nodes/{quote(example, safe=':@')}/impact" if example else "compiler/runs"
    link = backend.sign_in_link()
    lines = [
        "\nNistor is ready. Ctrl-C stops it.\n",
        f"  Console        {backend.url}",
        *([f"  Sign in        {link} (once, within an hour)"] if link else []),
        f"  API            {backend.url}/api/v1 (described in {backend.url}/openapi.json)",
        f"  MCP            {backend.url}/mcp",
    ]
    if backend.local:
        lines.append(f"  Neo4j Browser  {backend.local.browser_url}")
        lines.append(f"                 user neo4j, password in {backend.local.password_file}")
        lines.append(f"                 queries and a stylesheet in {ROOT / 'browser'}")
    lines.append(f'\nTry:\n  curl -H "Authorization: Bearer {token}" {backend.url}/api/v1/{route}')
    if token == "$NISTOR_TOKEN":
        home = f"NISTOR_HOME={shlex.quote(str(settings.home))} " if backend.local else ""
        lines.append(f"If you have lost your token, get a new one:\n  {home}nistor admin-token")
    return "\n".join(lines) + "\n"
