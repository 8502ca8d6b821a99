"""The shapes of a field-level impact answer."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

from nistor.estate.facts import Described
from nistor.model import Problem, Script

Verdict = Literal["fails", "blocked", "unknown", "changes"]
# Gravest first. A node that earns several verdicts gets the gravest.
VERDICTS: tuple[Verdict, ...] = ("fails", "blocked", "unknown", "changes")


class Evidence(Struct, frozen=True):
    message: str
    file: str | None = None
    line: int | None = None
    clause: str | None = None
    subject: str | None = None  # the column, table or node that it is about
    # True if `line` counts the lines of SQL that was compiled from `file`.
    compiled: bool = False
    # Where a BI tool's fields run apart, those that it is about.
    fields: tuple[str, ...] | UnsetType = UNSET

    @classmethod
    def at(
        cls,
        script: Script | None,
        message: str,
        line: int | None = None,
        clause: str | None = None,
        subject: str | None = None,
    ) -> Evidence:
        if script is None:
            return cls(message, None, None, clause, subject)
        found = cls.in_file(script, message, line, clause, subject)
        fields = script.fields_at(line) if script.by_field and line else ()
        return structs.replace(found, fields=fields) if fields else found

    @classmethod
    def in_file(
        cls, script: Script, message: str, line: int | None, clause: str | None, subject: str | None
    ) -> Evidence:
        is_compiled = not (script.verbatim or script.by_field)
        return cls(message, *script.origin(line), clause, subject, is_compiled)

    @classmethod
    def at_gap(
        cls, script: Script | None, message: str, gap: Problem, subject: str | None = None
    ) -> Evidence:
        if script and script.by_field:
            return cls(message, gap.file, gap.line, None, subject)
        return cls.at(script, message, gap.line, None, subject)

    @classmethod
    def at_table(cls, script: Script | None, message: str, table: str) -> Evidence:
        """At the first line that seems to name the table."""
        parts = table.split(".")
        names = (".".join(parts[-2:]), parts[-1].rstrip("*"))
        lines = script.sql.replace("`", "").split("\n") if script else []
        code = [line.partition("--")[0] for line in lines]
        found = (number for name in names for number, text in enumerate(code, 1) if name in text)
        line = next(found, None)
        if script and script.by_field and line:
            fields = script.fields_at(line, *found) or UNSET
            return structs.replace(cls.in_file(script, message, line, "from", table), fields=fields)
        return cls.at(
            script, message, script.file_line(line) if script and line else None, "from", table
        )


class NodeVerdict(Struct, frozen=True):
    id: str
    type: str
    name: str
    verdict: Verdict
    # Its own columns that go or change; for a processing node, those of the table it writes.
    columns: list[str]
    evidence: list[Evidence]
    owners: tuple[str, ...]
    # True if it has the verdict only because something upstream has it.
    inherited: bool
    url: str | None = None
    waiver: str | None = None
    # For a recurring query, such as "a Looker Studio report, 412 runs, last yesterday".
    usage: str | UnsetType = UNSET


def usage_of(asset: Described) -> str | UnsetType:
    properties = asset.facts.properties
    if not (asset.facts.script and {"runs", "last_run_at"} <= properties.keys()):
        return UNSET
    last = datetime.fromisoformat(properties["last_run_at"]).date()
    days = (datetime.now(UTC).date() - last).days
    when = "today" if days < 1 else "yesterday" if days == 1 else f"on {last}"
    parts = (asset.facts.script.name, f"{int(properties['runs']):,} runs", f"last {when}")
    return ", ".join(filter(None, (*parts, asset.facts.url)))


def gravest_first(node: NodeVerdict) -> tuple[int, str]:
    return VERDICTS.index(node.verdict), node.id
