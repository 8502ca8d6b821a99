"""Adds up what all of an asset's writers say of its columns."""

from collections.abc import Iterable

from msgspec import Struct

from nistor import ids
from nistor.estate.facts import Derives, HasColumn, Influences, Status
from nistor.estate.schemas import PathIndex
from nistor.estate.stars import Carried
from nistor.estate.steps import Step, is_gap
from nistor.model import Asset, ColumnLink, TableSchema
from nistor.sql.result import SideInput
from nistor.sql.types import leaves

_UNKNOWN = "UNKNOWN"


class _Column(Struct, gc=False):
    path: str
    type: str
    statuses: set[str] = set()
    expression: str | None = None
    derives: dict[tuple[str, str], Derives] = {}  # by source and writer
    copy: bool = True


class ColumnBuilder:
    def __init__(
        self, asset_id: str, asset: Asset | None, schema: TableSchema | None, *, fed: bool
    ) -> None:
        self._id = asset_id
        self._asset = asset
        self._fed = fed
        # A writer that was not read may write any column.
        self._blind = False
        self._columns: dict[str, _Column] = {}
        self._clauses: dict[tuple[str, str], set[str]] = {}
        self._shaped: dict[tuple[str, str], set[str | None]] = {}  # None stands for the rows
        for path, kind in leaves(schema.columns) if schema else ():
            self._column(path, kind)

    def add_step(self, step: Step, *, unread: bool) -> None:
        self._blind |= unread or any(is_gap(d.code) for d in step.diagnostics)
        self._fed |= bool(step.reads) and not step.in_place
        self._add_sides(step.side_inputs, step.node, None)
        for lineage in step.columns:
            column = self._column(lineage.path, lineage.type)
            column.statuses.add(lineage.status)
            column.expression = column.expression or lineage.expression
            column.copy &= lineage.copy
            target = ids.column_id(self._id, lineage.path)
            for item in lineage.inputs:
                source = ids.column_id(item.table, item.path)
                disguise = None if item.form == "clear" else item.form
                # A template that renders in several ways gives an input once for each.
                earlier = column.derives.get((source, step.node))
                if earlier and earlier.holds_value and earlier.disguise != disguise:
                    disguise = None
                column.derives[source, step.node] = Derives(
                    source,
                    target,
                    step.node,
                    lineage.expression,
                    lineage.copy,
                    lineage.wrappers,
                    item.holds_value,
                    lineage.line,
                    disguise,
                )
            self._add_sides(lineage.side_inputs, step.node, column.path)

    def add_link(self, via: str, link: ColumnLink) -> None:
        column = self._column(link.target_column) if link.target_column else None
        if link.clause or column is None:
            side = SideInput(link.source, link.source_column, (link.clause or "where",))
            self._add_sides([side], via, column.path if column else None)
            return
        source = ids.column_id(link.source, link.source_column)
        target = ids.column_id(self._id, column.path)
        column.statuses.add("traced")
        column.copy &= link.copy
        column.derives[source, via] = Derives(
            source, target, via, link.expression, link.copy, (), link.holds_value, None
        )

    def add_carried(self, carried: Carried) -> None:
        column = self._column(carried.path)
        column.statuses.add("traced" if carried.is_whole else "partial")
        column.copy &= carried.copy
        source = ids.column_id(carried.source, carried.source_path)
        target = ids.column_id(self._id, column.path)
        column.derives[source, carried.via] = Derives(
            source, target, carried.via, carried.source_path, carried.copy, (), True, None
        )

    def add_shard(self, shard: str, schema: TableSchema | None) -> None:
        """A wildcard takes each of its columns from every shard that has it."""
        index = PathIndex(schema)
        for column in self._columns.values():
            for leaf in index.under(column.path)[:1]:
                self.add_link(self._id, ColumnLink(shard, leaf, self._id, column.path, copy=True))

    def finish(
        self, unlisted: Iterable[str]
    ) -> tuple[list[HasColumn], list[Derives], list[Influences]]:
        for path in sorted(set(unlisted)):
            self._column(path)
        columns = [self._row(i, column) for i, column in enumerate(self._columns.values())]
        derives = [edge for column in self._columns.values() for edge in self._derives(column)]
        influences = []
        for (source, via), clauses in self._clauses.items():
            shaped = self._shaped[source, via]
            paths = () if None in shaped else tuple(sorted(filter(None, shaped)))
            influences.append(Influences(source, via, tuple(sorted(clauses)), paths))
        return columns, derives, influences

    def _column(self, path: str, kind: str = _UNKNOWN) -> _Column:
        column = self._columns.get(path.lower())
        if column is None:
            column = self._columns[path.lower()] = _Column(path, kind)
        return column

    def _add_sides(self, sides: Iterable[SideInput], via: str, path: str | None) -> None:
        for side in sides:
            key = (ids.column_id(side.table, side.path), via)
            self._clauses.setdefault(key, set()).update(side.clauses)
            self._shaped.setdefault(key, set()).add(path)

    def _status(self, column: _Column) -> Status:
        incomplete = self._blind or not column.statuses.isdisjoint(("partial", "untraced"))
        if column.derives:
            return "partial" if incomplete else "traced"
        if column.statuses and not incomplete:
            return "constant"
        return "untraced" if incomplete or self._fed else "origin"

    def _row(self, position: int, column: _Column) -> HasColumn:
        keys = self._asset.primary_key if self._asset else ()
        tagged = self._asset.policy_tags if self._asset else {}
        return HasColumn(
            column=ids.column_id(self._id, column.path),
            path=column.path,
            type=column.type,
            position=position,
            status=self._status(column),
            expression=None if column.derives else column.expression,
            primary_key=bool(keys) and any(ids.is_within(column.path, key) for key in keys),
            policy_tags=tuple(
                tag for path in tagged if ids.is_within(column.path, path) for tag in tagged[path]
            ),
        )

    def _derives(self, column: _Column) -> Iterable[Derives]:
        """A copy has one source across all writers, and goes through the wrappers of them all."""
        edges = column.derives.values()
        copy = column.copy and not self._blind and len({edge.source for edge in edges}) == 1
        wrappers = tuple(sorted({w for edge in edges for w in edge.wrappers})) if copy else ()
        for edge in edges:
            same = edge.copy == copy and edge.wrappers == wrappers
            yield edge if same else edge._replace(copy=copy, wrappers=wrappers)
