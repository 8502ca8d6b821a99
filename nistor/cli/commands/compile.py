from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from nistor.cli.signals import exit_on_signals
from nistor.cli.variables import var_option
from nistor.compiler.coverage import Coverage
from nistor.compiler.first_load import first_load
from nistor.compiler.home import is_known, refuse_other_workspace
from nistor.compiler.role import Compiler
from nistor.compiler.run import workspace_inputs
from nistor.compiler.runs import Delta, Run
from nistor.errors import UnavailableError
from nistor.estate.remedies import MISSING_SCHEMA, MISSING_VARIABLE
from nistor.estate.steps import is_gap
from nistor.operations.targets import refresh_triggers
from nistor.server.logs import configure_logs
from nistor.settings import Settings, parse_duration
from nistor.sources.load import load_workspace
from nistor.store.connect import connect
from nistor.text import printable
from nistor.workspace.templates.variables import parse_assignments

_SHOWN = 20
_MISSING = 3


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--every", metavar="DURATION", help="Keep running: each period, and on request.")
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@click.option("--allow-empty", is_flag=True, help="Retire what emptied files and folders held.")
@click.option(
    "--switch-workspace", is_flag=True, help="Let DIR replace the workspace that the graph is of."
)
@var_option
def command(
    folder: Path,
    every: str | None,
    default_project: str | None,
    assignments: tuple[str, ...],
    allow_empty: bool,
    switch_workspace: bool,
) -> None:
    """Bring the graph up to date with the workspace DIR.

    A single run exits with 1 if it failed, or if a source could not be read whole.
    """
    settings = Settings.from_env()
    period = parse_duration(every) if every else None
    if period and (allow_empty or switch_workspace):
        raise click.UsageError("--allow-empty and --switch-workspace are for one run, not --every")
    variables = parse_assignments(assignments)
    load = partial(load_workspace, folder, default_project, lenient=True, variables=variables)
    configured = load(discover=False)  # a fault in nistor.toml should not wait for Neo4j
    configure_logs(settings)
    interrupted = 0 if period else 130
    exit_on_signals(interrupted)
    if run := first_load(settings, load):
        click.echo(summary(run))
        if not period:
            raise SystemExit(run.status != "succeeded")
    with connect(settings, patient=True) as database:
        exit_on_signals(interrupted, first=database.stop_waiting)
        if not switch_workspace:
            # Before a run begins, so that a wrong call leaves no mark. Each run looks again.
            try:
                if not is_known(database, configured):
                    refuse_other_workspace(database, load())
            except UnavailableError:
                if not period:
                    raise
        compiler = Compiler(
            database,
            partial(
                workspace_inputs,
                database,
                folder,
                default_project,
                allow_empty,
                switch_workspace,
                variables,
            ),
            settings.lease_seconds,
            after=partial(refresh_triggers, database),
            history_days=settings.history_days,
        )
        if period:
            compiler.run_forever(period, _report_news)
        else:
            run = compiler.run_once()
            click.echo(summary(run))
            raise SystemExit(run.status != "succeeded")


def _report_news(run: Run) -> None:
    if run.published or run.status == "failed":
        click.echo(summary(run))


def summary(run: Run) -> str:
    if run.coverage is None or run.error:
        return printable(f"The compile failed: {run.error}")
    coverage, share = run.coverage, run.coverage.columns.traced_share
    lines = [
        f"Compiled generation {run.generation} in {run.seconds:.1f} s: {coverage.assets:,} assets, "
        f"{run.scripts_parsed:,} of {coverage.scripts:,} scripts parsed"
        + (f", {share:.0%} of written columns traced" if share is not None else "")
    ]
    lines += _beside_the_share(coverage)
    lines += [
        f"  {verb} {_counts(delta)}"
        for verb, delta in (("added", run.added), ("removed", run.removed))
        if delta != Delta()
    ]
    lines += [f"  source {s.name} is stale: {s.error}" for s in run.sources if s.status != "ok"]
    unread = [problem for problem in run.diagnostics if is_gap(problem.code) and problem.file]
    lines += [f"  {problem}" for problem in unread[:_SHOWN]]
    if counts := coverage.diagnostics_by_code:
        listed = ", ".join(f"{count:,} {code}" for code, count in sorted(counts.items()))
        lines.append(f"  diagnostics: {listed} (listed at /api/v1/lineage/coverage)")
    return "\n".join(map(printable, lines))


def _beside_the_share(coverage: Coverage) -> Iterator[str]:
    files, tables = coverage.files, coverage.tables
    read = f"{files.read:,} of {files.total:,} files read, " if files.total else ""
    yield f"  {read}{tables.known:,} of {tables.total:,} tables with a known schema"
    if schemas := [f"{m.id} ({m.scripts:,})" for m in coverage.missing_schemas[:_MISSING]]:
        yield f"  schemas that would help the most scripts: {', '.join(schemas)}"
        yield f"    {MISSING_SCHEMA}"
    if names := [f"{m.name} ({m.scripts:,})" for m in coverage.missing_variables[:_MISSING]]:
        yield f"  variables that would help the most scripts: {', '.join(names)}"
        yield f"    {MISSING_VARIABLE}"


def _counts(delta: Delta) -> str:
    return (
        f"{delta.assets.count:,} assets, {delta.columns.count:,} columns, "
        f"{delta.edges.count:,} asset edges, {delta.column_edges.count:,} column edges"
    )
