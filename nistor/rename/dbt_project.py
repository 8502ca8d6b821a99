"""Finds the settings in `dbt_project.yml` that name a column, with the models that each is for."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nistor.model import Script
from nistor.rename.definitions import named_in_setting, with_key
from nistor.rename.documents import Entry, read_document

FILE_NAME = "dbt_project.yml"
# With no `+`, any other key of a list or a mapping is that of a package or a folder.
_WITH_PARTS = ("cluster_by", "partition_by", "unique_key", "incremental_predicates")


class Setting(NamedTuple):
    at: int
    use: str
    models: list[Script]


def settings_naming(
    text: str, file: str, models: Sequence[Script], column: str
) -> Iterator[Setting]:
    project = posixpath.join(posixpath.dirname(file), "")
    # By the keys that lead to each: its folders below the models' own, and its name.
    places = [
        (posixpath.splitext(path.removeprefix(project))[0].split("/")[1:], model)
        for model in models
        if (path := model.file or "").startswith(project)
    ]

    def visit(entry: Entry, place: list[str], keys: str) -> Iterator[Setting]:
        covered = [model for parts, model in places if parts[: len(place)] == place]
        for key, value in entry.members:
            inner = [*place, key.text]
            if not isinstance(value, Entry):
                found = named_in_setting(with_key(keys, key), value, column)
                yield from (Setting(at, use, covered) for at, use in found)
            elif not keys and any(parts[: len(inner)] == inner for parts, _ in places):
                yield from visit(value, inner, "")
            elif keys or key.text.startswith("+") or key.text in _WITH_PARTS:
                yield from visit(value, place, with_key(keys, key))

    for _, document in read_document(text, file).members:
        if isinstance(document, Entry) and (section := document.entry("models")):
            name = document.word("name")
            own = section.entry(name.text) if name else None
            shared = [member for member in section.members if member[1] is not own]
            yield from visit(Entry(shared + (own.members if own else [])), [], "")
