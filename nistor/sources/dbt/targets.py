"""Gives dbt's tables the names that they have in production.

A manifest names them only for the target that it was compiled for, and in CI that is seldom
production. Left so, no consumer outside the project would match, and every change would pass.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from nistor.model import Asset, Report, Script
from nistor.sources.common.names import rename_tables
lazy from nistor.sources.dbt.reader import NAMING, NODE


def production_names(
    base: Sequence[Report], head: Sequence[Report], deployed: Sequence[Report]
) -> Callable[[Report], Report]:
    """The base follows the server. The head follows the base, unless the change moves a table."""
    live, old, new = _tables(deployed), _tables(base), _tables(head)
    names = {old[node].id: live[node].id for node in old.keys() & live.keys()}
    for node in old.keys() & new.keys():
        naming = old[node].properties.get(NAMING)
        if naming and naming == new[node].properties.get(NAMING):
            names[new[node].id] = names.get(old[node].id, old[node].id)
    return partial(_renamed, {given: wanted for given, wanted in names.items() if given != wanted})


def _tables(reports: Iterable[Report]) -> dict[str, Asset]:
    assets = (asset for report in reports for asset in report.assets)
    return {asset.properties[NODE]: asset for asset in assets if NODE in asset.properties}


def _renamed(names: Mapping[str, str], report: Report) -> Report:
    def name(table: str) -> str:
        return names.get(table, table)

    def asset(old: Asset) -> Asset:
        return replace(old, id=name(old.id), upstream=tuple(map(name, old.upstream)))

    def script(old: Script) -> Script:
        outputs = tuple(replace(output, table=name(output.table)) for output in old.outputs)
        sql = rename_tables(old.sql, name, old.default_project)
        return replace(old, sql=sql, outputs=outputs, depends_on=tuple(map(name, old.depends_on)))

    if not names:
        return report
    assets, scripts = tuple(map(asset, report.assets)), tuple(map(script, report.scripts))
    return replace(report, assets=assets, scripts=scripts)
