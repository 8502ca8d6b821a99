import textwrap
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import quote

import click
import msgspec

from nistor.answers.lineage.changes import (
    DEFAULT_LIMIT,
    MAX_LIMIT,
    Changes,
    DatedChange,
    Question,
    changes_of,
)
from nistor.answers.text import spot_lines
from nistor.cli.remote import fetch, server_option
from nistor.cli.showing import as_json, as_lines
from nistor.formats.times import optional_time
from nistor.settings import Settings
from nistor.store.connect import open_database

_WIDTH = 200


@click.command()
@click.argument("node_id")
@click.option("--upstream", is_flag=True, help="Also all that is upstream of it, or was.")
@click.option("--since", metavar="TIME", help="Only from this time (UTC) on.")
@click.option("--column", metavar="PATH", help="Only what can have touched this field.")
@click.option(
    "--limit", type=click.IntRange(1, MAX_LIMIT), default=DEFAULT_LIMIT, show_default=True
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@server_option
def command(
    node_id: str,
    upstream: bool,
    since: str | None,
    column: str | None,
    limit: int,
    form: str,
    server: str | None,
) -> None:
    """Show what changed in a node, newest first."""
    if not node_id or column == "":  # as from a shell variable that is not set
        raise click.UsageError("NODE_ID and --column cannot be empty")
    answer = _ask(
        node_id, Question(optional_time(since, "--since"), upstream, column, limit), server
    )
    click.echo(as_json(answer) if form == "json" else as_lines(_lines(answer)), nl=False)


def _ask(node_id: str, asked: Question, server: str | None) -> Changes:
    settings = Settings.from_env()
    if server:
        params = {key: value for key, value in msgspec.to_builtins(asked).items() if value}
        path = f"/nodes/{quote(node_id, safe='')}/changes"
        return msgspec.json.decode(fetch(server, settings.token, path, params), type=Changes)
    with open_database(settings) as database:
        return database.answer(lambda graph: changes_of(graph, node_id, asked))


def _lines(answer: Changes) -> Iterator[str]:
    for (at, generation), changes in groupby(answer.changes, lambda c: (c.at, c.generation)):
        yield f"{at:%Y-%m-%d %H:%M:%S} UTC, generation {generation}"
        for change in changes:
            yield from _change_lines(change)
    yield from spot_lines(answer.blind_spots)
    begins = answer.history_begins
    yield f"{answer.total:,} change{'s' * (answer.total != 1)}" + (
        f"; the history begins at {begins:%Y-%m-%d %H:%M:%S} UTC" if begins else ""
    )


def _change_lines(change: DatedChange) -> Iterator[str]:
    place = (
        ":".join(str(part) for part in (change.file, change.line) if part) if change.file else ""
    )
    yield "  ".join(
        filter(None, (f"  {change.kind:<18}", change.node_id, change.column_name, place))
    )
    for sign, text in (("-", change.before), ("+", change.after)):
        if text:
            yield f"    {sign} {textwrap.shorten(text, _WIDTH, placeholder=' …')}"
    makers = [f"{c.id[:10]} {c.author}: {c.subject}" for c in change.commits]
    conjunction = "and" if change.joint else "or"
    for place_in_list, maker in enumerate(["an uncommitted edit"] * change.uncommitted + makers):
        yield f"    {conjunction if place_in_list else 'by'} {maker}"
