"""Edits the keys and policy tags that `nistor.toml` declares by column name."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from nistor.rename.patch import Edit, applied
from nistor.rename.renaming import Renaming

# Returns the id of the table that a name in `nistor.toml` means.
ResolveTable = Callable[[str], str]


def list_config_edits(text: str, resolve: ResolveTable, renaming: Renaming) -> Iterator[Edit]:
    """Yield an edit for each occurrence of the old name that is a path of a renamed table.

    tomllib keeps no offsets, so each occurrence is replaced on trial. It is such a path if the
    document is still the same once all those paths are renamed.
    """
    expected = _rename_paths(text, resolve, renaming)
    for found in renaming.word_pattern.finditer(text):
        edit = Edit(*found.span(), renaming.new)
        candidate = applied(text, [edit])
        # The occurrence may be a key of the format itself, such as `id`.
        with suppress(tomllib.TOMLDecodeError, KeyError):
            is_comment = tomllib.loads(candidate) == tomllib.loads(text)
            if not is_comment and _rename_paths(candidate, resolve, renaming) == expected:
                yield edit


def _rename_paths(text: str, resolve: ResolveTable, renaming: Renaming) -> dict[str, Any]:
    def rename_path(table: str, path: str) -> str:
        parts = re.split(r"(\[\]\.?|\.)", path)
        new_names = renaming.path_after(resolve(table), path).split(".")
        for index, name in enumerate(new_names):
            if name == renaming.new.lower() and parts[2 * index].lower() == renaming.old.lower():
                parts[2 * index] = renaming.new
        return "".join(parts)

    def rename_reference(reference: str) -> str:
        table, dot, column = reference.rpartition(".")
        return table + dot + rename_path(table, column)

    document = tomllib.loads(text)
    for asset in document.get("assets", ()):
        table = asset["id"]
        if paths := asset.get("primary_key"):
            asset["primary_key"] = [rename_path(table, path) for path in paths]
        if tags := asset.get("policy_tags"):
            asset["policy_tags"] = {rename_path(table, path): tags[path] for path in tags}
        if keys := asset.get("foreign_keys"):
            asset["foreign_keys"] = {rename_path(table, k): rename_reference(keys[k]) for k in keys}
    return document
