"""CREATE OR REPLACE can give a table other columns, but not another kind or another layout."""

from collections.abc import Iterator

from nistor.model import Partitioning, Script, TableSchema
from nistor.sql.analysis.script import layout
from nistor.sql.analyze import parse
from nistor.sql.limits import with_room
from nistor.sql.names import Defaults, qualify
from nistor.sql.syntax.statements import CreateTable, Drop, flatten


@with_room
def refusals(existing: TableSchema, maker: Script | None, script: Script) -> list[str]:
    """Why `script` cannot replace the table. `maker` is the script that made it, if one did."""
    new = next(_statements(script, existing.name), None)
    if not isinstance(new, CreateTable) or "OR REPLACE" not in new.keywords:
        return []
    made = (
        [each for each in _statements(maker, existing.name) if isinstance(each, CreateTable)]
        if maker
        else []
    )
    kind = made[-1].kind if made else existing.kind
    # A catalog does not tell materialized views from others.
    if new.kind != kind and (made or (kind, new.kind) != ("view", "materialized_view")):
        kinds = (each.replace("_", " ") for each in (kind, new.kind))
        return ["a {} cannot be replaced by a {}; drop it first".format(*kinds)]
    # A copy has its model's layout, and a catalog may not say what the table's is.
    if kind != "table" or new.model or (made[-1].model if made else not existing.partition):
        return []
    was, now = _described(existing.partition), _described(layout.partitioning(new.clauses))
    if was != now and (made or "RANGE" not in was):
        return [f"its partitioning cannot go from {was} to {now}; drop the table first"]
    if made and layout.clustering(made[-1].clauses) != layout.clustering(new.clauses):
        return ["a table cannot be replaced by one that is clustered otherwise; drop it first"]
    return []


def _statements(script: Script, table: str) -> Iterator[CreateTable | Drop]:
    defaults = Defaults(script.default_project, script.default_dataset)
    for action in (each.action for each in flatten(parse(script.sql.removeprefix("\ufeff")))):
        if isinstance(action, CreateTable | Drop) and qualify(action.name.parts, defaults) == table:
            yield action


def _described(partition: Partitioning | None) -> str:
    return f"{partition.column} ({partition.unit})" if partition else "nothing"
