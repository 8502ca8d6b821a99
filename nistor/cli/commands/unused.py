from itertools import groupby

import click
import msgspec

from nistor.answers.text import spot_lines
from nistor.answers.usage.unused import DEFAULT_LIMIT, MAX_LIMIT, Unused, UnusedTable, unused
from nistor.cli.remote import fetch, server_option
from nistor.cli.showing import as_json, as_lines
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
@click.option(
    "--prefix",
    default="",
    metavar="TEXT",
    help="Only tables whose id, dataset.table or name starts with this.",
)
@click.option(
    "--limit", type=click.IntRange(1, MAX_LIMIT), default=DEFAULT_LIMIT, show_default=True
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@server_option
def command(prefix: str, limit: int, form: str, server: str | None) -> None:
    """List the tables and fields that no asset and no observed query reads."""
    settings = Settings.from_env()
    if server:
        body = fetch(server, settings.token, "/lineage/unused", {"prefix": prefix, "limit": limit})
        found = msgspec.json.decode(body, type=Unused)
    else:
        with open_database(settings) as database:
            found = unused(database, settings.price_per_tib, prefix, limit)
    click.echo(as_json(found) if form == "json" else _text(found, prefix), nl=False)


def _text(found: Unused, prefix: str) -> str:
    lines = spot_lines(found.blind_spots)
    lines += (f"table    {table.id}{_cost(table)}" for table in found.tables)
    for table in found.only_feed_unused:
        lines.append(
            f"chain    {table.id} -> {', '.join(table.leads_to) or 'itself'}{_cost(table)}"
        )
    for table_id, columns in groupby(found.columns, lambda column: column.node_id):
        lines.append(f"fields   {table_id}: {', '.join(c.column_name for c in columns)}")
    total = f"{len(found.tables):,} tables and {len(found.columns):,} fields are unused"
    if prefix and found.observed.start and not found.matched_tables:
        total = f"no table matches --prefix {prefix!r}"
    return as_lines([*lines, f"{total}; {found.observed}"])


def _cost(table: UnusedTable) -> str:
    return "" if table.cost_30d is None else f"  (costs {table.cost_30d:,.2f} in 30 days)"
