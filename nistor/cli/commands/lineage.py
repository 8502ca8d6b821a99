from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from nistor.cli import sql_files
from nistor.cli.ci_log import inert
from nistor.formats.catalogs import read_catalog
from nistor.memory import rarer_collection
from nistor.sql.lineage import Lineage, analysis_of, unread
from nistor.sql.result import UNREADABLE, Diagnostic


@click.command()
@click.argument("path", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option(
    "--catalog",
    "-c",
    required=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Schemas: inbq's JSON, an INFORMATION_SCHEMA.COLUMNS export, or `bq show` JSON.",
)
@click.option("--pretty", is_flag=True, help="Indent the JSON.")
@click.option("--raw", is_flag=True, help="Add the graph through every CTE and temp table.")
@click.option("--default-project", metavar="P", help="The project of names that give none.")
@click.option("--default-dataset", metavar="D", help="The dataset of names that give none.")
@click.option(
    "--jobs", metavar="N", type=click.IntRange(min=1), help="Processes. Default: one a core."
)
@rarer_collection()
def command(
    path: Path,
    catalog: Path,
    pretty: bool,
    raw: bool,
    default_project: str | None,
    default_dataset: str | None,
    jobs: int | None,
) -> None:
    """Print the column lineage of a SQL file, of a folder of them, or of `-` (stdin), as JSON.

    Needs no database. Exits with 1 if any statement could not be read at all.
    """
    render = partial(_render, raw=raw)
    job = sql_files.Job(read_catalog(catalog), render, pretty, default_project, default_dataset)
    faults: list[str] = []

    def results(paths: Sequence[Path]) -> Iterator[bytes]:
        for file, (encoded, found) in zip(paths, sql_files.run(job, paths, jobs), strict=True):
            faults.extend(sql_files.located(file, each) for each in found)
            yield encoded

    if path.is_dir():
        paths = sql_files.find(path)
        if not paths:
            click.echo(f"nistor: no .sql file under {path}", err=True)
        sql_files.add_routines(job, paths)
        names = [file.relative_to(path).as_posix() for file in paths]
        sql_files.print_by_name(zip(names, results(paths), strict=True), pretty)
    else:
        sql_files.print_json(*results([path]))
    for fault in faults:
        click.echo(inert(fault), err=True)
    raise SystemExit(1 if faults else 0)


def _render(found: Lineage | Diagnostic, raw: bool) -> tuple[dict[str, Any], list[Diagnostic]]:
    if isinstance(found, Diagnostic):
        return unread(found), [found]
    faults = [each for each in analysis_of(found).diagnostics if each.code in UNREADABLE]
    return found.to_dict(raw), faults
