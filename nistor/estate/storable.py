"""The one gate between what sources report and what is stored.

A record that Neo4j could not hold, or that could not be read back, would stop every later
compile. It is mended here, or left out by itself.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct, structs

from nistor import ids
from nistor.model import BAD_RECORD, Asset, Problem, Report, Routine, Script
from nistor.sql.types import ArrayType, Type, type_or_unknown

# All the paths of one table's leaves together. Long names above many fields multiply.
MAX_PATH_CHARACTERS = 20_000_000

# Half a surrogate pair has no UTF-8, and no route takes a name with NUL in it.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# What msgspec raises for a value that it cannot write, or read back.
_UNSTORABLE = (ValueError, TypeError, OverflowError, msgspec.MsgspecError)


def storable(report: Report) -> Report:
    """What is left out counts as unread, so it keeps its last good form and is a blind spot."""
    problems: list[Problem] = []
    unread = list(as_text(report.unread))

    def admitted[Record: (Asset, Script, Routine, Problem)](
        records: Iterable[Record],
    ) -> tuple[Record, ...]:
        kept = []
        for record in records:
            try:
                kept.append(_mended(record))
            except _UNSTORABLE as error:
                name = ids.shortened(as_text(_name(record)))
                message = as_text(f"{name[:200]!r} is left out: {error}")
                problems.append(Problem(BAD_RECORD, message))
                unread.append(name)
        return tuple(kept)

    assets, scripts = admitted(report.assets), admitted(report.scripts)
    routines, own = admitted(report.routines), admitted(report.problems)
    return Report(
        assets,
        scripts,
        routines,
        (*own, *problems),
        tuple(unread),
        report.project_aliases,
        "" if unread else report.fingerprint,
        tuple(map(as_text, report.queries)),
        as_text(report.observed),
    )


def as_text[T](value: T) -> T:
    """The value, with U+FFFD for each character in it that is not text."""
    try:
        if b"\\u0000" not in msgspec.json.encode(value):
            return value
    except UnicodeEncodeError:
        pass
    mended: T = _each_string(value, lambda text: _NOT_TEXT.sub("\ufffd", text))
    return mended


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Struct):
        return type(value)(**_each_string(structs.asdict(value), change))
    if isinstance(value, dict):
        return dict(_each_string(list(value.items()), change))
    if isinstance(value, tuple | list):
        return type(value)(_each_string(item, change) for item in value)
    return value


def _name(record: Asset | Script | Routine | Problem) -> str:
    if isinstance(record, Problem):
        return str(record.code)
    return str(record.name if isinstance(record, Routine) else record.id)


def _mended[Record: (Asset, Script, Routine, Problem)](record: Record) -> Record:
    record = as_text(record)
    data = msgspec.msgpack.encode(record)
    msgspec.msgpack.decode(data, type=type(record))  # a struct checks its types only when read
    if not _name(record).strip().strip("."):  # nor could an address hold `.` or `..`
        raise ValueError("it has no name")
    fit = _FIT.get(type(record)) if len(data) > ids.MAX_ID_LENGTH else None
    return fit(record) if fit else record


def _fitted_script(script: Script) -> Script:
    return structs.replace(
        script,
        id=ids.shortened(script.id),
        outputs=tuple(_with_short_ids(output, "table") for output in script.outputs),
        depends_on=tuple(map(ids.shortened, script.depends_on)),
    )


def _fitted_asset(asset: Asset) -> Asset:
    paths = (_path_characters(len(c.name), type_or_unknown(c.dtype)) for c in asset.columns or ())
    if sum(paths) > MAX_PATH_CHARACTERS:
        raise ValueError(f"its columns' paths have over {MAX_PATH_CHARACTERS:,} characters in all")
    return structs.replace(
        asset,
        id=ids.shortened(asset.id),
        upstream=tuple(map(ids.shortened, asset.upstream)),
        downstream=tuple(map(ids.shortened, asset.downstream)),
        suggested_upstream=tuple(map(ids.shortened, asset.suggested_upstream)),
        foreign_keys=tuple(_with_short_ids(key, "table") for key in asset.foreign_keys),
        column_links=tuple(_with_short_ids(it, "source", "target") for it in asset.column_links),
    )


_FIT: dict[type, Callable[[Any], Any]] = {Script: _fitted_script, Asset: _fitted_asset}


def _with_short_ids(part: Any, *fields: str) -> Any:
    return structs.replace(part, **{name: ids.shortened(getattr(part, name)) for name in fields})


def _path_characters(above: int, kind: Type) -> int:
    if isinstance(kind, str):
        return above
    if isinstance(kind, ArrayType):
        return _path_characters(above + len("[]"), kind.element)
    return sum(_path_characters(above + 1 + len(name), inner) for name, inner in kind.fields)
