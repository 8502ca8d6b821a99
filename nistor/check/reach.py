"""Picks the scripts that a change can bear on, so that the check need not analyse the others.

A script can only use a table whose name is among its words. So the change reaches the scripts that
name what it writes, those that name what they write, and so on; and all of these need the scripts
that make what they name. What a script writes is taken from its text only if it is one plain query.
The engine reads every other script, reached or not, as only those can be general blind spots.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from nistor import cache
from nistor.check.loose_names import PLACEHOLDER, tables_named_like, templated_names
from nistor.check.name_keys import Keys, in_lower_case, key_of, names_in
from nistor.estate.estate import Estate
from nistor.estate.reports import Inventory
from nistor.estate.steps import is_gap
from nistor.estate.summary import Summary, text_digest
from nistor.model import Asset, Script
from nistor.sql.analyze import analyze
from nistor.sql.catalog import Catalog
from nistor.sql.result import UNREADABLE

# If the engine must read more of the text than this anyway, choosing costs more than it saves.
_MOST_ODD_SHARE = 0.25
_FEW_CHARACTERS = 100_000

# Comments and strings.
_NOT_CODE = re.compile(
    r"""--[^\n\r]*+|\#[^\n\r]*+|/\*(?s:.*?)(?:\*/|\Z)"""
    r"""|'''(?s:\\.|[^\\])*?(?:'''|\Z)|\"\"\"(?s:\\.|[^\\])*?(?:\"\"\"|\Z)"""
    r"""|'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
)
_NAME = r"(?:`[\w.:-]++`|[\w.-])++"
_STATEMENT = r"""(?:[^;{}$\\'"`]++|`[\w.:-]++`|`(?:[\w:-]++\.)++\w*+\*`)*+"""
_ONE_QUERY = re.compile(
    r"(?P<functions>(?:\s*+create\s++(?:or\s++replace\s++)?temp(?:orary)?\s++function\b"
    rf"{_STATEMENT};)*+)\s*+"
    r"(?:(?:create\s++(?:or\s++replace\s++)?(?:materialized\s++)?(?:table|view)\s++"
    r"(?:if\s++not\s++exists\b\s*+)?+(?!function\b)|(?:insert|merge)\s++(?:into\b\s*+)?+)"
    rf"(?P<target>{_NAME})(?=\s*+\(|\s++[a-z])|select\b|with\b|\(){_STATEMENT}[;\s]*+",
    re.ASCII,
)
_FROM = re.compile(
    r"(?:extract\s*+\(\s*+\w++|distinct)\s++from|(?:from|join)(?<!\w....)\s++(`?[\w:-]++`?\.)"
)
# A wildcard without quotes, or a name with space around a dot or with a `__DATASET__` in it.
_ODD_NAME = re.compile(r"[*.](?:(?<=\w\*)(?!`)|(?<=\s\.)|(?<=\.)\s|(?<=__\.)|(?<=__`\.))")
_WILDCARDS = re.compile(r"`([^`*\s]*+\*)`")


class _Part(NamedTuple):
    """A script, an asset or a routine, with keys for what it writes."""

    script: str | None
    names: set[str]
    writes: set[str]
    is_changed: bool = False
    # Whether a name with no dataset can mean a table. If not, it can still raise a doubt,
    has_dataset: bool = False
    # as can these: the keys of its names that hold a placeholder, and of its file's name.
    templates: frozenset[str] = frozenset()


def within_reach(
    base: Inventory,
    head: Inventory,
    changed_files: Collection[str],
    analysed: Callable[[Inventory], Estate],
) -> set[str] | None:
    """The ids of the scripts to analyse in both states, or None for all of them."""
    changed = _differing(base.scripts, head.scripts) | {
        script.id
        for script in head.scripts.values()
        if any(file in changed_files for file in (script.file, *script.includes))
    }
    plain = {
        script.id: part
        for script in head.scripts.values()
        if script.id not in changed and (part := _if_plain(script))
    }
    size = sum(len(script.sql) for script in head.scripts.values())
    odd = size - sum(len(head.scripts[script].sql) for script in plain)
    if not plain or odd > max(_FEW_CHARACTERS, _MOST_ODD_SHARE * size):
        return None
    old, new = (analysed(only(side, side.scripts.keys() - plain.keys())) for side in (base, head))
    versions = [
        (estate.scripts[script], estate.summaries[script])
        for estate in (old, new)
        for script in changed & estate.scripts.keys()
    ]
    if any(_has_wide_effects(*version) for version in versions):
        return None
    parts = [*plain.values(), *_declared(base, head)]
    parts += (
        _read_by_engine(estate.scripts[script], summary, script in changed)
        for estate in (old, new)
        for script, summary in estate.summaries.items()
        if estate is new or summary != new.summaries.get(script)
    )
    asked = {key_of(table) for table in _newly_read(old, new)}
    for script, summary in versions:
        if script.file and all(step.kind == "result" for step in summary.steps):
            asked.update(key_of(f"{name}*") for name in tables_named_like(script.file))
    return {*old.scripts, *new.scripts, *_needed(parts, asked)}


def fill_cache(inventory: Inventory) -> None:
    """With all that a later choice of scripts will ask of these."""
    for script in inventory.scripts.values() if cache.is_open() else ():
        _if_plain(script)


def only(inventory: Inventory, scripts: Collection[str]) -> Inventory:
    kept = {key: script for key, script in inventory.scripts.items() if key in scripts}
    return structs.replace(inventory, scripts=kept)


def _needed(parts: list[_Part], asked: set[str]) -> Iterator[str]:
    """What the change reaches, all that this rests on, and whatever names a table in `asked`."""
    keys = Keys(
        asked.union(*(part.writes for part in parts)),
        set[str]().union(*(each for part in parts for each in _all_names(part))),
    )
    users, writers = defaultdict(list), defaultdict(list)
    for place, part in enumerate(parts):
        for key in keys.meant_by(set[str]().union(*_all_names(part)), in_any_dataset=True):
            users[key].append(place)
        for key in part.writes:
            writers[key].append(place)

    def rests_on(place: int) -> set[str]:
        part = parts[place]
        return keys.meant_by(part.names | part.writes, in_any_dataset=part.has_dataset)

    changed = {place for place, part in enumerate(parts) if part.is_changed}
    reached = _closure(changed, lambda place: parts[place].writes, users)
    needed = _closure(reached, rests_on, writers)
    needed.update(place for key in asked for place in users[key])
    return filter(None, (parts[place].script for place in needed))


def _all_names(part: _Part) -> tuple[Collection[str], ...]:
    return part.names, part.writes, part.templates


def _closure(
    start: set[int], keys_of: Callable[[int], set[str]], leads_to: Mapping[str, list[int]]
) -> set[int]:
    found, pending, followed = set(start), list(start), set[str]()
    while pending:
        keys = keys_of(pending.pop()) - followed
        followed |= keys
        more = {place for key in keys for place in leads_to.get(key, ())} - found
        found |= more
        pending += more
    return found


def _if_plain(script: Script) -> _Part | None:
    text = text_digest(script)
    if (kept := cache.recall(list[_Part | None], "plain query", text)) is None:
        cache.keep(kept := [_plain_query(script)], "plain query", text)
    return kept[0]


def _plain_query(script: Script) -> _Part | None:
    """One query, after any temp functions, that reads a table and spells out its names."""
    if script.fields or script.problems or script.type not in ("script", "model", "action", "view"):
        return None
    code = _NOT_CODE.sub(lambda found: " " * len(found[0]), in_lower_case(script.sql))
    query = _ONE_QUERY.fullmatch(code)
    if not query or _ODD_NAME.search(code) or templated_names(code, unparsed=True):
        return None
    start = query.end("functions")
    reads_a_table = any(found[1] for found in _FROM.finditer(code, start))
    if not reads_a_table or (start and _has_gap(script.sql[:start])):
        return None
    writes = {query["target"].replace("`", "")} if query["target"] else set()
    wildcards = set(_WILDCARDS.findall(code) if "*`" in code else ())
    loose = templated_names(script.sql, unparsed=False)
    if script.file and not (writes or script.outputs):
        loose += tables_named_like(script.file)  # it may stand in for another file of that name
    return _script_part(script, wildcards, writes, loose)


def _has_gap(sql: str) -> bool:
    return any(is_gap(each.code) for each in analyze(sql, Catalog()).diagnostics)


def _read_by_engine(script: Script, summary: Summary, is_changed: bool) -> _Part:
    names = {*summary.tables, *summary.routines, *summary.unlisted}
    writes = {*summary.dropped.tables, *summary.dropped.routines}
    writes.update(routine.name for routine in summary.defines)
    for step in summary.steps:
        names.update(step.reads, step.calls)
        writes.update((step.node, step.target))
    is_unread = any(each.code in UNREADABLE for each in summary.diagnostics)
    part = _script_part(script, names, writes, templated_names(script.sql, unparsed=is_unread))
    if summary.defines:
        part.names.update(map(key_of, _WILDCARDS.findall(script.sql)))
    return part._replace(is_changed=is_changed)


def _script_part(script: Script, names: set[str], writes: set[str], templates: list[str]) -> _Part:
    keys = names_in(script.sql)
    for name in (*names, *script.depends_on):
        if PLACEHOLDER.search(name):
            templates.append(name)
            keys.add(key_of(name).rstrip("*"))  # it has a schema only if it is made so spelled
        else:
            keys.add(key_of(name))
    written = set(map(key_of, {script.id, *writes, *(each.table for each in script.outputs)}))
    has_dataset = bool(script.default_dataset) or "@@" in script.sql
    return _Part(script.id, keys, written, False, has_dataset, frozenset(map(key_of, templates)))


def _declared(base: Inventory, head: Inventory) -> Iterator[_Part]:
    """What sources state without a script."""
    assets, routines = (
        _differing(base.assets, head.assets),
        _differing(base.routines, head.routines),
    )
    for side in (base, head):
        for asset in side.assets.values():
            if side is head or asset.id in assets:
                yield _stated(asset, asset.id in assets)
        for routine in side.routines.values():
            if side is head or routine.name in routines:
                names = names_in(routine.sql).union(map(key_of, _WILDCARDS.findall(routine.sql)))
                yield _Part(None, names, {key_of(routine.name)}, routine.name in routines, True)


def _stated(asset: Asset, is_changed: bool) -> _Part:
    names = {*asset.upstream, *(link.source for link in asset.column_links)}
    writes = {asset.id, *asset.downstream, *(link.target for link in asset.column_links)}
    return _Part(None, set(map(key_of, names)), set(map(key_of, writes)), is_changed)


def _has_wide_effects(script: Script, summary: Summary) -> bool:
    """On a whole dataset, or on the tables that a procedure makes, which no summary lists."""
    is_procedure = bool(summary.defines) and "procedure" in script.sql.lower()
    return bool(summary.dropped.datasets or summary.any_case_datasets or is_procedure)


def _newly_read(old: Estate, new: Estate) -> set[str]:
    """Whether such a table is new to the workspace depends on all the scripts that may read it."""
    was, now = ({t for _, step in each.outlines() for t in step.reads} for each in (old, new))
    return now - was - new.assets.keys()


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    return {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
