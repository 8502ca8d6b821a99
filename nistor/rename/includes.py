"""Gives one of the fields that an `!include-fields` brings a name other than its source's."""

import re
from collections.abc import Iterator, Sequence

from nistor.model import TableSchema
from nistor.rename.documents import Entry, Word
from nistor.rename.patch import Edit
from nistor.sql.types import leaves

_TAG = "!include-fields"
_EXCLUDED = "exclude_field_names"
_REPLACED = "field_replacements"
_FIRST_ITEM = re.compile(rf"{_REPLACED}:(?:\s|#.*+)*\n( *- )")


def names_up_to(schema: TableSchema | None, path: str) -> list[list[str]]:
    """For each part of the path, the names of its level up to its own. Empty if it has none."""
    columns = schema.columns if schema else ()
    found = [leaf.replace("[]", "").split(".") for leaf, _ in leaves(columns)]
    levels = []
    for depth, part in enumerate(path.split(".")):
        names = list(dict.fromkeys(leaf[depth] for leaf in found if leaf[depth:]))
        if part not in (lowered := [name.lower() for name in names]):
            return []
        levels.append(names[: lowered.index(part) + 1])
        found = [leaf for leaf in found if leaf[depth:] and leaf[depth].lower() == part]
    return levels


def set_apart(text: str, include: Entry, levels: Sequence[list[str]], name: str) -> Iterator[Edit]:
    """Includes the field by itself, and those before it too, so that all keep their order.

    `levels` are the source's, from the include's parent down. What is not edited here disagrees
    with its table's query, which the check finds.
    """
    options = {key.text: value for key, value in include.members}
    source = next((key for key in ("table", "file") if key in options), "")
    given, first = options.get(source), include.members[0][0]
    at = text.rfind(_TAG, 0, first.at)
    is_block = "{" not in text[at : first.at] and "[" not in _margin(text, at)
    if isinstance(given, Word) and is_block and levels[1:] and _REPLACED in options:
        yield from _replaced(text, include, f"{source}: {given.text}", levels, name)
        return
    is_plain = options.keys() <= {source, "parent_field", _EXCLUDED}
    excluded = options.get(_EXCLUDED, Entry([]))
    words = [excluded] if isinstance(excluded, Word) else [w for _, w in excluded.members]
    left_out = [word for word in words if isinstance(word, Word)]
    taken = [each for each in levels[0] if each not in (word.text for word in left_out)]
    if not (is_block and is_plain and isinstance(given, Word) and levels[0][-1] in taken):
        return
    parent = include.word("parent_field")
    items = _items(f"{source}: {given.text}", parent and parent.text, [taken, *levels[1:]], name)
    line = _margin(text, at)
    dash = "\n" + " " * (len(line) - len(line.lstrip(" "))) + "- "
    yield Edit(at, at, dash.join([*["!flatten-lists"] * (not line.endswith("- ")), *items, ""]))
    listed = ", ".join(taken)
    if isinstance(excluded, Word):
        yield Edit(excluded.at, excluded.at + len(excluded.text), f"[{excluded.text}, {listed}]")
    elif left_out:
        margin = _margin(text, start := left_out[0].at)
        gap = ", " if "[" in margin else f"\n{margin}"
        yield Edit(start, start, gap.join([*taken, ""]))
    else:
        yield Edit(first.at, first.at, f"{_EXCLUDED}: [{listed}]\n{_margin(text, first.at)}")


def _replaced(
    text: str, include: Entry, source: str, levels: Sequence[list[str]], name: str
) -> Iterator[Edit]:
    """Adds the struct around the field to the replacements, unless it is among them already."""
    key = next(key for key, _ in include.members if key.text == _REPLACED)
    listed = include.entry(_REPLACED)
    others = (each for _, each in (listed.members if listed else ()) if isinstance(each, Entry))
    names = filter(None, (each.word("name", "new_name", "field") for each in others))
    first = _FIRST_ITEM.match(text, key.at)
    if first and levels[0][-1] not in (word.text.rpartition(".")[2] for word in names):
        parent = include.word("parent_field")
        item = _items(source, parent and parent.text, levels, name)[-1]
        yield Edit(first.end(), first.end(), f"{item}\n{first[1]}")


def _items(source: str, parent: str | None, levels: Sequence[list[str]], name: str) -> list[str]:
    *earlier, own = levels[0]
    field = f"{parent}.{own}" if parent else own
    change = f"new_name: {name}"
    if levels[1:]:
        later = f"{_TAG} {{{source}, parent_field: {field}, {_EXCLUDED}: [{', '.join(levels[1])}]}}"
        inner = ", ".join([*_items(source, field, levels[1:], name), later])
        change = f"new_fields: !flatten-lists [{inner}]"
    inside = f", parent_field: {parent}" if parent else ""
    before = f"{_TAG} {{{source}{inside}, field_names: [{', '.join(earlier)}]}}"
    return [*[before] * bool(earlier), f"!include-field {{{source}, field: {field}, {change}}}"]


def _margin(text: str, at: int) -> str:
    return text[text.rfind("\n", 0, at) + 1 : at]
