from urllib.parse import quote

import click
import msgspec

from nistor.answers.text import spot_lines
from nistor.answers.usage.readers import AssetReader, Reader, Readers, readers_of
from nistor.cli.remote import fetch, server_option
from nistor.cli.showing import as_json, as_lines
from nistor.formats.times import optional_time
from nistor.history.timeline import answer_as_of
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
@click.argument("node_id")
@click.option("--column", metavar="PATH", help="Only those that read this field.")
@click.option("--as-of", metavar="TIME", help="The readers that were known at this time (UTC).")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@server_option
def command(
    node_id: str, column: str | None, as_of: str | None, form: str, server: str | None
) -> None:
    """Show the queries, assets and files that read a table, or one of its fields."""
    if not node_id or column == "":  # as from a shell variable that is not set
        raise click.UsageError("NODE_ID and --column cannot be empty")
    settings, time = Settings.from_env(), optional_time(as_of, "--as-of")
    if server:
        path, params = f"/nodes/{quote(node_id, safe='')}/readers", {"column_name": column or ""}
        params |= {"as_of": time.isoformat()} if time else {}
        found = msgspec.json.decode(fetch(server, settings.token, path, params), type=Readers)
    else:
        # Whoever can open the database can read all that it holds.
        with open_database(settings) as database:
            found = answer_as_of(
                database,
                time,
                lambda g: readers_of(g, node_id, column, names_accounts=True, as_of=time),
            )
    click.echo(as_json(found) if form == "json" else _text(found), nl=False)


def _text(found: Readers) -> str:
    lines = [line for reader in found.readers for line in _lines(reader)]
    for asset in found.assets:
        lines += [f"asset    {asset.id}  ({asset.type})", _format_columns(asset)]
    lines += (f"file     {each.file}:{each.line} names {each.node_id}" for each in found.files)
    total = f"{found.runs:,} runs by {found.principals:,} accounts"
    total += f"; assets: {len(found.assets):,}; files: {len(found.files):,}; {found.observed}"
    return as_lines([*lines, *spot_lines(found.blind_spots), total])


def _lines(reader: Reader) -> list[str]:
    who = "  ".join(filter(None, (reader.principal, reader.tool, reader.url))) or "someone"
    return [
        f"reader   {who}  ({reader.runs:,} runs, last on {reader.last_run_at:%Y-%m-%d})",
        _format_columns(reader),
    ]


def _format_columns(reader: Reader | AssetReader) -> str:
    columns = [*reader.columns, *([] if reader.columns_complete else ["perhaps more"])]
    return f"         {', '.join(columns) or 'no column'}"
