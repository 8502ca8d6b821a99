"""Table names as people and tools write them."""

import re
from collections.abc import Callable

from nistor import ids

# `project:dataset.table`, but not `example.com:project.dataset.table`.
_COLON_FORM = re.compile(r"((?:[^:]+\.[^:]+:)?[^:.]+):([^:.]+\.[^:.]+)")
_DOTTED_NAME = re.compile(r"(?<![\w.`-])`?[\w-]+(?::[\w-]+)?(?:`?\.`?[\w:*-]+)+`?")


def qualify(table: str, project: str | None = None, dataset: str | None = None) -> str:
    """A table's id, from a name that may be quoted, partly given or in the `bq` tool's form.

    >>> qualify("`shop:raw.orders$20260101`"), qualify("raw.orders", "shop")
    ('shop.raw.orders', 'shop.raw.orders')
    """
    name = table.replace("`", "").strip().partition("$")[0]
    if colon := _COLON_FORM.fullmatch(name):
        return f"{colon[1]}.{colon[2]}"
    if "." not in name and dataset:
        name = f"{dataset}.{name}"
    return f"{project}.{name}" if name.count(".") == 1 and project else name


def node_id(text: str, project: str | None = None, dataset: str | None = None) -> str:
    """The id that a person means: `kind:name`, or else a table."""
    return qualify(text, project, dataset) if ids.is_table(text) else ids.asset_id(text)


def rename_tables(sql: str, renamed: Callable[[str], str], project: str | None) -> str:
    """`renamed` is given each dotted name in the SQL, with `project` if it has two parts."""

    def rewrite(match: re.Match[str]) -> str:
        name = match[0].replace("`", "")
        table = f"{project}.{name}" if name.count(".") == 1 else name
        wanted = renamed(table)
        return match[0] if wanted == table or match[0].count("`") % 2 else f"`{wanted}`"

    return _DOTTED_NAME.sub(rewrite, sql)
