"""One project under two names, as with development and production."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from nistor import ids
from nistor.model import Asset, ColumnLink, Field, Query, Report, Routine, Script
from nistor.sources.common.names import rename_tables


class Aliases:
    """Renames tables as reports are merged, so that all that follows knows one name for each."""

    def __init__(self, projects: Mapping[str, str]) -> None:
        self._projects = projects

    def name(self, node: str) -> str:
        for alias, project in self._projects.items() if ids.is_table(node) else ():
            if node.startswith(f"{alias}.") and node.count(".") >= alias.count(".") + 2:
                return project + node.removeprefix(alias)
        return node

    def applied(self, report: Report) -> tuple[Report, list[Asset]]:
        """The report, and apart from it the tables that it knows only under an alias."""
        if not self._projects:
            return report, []
        own = (self._asset(asset) for asset in report.assets if self.name(asset.id) == asset.id)
        others = [self._asset(asset) for asset in report.assets if self.name(asset.id) != asset.id]
        scripts, routines = map(self._script, report.scripts), map(self._routine, report.routines)
        renamed = replace(report, assets=(*own,), scripts=(*scripts,), routines=(*routines,))
        return replace(renamed, queries=tuple(map(self._query, report.queries))), others

    def _names(self, nodes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.name, nodes)))

    def _project(self, project: str | None) -> str | None:
        return project and self._projects.get(project, project)

    def _sql(self, sql: str) -> str:
        if not (named := [alias for alias in self._projects if alias in sql]):
            return sql
        # A BI view has thousands of lines with dotted names, and few of them name a table.
        lines = re.compile(rf"^.*(?:{'|'.join(map(re.escape, named))}).*", re.MULTILINE)
        return lines.sub(lambda line: rename_tables(line[0], self.name, None), sql)

    def _link(self, link: ColumnLink) -> ColumnLink:
        return replace(link, source=self.name(link.source), target=self.name(link.target))

    def _asset(self, old: Asset) -> Asset:
        return replace(
            old,
            id=self.name(old.id),
            upstream=self._names(old.upstream),
            downstream=self._names(old.downstream),
            suggested_upstream=self._names(old.suggested_upstream),
            column_links=tuple(map(self._link, old.column_links)),
            foreign_keys=tuple(replace(k, table=self.name(k.table)) for k in old.foreign_keys),
        )

    def _script(self, old: Script) -> Script:
        return replace(
            old,
            id=self.name(old.id),
            sql=self._sql(old.sql),
            default_project=self._project(old.default_project),
            outputs=tuple(replace(each, table=self.name(each.table)) for each in old.outputs),
            depends_on=self._names(old.depends_on),
            fields=old.fields if old.by_field else tuple(map(self._field, old.fields)),
        )

    def _field(self, old: Field) -> Field:
        return replace(old, uses=tuple(replace(u, asset=self.name(u.asset)) for u in old.uses))

    def _query(self, old: Query) -> Query:
        tables = {"referenced": self._names(old.referenced), "writes": self._names(old.writes)}
        return replace(old, script=self._script(old.script), **tables)

    def _routine(self, old: Routine) -> Routine:
        project = self._project(old.default_project)
        return replace(
            old, name=self.name(old.name), sql=self._sql(old.sql), default_project=project
        )
