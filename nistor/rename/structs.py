"""The SQL that builds a row or a struct again, with another name for one field."""

from collections.abc import Sequence

from nistor.rename.renaming import Renaming
from nistor.sql.types import quote


def select_list(renaming: Renaming, names: Sequence[str], row: str = "") -> str:
    """With all the `names` in their order or, given none, with a `*`. `row` ends in a dot."""
    old, new = quote(renaming.old), quote(renaming.new)
    if not names:
        return f"{row}* EXCEPT ({old}), {row}{old} AS {new}"
    alias = {renaming.old.lower(): f" AS {new}"}
    return ", ".join(f"{row}{quote(name)}{alias.get(name.lower(), '')}" for name in names)


def rebuilt(
    parents: Sequence[str], names: Sequence[str], renaming: Renaming, is_exact: bool, row: str = ""
) -> str:
    """An item of `* REPLACE`. `parents` lead down to the field, and an array's ends in `[]`.

    Unless it `is_exact`, it leaves out what keeps NULL and the order of an array. The engine would
    count those as more inputs of every field.
    """
    name, is_array = parents[0].removesuffix("[]"), parents[0].endswith("[]")
    value = row + quote(name)
    inner = f"{name}_item" if is_array else value
    if parents[1:]:
        item = rebuilt(parents[1:], names, renaming, is_exact, f"{inner}.")
        items = f"{inner}.* REPLACE ({item})"
    else:
        items = select_list(renaming, names, f"{inner}.")
    made = f"(SELECT AS STRUCT {items})"
    if is_array:
        order = f" WITH OFFSET AS {name}_at ORDER BY {name}_at" if is_exact else ""
        made = f"ARRAY(SELECT AS STRUCT {items} FROM UNNEST({value}) AS {inner}{order})"
    return (f"IF({value} IS NULL, NULL, {made})" if is_exact else made) + f" AS {quote(name)}"
