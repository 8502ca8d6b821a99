"""A survey as text for the terminal, and as a commented `nistor.toml`."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nistor.onboarding.survey import Survey
from nistor.text import printable
from nistor.workspace.config import FILE_NAME
from nistor.workspace.templates.variables import Variables

_SHOWN = 15
_ENDINGS = {
    "written": f"Wrote {FILE_NAME}.",
    "kept": f"{FILE_NAME} is there already, and was left as it is.",
    "not_written": f"{FILE_NAME} was not written.",
}


def as_text(survey: Survey) -> str:
    if not survey.found_anything:
        return "Found nothing to read: no SQL, no schema and no known tool's files."
    counts = Counter(file.status for file in survey.files)
    statuses = ", ".join(f"{n:,} {status.replace('_', ' ')}" for status, n in counts.most_common())
    lines = [f"Found {_count(len(survey.files), 'file')}: {statuses}."]
    lines += [
        f"  {s.name}: {s.error or _count(s.scripts, 'script') + ', ' + _count(s.assets, 'asset')}"
        for s in survey.sources
    ]
    lines += _section(
        "Not understood in full",
        [f"{f.path}: {f.reason}" for f in survey.files if f.status in ("partly_read", "unread")],
    )
    project = survey.default_project or f"not clear; set `default_project` in {FILE_NAME}"
    lines += ["", f"Default project: {project}"]
    lines += _section(
        "Destinations",
        [f"{d.file} -> {d.table} ({_count(d.files, 'file')})" for d in survey.destinations],
    )
    lines += _section(
        "Bare SELECTs with no destination, which count as reports",
        survey.queries_without_destination,
    )
    lines += _section(
        "Variables that need values, most used first",
        [
            f"{v.name}: {_count(v.uses, 'use')} in {_count(v.files, 'file')}"
            for v in survey.variables
        ],
    )
    lines += ["", _ENDINGS[survey.config_status]]
    if survey.variables:
        lines.append(f"Give the variables values under [vars] in {FILE_NAME}.")
    lines += ["Next, run:", *(f"  {command}" for command in survey.next_commands)]
    return "\n".join(map(printable, lines))


def _section(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - _SHOWN:,} more, which --format json lists"] * (len(items) > _SHOWN)
    return ["", f"{title}:", *(f"  {item}" for item in [*items[:_SHOWN], *more])] if items else []


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_toml(survey: Survey, given: Variables) -> str:
    project = f"default_project = {_value(survey.default_project or 'my-project')}"
    lines = [
        "# Nistor's settings for this folder. `nistor init` guessed them, so look them over.",
        "",
        "# The project of the table names that give none.",
        project if survey.default_project else f"# {project}",
        "",
        "# Files to pass over, written as in .gitignore.",
        '# exclude = ["tests/", "archive/"]',
        "",
        "# Values for templates. A name with no value stays a placeholder.",
        "[vars]",
        *_assignments(given, ""),
        *(
            f'# {_key(v.name)} = ""  # {_count(v.uses, "use")}, as in {printable(v.example)}'
            for v in survey.variables
        ),
        "",
        "# A table of the first project is that table of the second.",
        "[project_aliases]",
        '# my-project-dev = "my-project"',
    ]
    for rule in survey.destinations:
        lines += [
            "",
            f"# It covers {_count(rule.files, 'file')}. Other files name the table of"
            f" {rule.confirmed:,}.",
            "[[destinations]]",
            f"file = {_value(rule.file)}",
            f"table = {_value(rule.table)}",
            *(['kind = "view"'] if rule.kind == "view" else []),
            *(['mode = "append"'] if rule.mode == "append" else []),
        ]
    return "\n".join(lines) + "\n"


def _assignments(values: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{_key(prefix + key)} = {_value(value)}"


def _key(path: str) -> str:
    return ".".join(
        p if re.fullmatch(r"[\w-]+", p, re.ASCII) else _value(p) for p in path.split(".")
    )


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_assignments(value, "")) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
