from datetime import datetime
from typing import get_args
from urllib.parse import quote

import click
import msgspec

from nistor.answers.impact.column import ColumnImpact, column_impact
from nistor.answers.impact.formats import as_csv, as_mermaid, verdicts_as_csv, verdicts_as_mermaid
from nistor.answers.impact.node import NodeImpact, node_impact
from nistor.answers.impact.reach import DEFAULT_DEPTH, MAX_DEPTH
from nistor.answers.lineage.walk import WalkOptions
from nistor.answers.text import one_off_lines, spot_lines, verdict_lines
from nistor.answers.writes.evidence import ImpactNode
from nistor.cli.remote import fetch, server_option
from nistor.cli.showing import as_json, as_lines
from nistor.formats.times import optional_time
from nistor.history.timeline import answer_as_of
from nistor.impact.field_change import ChangeKind, FieldChange
from nistor.settings import Settings
from nistor.store.connect import open_database


@click.command()
@click.argument("node_id")
@click.option("--column", metavar="PATH", help="Judge a change to this field.")
@click.option("--change", type=click.Choice(get_args(ChangeKind)), help="[default: drop]")
@click.option("--new-name", metavar="NAME", help="For --change rename.")
@click.option("--new-type", metavar="TYPE", help="For --change retype.")
@click.option("--max-depth", type=click.IntRange(1, MAX_DEPTH), help=f"[default: {DEFAULT_DEPTH}]")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out ids that match.")
@click.option("--since", metavar="TIME", help="Add the ledger's writes from this time (UTC) on.")
@click.option("--as-of", metavar="TIME", help="Use the lineage as it was published then (UTC).")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "csv", "mermaid"]), default="text"
)
@server_option
def command(
    node_id: str,
    column: str | None,
    change: ChangeKind | None,
    new_name: str | None,
    new_type: str | None,
    max_depth: int | None,
    exclude: tuple[str, ...],
    since: str | None,
    as_of: str | None,
    form: str,
    server: str | None,
) -> None:
    """Show what lies downstream of a node, or what a change to one of its fields breaks."""
    if not node_id or column == "":  # as from a shell variable that is not set
        raise click.UsageError("NODE_ID and --column cannot be empty")
    if (max_depth or exclude or since) if column else (change or new_name or new_type):
        raise click.UsageError(
            "--change and --new-* go with --column; --max-depth, --exclude and --since without"
        )
    then = optional_time(as_of, "--as-of")
    if column:
        verdicts = _of_field(
            FieldChange(node_id, column, change or "drop", new_name, new_type), then, server
        )
        forms = {"text": _verdict_text, "csv": verdicts_as_csv, "mermaid": verdicts_as_mermaid}
        click.echo(forms.get(form, as_json)(verdicts), nl=False)
    else:
        start = optional_time(since, "--since")
        radius = _of_node(
            node_id, WalkOptions(max_depth or DEFAULT_DEPTH, exclude), start, then, server
        )
        show = {"text": _radius_text, "csv": as_csv, "mermaid": as_mermaid}.get(form, as_json)
        click.echo(show(radius), nl=False)


def _of_field(asked: FieldChange, as_of: datetime | None, server: str | None) -> ColumnImpact:
    settings = Settings.from_env()
    if server:
        params = {key: value for key, value in msgspec.structs.asdict(asked).items() if value}
        params |= {"as_of": as_of.isoformat()} if as_of else {}
        path = f"/nodes/{quote(asked.node_id, safe='')}/column_impact"
        return msgspec.json.decode(fetch(server, settings.token, path, params), type=ColumnImpact)
    with open_database(settings) as database:
        return column_impact(database, asked, as_of=as_of)


def _of_node(
    node_id: str,
    options: WalkOptions,
    since: datetime | None,
    as_of: datetime | None,
    server: str | None,
) -> NodeImpact:
    settings = Settings.from_env()
    if server:
        params = {
            "max_depth": options.max_depth,
            "exclude_patterns": options.exclude_patterns,
            **({"since": since.isoformat()} if since else {}),
            **({"as_of": as_of.isoformat()} if as_of else {}),
        }
        path = f"/nodes/{quote(node_id, safe='')}/impact"
        return msgspec.json.decode(fetch(server, settings.token, path, params), type=NodeImpact)
    with open_database(settings) as database:
        return answer_as_of(
            database,
            as_of,
            lambda graph: node_impact(graph, node_id, options, "", since, settings.ledger_enabled),
        )


def _verdict_text(impact: ColumnImpact) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in impact.summary.items() if count)
    asked = " ".join(
        filter(
            None, (impact.change, impact.column_name, impact.new_type and f"to {impact.new_type}")
        )
    )
    lines = verdict_lines(impact.affected_nodes) + one_off_lines(impact.one_off_queries)
    lines += spot_lines(impact.blind_spots)
    return as_lines([*lines, f"{asked}: {counts or 'no consumer is affected'}"])


def _radius_text(impact: NodeImpact) -> str:
    lines = [
        f"depth {node.depth:<3}{node.id}  ({node.type}){_evidence_text(node)}"
        for node in impact.affected_nodes
    ]
    lines += [
        f"rule     {rule.name} ({rule.executor_type}, {rule.status})" for rule in impact.rules
    ]
    lines += [f"tell     {p.name} ({len(p.node_ids):,} of these)" for p in impact.people]
    lines += [f"rebuild  {n}. {table}" for n, table in enumerate(impact.rebuild_order or (), 1)]
    if impact.window and impact.window.note:
        lines.append(f"ledger   {impact.window.note}")
    total = f"{impact.summary.affected_nodes:,} affected, tier {impact.tier}"
    return as_lines([*lines, *spot_lines(impact.blind_spots), total])


def _evidence_text(node: ImpactNode) -> str:
    if node.writes_since is None:
        return ""
    parts = [f"writes: {node.writes_since:,}"]
    if node.first_write_at:
        rows = "unknown" if node.rows_written is None else f"{node.rows_written:,}"
        parts += [f"rows: {rows}", f"first: {node.first_write_at:%Y-%m-%d %H:%M:%S}"]
        parts.append(f"took it in: {node.took_in}")
    if node.may_be_short:
        parts.append(f"may be short: {' '.join(node.may_be_short)}")
    return "  " + ", ".join(parts)
