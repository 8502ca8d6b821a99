"""A check's result as terminal text, a pull-request comment or GitHub annotations."""

import re
from collections import Counter
from collections.abc import Callable
from typing import get_args

from nistor.answers.text import one_off_lines, one_off_note, place_of, spot_lines, verdict_lines
from nistor.check.changes import ChangedAsset
from nistor.check.gate import CheckResult
from nistor.check.policy import FAILED, UNSURE
from nistor.estate.file_status import Status
from nistor.impact.verdicts import VERDICTS, NodeVerdict
from nistor.text import printable

# GitHub refuses a comment of more than 65,536 characters.
_COMMENT_LENGTH = 60_000
_SHOWN = 30
_HANDLE = re.compile(r"@[\w.-]+(/[\w.-]+)?")
_LEVELS = {"fails": "error", "unknown": "warning", "changes": "notice"}


def as_text(result: CheckResult) -> str:
    lines = [f"changed  {_change(asset)}" for asset in result.changes]
    lines += [f"files    {_files(result)}"] if result.files else []
    lines += verdict_lines(result.affected_nodes) + one_off_lines(result.one_off_queries)
    lines += spot_lines(result.blind_spots)
    lines += [f"rename?  {rename.command}" for rename in result.renames]
    lines += [f"waiver   {waiver.id}: {waiver.reason}" for waiver in result.waivers]
    return "\n".join(map(printable, [*lines, _headline(result), _scope(result)]))


def as_markdown(result: CheckResult) -> str:
    """Waivers and blind spots come before the tables, so that a cut never hides them."""
    lines = ["<!-- nistor-check -->", f"## Nistor: {_headline(result)}", "", _scope(result)]
    lines += ["", f"**Files:** {_files(result, _code)}"] if result.files else []
    lines += ["", f"{one_off_note(count)}."] if (count := result.one_off_queries) else []
    lines += _section("Changed", [_change(asset) for asset in result.changes], _SHOWN)
    commands = [rename.command for rename in result.renames]
    lines += _section("If this is a rename, finish it with", commands, _SHOWN)
    waivers = [
        f"{w.id}: {w.reason}" + (f" (until {w.until})" if w.until else "") for w in result.waivers
    ]
    lines += _section("Waivers", waivers, len(waivers))
    lines += _section("Blind spots", [str(spot) for spot in result.blind_spots], _SHOWN)
    by_owners: dict[tuple[str, ...], list[NodeVerdict]] = {}
    for node in result.affected_nodes:
        by_owners.setdefault(node.owners, []).append(node)
    room = _COMMENT_LENGTH - sum(len(line) + 1 for line in lines)
    rows = {}
    for node in result.affected_nodes:  # gravest first
        row = _row(node)
        room -= len(row) + 1 + (200 if by_owners[node.owners][0] is node else 0)
        if room > 0:
            rows[node.id] = row
    for owners, nodes in by_owners.items():
        if nodes[0].id in rows:
            names = (o if _HANDLE.fullmatch(o) else _code(o) for o in owners)
            lines += ["", f"### {', '.join(names) or 'No owner'}", ""]
            lines += ["| Verdict | Consumer | Where | Why |", "|---|---|---|---|"]
            lines += [rows[node.id] for node in nodes if node.id in rows]
    if left := len(result.affected_nodes) - len(rows):
        lines += ["", f"{left:,} more did not fit. `--format json` lists them all."]
    return "\n".join(lines)


def as_annotations(result: CheckResult, prefix: str) -> str:
    """Workflow commands for the workspace's own files. `prefix` is its folder in the repository."""
    lines = []
    for node in result.affected_nodes:
        level = "notice" if node.waiver else _LEVELS.get(node.verdict)
        for evidence in node.evidence if level and not node.inherited else ():
            if evidence.file in result.evidence_files:
                fields = {"file": prefix + evidence.file, "title": f"{node.id} {node.verdict}"}
                if evidence.line and not evidence.compiled:
                    fields = {"file": fields["file"], "line": str(evidence.line)} | fields
                named = ",".join(f"{k}={_escaped(v, ':,')}" for k, v in fields.items())
                lines.append(f"::{level} {named}::{_escaped(evidence.message)}")
    return "\n".join(dict.fromkeys(lines))


def _headline(result: CheckResult) -> str:
    counts = Counter(node.verdict for node in result.affected_nodes)
    found = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])
    word = {FAILED: "Stopped", UNSURE: "Not sure"}.get(result.exit_status, "Passed")
    return f"{word} ({found or 'no consumer is affected'})"


def _scope(result: CheckResult) -> str:
    if result.estate_as_of:
        return f"Checked against the estate as of {result.estate_as_of:%Y-%m-%d %H:%M} UTC."
    return "Only consumers in this workspace were checked."


def _files(result: CheckResult, quoted: Callable[[str], str] = str) -> str:
    """Counts the changed files, and names the first few of those that were not read."""
    parts = []
    for status in get_args(Status):
        if paths := [file.path for file in result.files if file.status == status]:
            names = ", ".join(map(quoted, paths[:3])) + (", ..." if paths[3:] else "")
            count = f"{len(paths):,} {status.replace('_', ' ')}"
            parts.append(count if status == "read" else f"{count} ({names})")
    return "; ".join(parts)


def _change(asset: ChangedAsset) -> str:
    columns = {
        "drops": asset.removed_columns,
        "adds": asset.added_columns,
        "retypes": asset.retyped_columns,
    }
    parts = [
        f"{verb} {', '.join(paths[:8])}" + (f" and {len(paths) - 8} more" if paths[8:] else "")
        for verb, paths in columns.items()
        if paths
    ]
    return f"{asset.id}: {'; '.join(parts) or asset.change}"


def _section(title: str, items: list[str], shown: int) -> list[str]:
    more = [f"- and {len(items) - shown:,} more"] if items[shown:] else []
    listed = [f"- {_code(item)}" for item in items[:shown]]
    return ["", f"**{title}**", "", *listed, *more] if items else []


def _row(node: NodeVerdict) -> str:
    shown = node.evidence[:3]
    cells = [
        f"**{node.verdict}**" + (" (waived)" if node.waiver else ""),
        "<br>".join(_code(text) for text in (node.id, node.usage) if text),
        "<br>".join(_code(place) for place in dict.fromkeys(map(place_of, shown)) if place),
        "<br>".join(_code(message) for message in dict.fromkeys(e.message for e in shown)),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    """In a code span, Markdown, HTML and @mentions all stay text."""
    return f"`{printable(text[:400]).replace('`', chr(39))}`"


def _escaped(text: str, also: str = "") -> str:
    return printable(re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text))
