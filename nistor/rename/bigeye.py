"""Edits the monitors in Bigeye's `bigconfig.yml`."""

import re
from collections.abc import Iterator

from nistor.rename.documents import Entry, Word, read_document
from nistor.rename.patch import Edit
from nistor.rename.renaming import Renaming

FILE_NAMES = ("bigconfig.yml", "bigconfig.yaml")
_NAMING_COLUMNS = ("column_name", "rct_overrides", "conditions", "group_by")


def monitor_edits(text: str, file: str, renaming: Renaming) -> Iterator[Edit]:
    word = re.compile(rf"(?<![\w.'\"]){re.escape(renaming.old)}(?![\w(.'\"])", re.IGNORECASE)

    def edit(at: int) -> Edit:
        return Edit(at, at + len(renaming.old), renaming.new)

    def has_it(name: list[str]) -> bool:
        """Before the project comes the name of Bigeye's source."""
        return renaming.has(".".join(name[1:4]), renaming.old.lower())

    def visit(entry: Entry, is_ours: bool, key: str) -> Iterator[Edit]:
        if table := entry.word("fq_table_name"):
            is_ours = has_it(table.text.split("."))
        if selectors := entry.entry("column_selectors"):
            names = [each.word("name") for _, each in selectors.members if isinstance(each, Entry)]
            # What follows is for all of them.
            is_ours = all(name and has_it(name.text.split(".")) for name in names)
            for name in filter(None, names):
                *above, column = name.text.split(".")
                if column.lower() == renaming.old.lower() and has_it(above):
                    yield edit(name.at + len(name.text) - len(column))
        for own, value in entry.members:
            if isinstance(value, Entry):
                yield from visit(value, is_ours, own.text or key)
            elif is_ours and ((own.text or key) in _NAMING_COLUMNS or _is_a_name(entry, value)):
                yield from (edit(value.at + found.start()) for found in word.finditer(value.text))

    return visit(read_document(text, file), False, "")


def _is_a_name(parameter: Entry, value: Word) -> bool:
    """A template's parameter such as `col_1_string` gives it a column's name as text."""
    key = parameter.word("key")
    return value is parameter.word("string_value") and bool(key and key.text.startswith("col"))
