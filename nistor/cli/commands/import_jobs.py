from pathlib import Path

import click

from nistor.formats.jobs import MAX_FILE_BYTES, read_jobs
from nistor.ledger.backfill import backfill
from nistor.operations.costs import import_costs
from nistor.settings import Settings
from nistor.store.connect import open_database
from nistor.text import read_text

_BQ_ROWS = 100  # all that `bq query` prints unless told otherwise


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Record costs from an export of INFORMATION_SCHEMA.JOBS (JSON, JSON lines or CSV).

    With LINEAGE_LEDGER_ENABLED, the jobs' writes go into the ledger too.
    """
    export = read_jobs(read_text(file, MAX_FILE_BYTES), str(file))
    settings = Settings.from_env()
    days = settings.ledger_retention_days
    with open_database(settings) as database:
        result = import_costs(database, export)
        filled = backfill(database, export, days) if settings.ledger_enabled else None
    click.echo(
        f"Recorded the cost of {result.recorded:,} of {result.jobs:,} jobs. Left out: "
        f"{result.not_writes:,} that wrote no table, "
        f"{result.without_bytes_billed:,} without total_bytes_billed, "
        f"{result.older_than_30_days:,} older than 30 days."
    )
    if filled:
        click.echo(
            f"The ledger has {filled.recorded:,} of them as writes, {filled.new_writes:,} new. "
            f"Left out: {filled.older_than_retention:,} older than {days:,} days."
        )
    for row in export.bad_rows:
        click.echo(f"Left out {row.message}", err=True)
    if len(export.jobs) + len(export.bad_rows) == _BQ_ROWS:
        click.echo(f"The file has just {_BQ_ROWS} jobs. Did `bq query` lack --max_rows?", err=True)
