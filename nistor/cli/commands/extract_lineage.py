from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from nistor.cli import inbq_json, sql_files
from nistor.formats.catalogs import read_catalog
from nistor.memory import rarer_collection


@click.command()
@click.argument("path", metavar="SQL_[FILE|DIR]", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--catalog", "-c", required=True, type=click.Path(path_type=Path), help="The schema objects."
)
@click.option("--include-raw", is_flag=True, help="Add the graph inside each script.")
@click.option("--pretty", is_flag=True, help="Indent the JSON.")
@click.option("--parallel", is_flag=True, help="Use every core.")
@rarer_collection()
def command(path: Path, catalog: Path, include_raw: bool, pretty: bool, parallel: bool) -> None:
    """Like `lineage`, with the flags and the JSON of `inbq extract-lineage`.

    That JSON has no place for diagnostics, so they go to stderr.
    """
    schemas = read_catalog(catalog)
    job = sql_files.Job(schemas, partial(inbq_json.render, schemas, include_raw), pretty)
    paths = sql_files.find(path, recursive=False) if path.is_dir() else [path]
    if path.is_dir():
        sql_files.add_routines(job, paths)
    notes: list[str] = []

    def results() -> Iterator[tuple[str, bytes]]:
        outcomes = sql_files.run(job, paths, None if parallel else 1)
        for file, (encoded, found) in zip(paths, outcomes, strict=True):
            notes.extend(sql_files.located(file, each) for each in found)
            yield str(file.absolute()), encoded

    sql_files.print_by_name(results(), pretty)
    for note in notes:
        click.echo(note, err=True)
