"""An earlier generation, which answers the same queries as today's.

Most assets are as they were, and Cypher still answers for those. The others are taken back through
their stored steps. An edge belongs to the asset that it ends at, so each edge comes from just one
of the two. Walks go a hop at a time, since they cross between them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import count
from typing import Any

import msgspec

from nistor.history import versions
from nistor.history.versions import Outline, Version, possible_owners
from nistor.ids import column_id
from nistor.store.database import Generation, Row
from nistor.store.queries import query

Rows = list[list[Any]]
Ids = Collection[str]
Hop = Callable[[set[str]], Iterable[str]]


class Past(Generation):
    """`place` is the generation's place in the history, and `number` what it was called then.

    The method `_read_NAME` stands for `cypher/read/NAME.cypher`, and gives the same rows. Rules,
    flags and the ledger have no generations, so their queries read the present.
    """

    def __init__(self, today: Generation, place: int, number: int) -> None:
        self.number = number
        self._today = today
        self._place = place
        self._versions: dict[str, Version] = {}
        # None for an asset that did not exist yet.
        self._changed: dict[str, Outline | None] = {
            asset: outline and versions.unpack_outline(outline)
            for asset, outline in today.value("history/outlines", then=place)
        }
        self._outlines = {asset: found for asset, found in self._changed.items() if found}

    def rows(self, name: str, /, max_depth: int | None = None, **parameters: Any) -> list[Row]:
        folder, _, file = name.partition("/")
        if folder == "history":
            parameters["g"] = self._place  # so that its own history ends with it
        if folder != "read" or not ("$g" in query(name) or file == "health"):
            return self._today.rows(name, max_depth, **parameters)
        if max_depth:
            parameters["depth"] = max_depth
        rows: list[Row] = getattr(self, f"_read_{file}")(**parameters)
        return rows

    def _same(self, ids: Iterable[str]) -> list[str]:
        return [asset for asset in ids if asset not in self._changed]

    def _earlier(self, ids: Iterable[str]) -> list[Version]:
        """Those among `ids` that existed then and have changed since."""
        wanted = [asset for asset in dict.fromkeys(ids) if asset in self._outlines]
        for chunk in versions.chunks([asset for asset in wanted if asset not in self._versions]):
            latest = versions.published(self._today, chunk)
            for row in self._today.rows("history/undo", ids=chunk, then=self._place):
                if version := versions.rewound(row["id"], latest.get(row["id"]), row["steps"]):
                    self._versions[row["id"]] = version
        return [self._versions[asset] for asset in wanted]

    # Assets

    def _read_health(self) -> list[Row]:
        return self._today.rows("history/health", then=self._place) or self._today.rows(
            "read/health"
        )

    def _read_assets(self, ids: Ids) -> list[Row]:
        rows = self._today.rows("read/assets", ids=self._same(ids))
        by_id = {row["id"]: row for row in (*rows, *map(_card, self._earlier(ids)))}
        return [by_id[asset] for asset in ids if asset in by_id]

    def _read_owners_of(self, ids: Ids) -> list[Row]:
        rows = self._today.value("read/owners_of", ids=self._same(ids))
        return _one(rows + [[v.id, v.facts.owners] for v in self._earlier(ids) if v.facts.owners])

    def _read_whole_assets(self, ids: Ids) -> list[Row]:
        rows = self._today.rows("read/whole_assets", ids=self._same(ids))
        for version in self._earlier(ids):
            edges = msgspec.structs.asdict(version.edges)
            stored = {k: [e._asdict() | {"element": ""} for e in edges[k]] for k in edges}
            rows.append(_card(version) | {"gaps": version.gaps} | stored)
        return rows

    def _read_search_assets(self, longest: str, **parameters: Any) -> list[Row]:
        rows = self._today.value("read/search_assets", longest=longest, **parameters)
        earlier = [
            [asset, found.type, found.name]
            for asset, found in self._outlines.items()
            if all(w in f"{asset} {found.name}".lower() for w in (longest, *parameters["words"]))
        ]
        same = [row for row in rows if row[0] not in self._changed]
        return _one(same + earlier[: parameters["candidates"]])

    # Edges between assets

    @cached_property
    def _earlier_readers(self) -> dict[str, Rows]:
        readers = defaultdict(list)
        for asset, found in self._outlines.items():
            for source, starred, traced in found.feeds:
                readers[source].append([source, asset, starred, traced, bool(found.gaps)])
        return readers

    @cached_property
    def _triggers(self) -> list[tuple[str, str]]:
        """Today's, between the assets that existed then."""
        edges = self._today.value("operations/trigger_edges", rule=None)
        later = self._changed.keys() - self._outlines.keys()
        return [
            (trigger, target)
            for _, trigger, target in edges
            if trigger != target and not {trigger, target} & later
        ]

    def _read_readers(self, ids: Ids) -> list[Row]:
        rows = self._today.value("read/readers", ids=list(ids))
        earlier = [row for asset in ids for row in self._earlier_readers.get(asset, ())]
        return _one([row for row in rows if row[1] not in self._changed] + earlier)

    def _read_feeders(self, ids: Ids) -> list[Row]:
        same = self._today.value("read/feeders", ids=self._same(ids))
        earlier = (self._outlines[asset].feeds for asset in ids if asset in self._outlines)
        return _one(list({*same, *(edge.source for feeds in earlier for edge in feeds)}))

    def _read_suggested(self, ids: Ids) -> list[Row]:
        rows, asked = self._today.value("read/suggested", ids=ids), set(ids)
        earlier = ([s, asset] for asset, found in self._outlines.items() for s in found.suggests)
        same = [row for row in rows if row[1] not in self._changed]
        return _one(same + [row for row in earlier if asked.intersection(row)])

    def _read_origins(self, ids: Ids, rules: bool) -> list[Row]:
        same = self._today.value("read/origins", ids=self._same(ids), rules=False)
        rows = {row[0]: row for row in same}
        for asset in filter(self._outlines.__contains__, ids):
            found = self._outlines[asset]
            fed_by = [edge.source for edge in found.feeds]
            rows[asset] = [asset, found.type, found.name, 0, found.gaps, fed_by, None]
        for trigger, target in self._triggers if rules else ():
            if target in rows:
                rows[target][-1] = [*(rows[target][-1] or ()), trigger]
        return _one([rows[asset] for asset in ids if asset in rows])

    def _fed(self, ids: set[str], rules: bool) -> set[str]:
        fed = {row[1] for row in self.value("read/readers", ids=ids)}
        return fed.union(target for by, target in (self._triggers if rules else ()) if by in ids)

    def _feeding(self, ids: set[str], rules: bool) -> set[str]:
        feeding = set(self.value("read/feeders", ids=ids))
        return feeding.union(
            by for by, target in (self._triggers if rules else ()) if target in ids
        )

    def _read_descendants(self, rules: bool, **walk: Any) -> list[Row]:
        return self._walk(lambda ids: self._fed(ids, rules), rules, **walk)

    def _read_ancestors(self, rules: bool, **walk: Any) -> list[Row]:
        return self._walk(lambda ids: self._feeding(ids, rules), rules, **walk)

    def _walk(
        self, hop: Hop, rules: bool, ids: Ids, excluded: Ids, depth: int | None = None
    ) -> list[Row]:
        # An origin counts as reached if it lies beyond another, so each has its own search.
        depths = dict.fromkeys(set(hop(set(ids))).difference(excluded), 1)
        for origin in ids if depth != 1 else ():
            for node, steps in _breadth_first(hop, [origin], excluded, depth).items():
                depths[node] = min(steps, depths.get(node, steps))
        rows = self.value("read/origins", ids=list(depths), rules=rules)
        return _one([[*row[:3], depths[row[0]], *row[4:]] for row in rows])

    def _read_beyond(self, frontier: Ids, reached: Ids, rules: bool, limit: int) -> list[Row]:
        return _one(list(self._fed(set(frontier), rules).difference(reached))[:limit])

    # Columns

    def _read_columns(self, ids: Ids) -> list[Row]:
        rows = self._today.rows("read/columns", ids=self._same(ids))
        earlier = [version for version in self._earlier(ids) if version.edges.has_column]
        columns = [column.column for version in earlier for column in version.edges.has_column]
        flags = {row["id"]: row for row in self._today.rows("flags/of", ids=columns)}

        def flagged(column: str, flag: str, otherwise: bool) -> bool:
            given = flags.get(column, {}).get(flag)
            return otherwise if given is None else bool(given)

        for version in earlier:
            listed = [
                [
                    *(c.path, c.type, c.status, c.expression, list(c.policy_tags)),
                    flagged(c.column, "primary_key", c.primary_key),
                    flagged(c.column, "personal_data", bool(c.policy_tags)),
                ]
                for c in sorted(version.edges.has_column, key=lambda column: column.position)
            ]
            rows.append({"id": version.id, "columns": listed})
        return rows

    def _read_column_details(self, ids: Ids) -> list[Row]:
        rows = self._today.value("read/column_details", ids=list(ids))
        rows, asked = [row for row in rows if row[1] not in self._changed], set(ids)
        for version in self._earlier(owner for id_ in ids for owner in possible_owners(id_)):
            into = defaultdict(list)
            for d in version.edges.derives:
                into[d.target].append([d.source, d.via, d.expression, d.copy, list(d.wrappers)])
            rows += [
                [c.column, version.id, c.path, c.type, c.status, into[c.column]]
                for c in version.edges.has_column
                if c.column in asked
            ]
        return _one(rows)

    def _read_column_sources(self, ids: Ids, sources: Ids | None) -> list[Row]:
        columns = self.rows("read/columns", ids=ids)
        targets = [column_id(row["id"], column[0]) for row in columns for column in row["columns"]]
        found = self.value("read/column_details", ids=targets)
        inputs = {edge[0] for row in found for edge in row[5]}
        named = {row[0]: row[1:3] for row in self.value("read/column_details", ids=inputs)}
        rows = [[*named[edge[0]], *row[1:3], *edge[1:]] for row in found for edge in row[5]]
        return _one([row for row in rows if sources is None or row[0] in sources])

    def _read_column_uses(self, ids: Ids) -> list[Row]:
        uses: dict[str, Rows] = {column: [[], [], []] for column in ids}
        for column, flows, sides, named in self._today.value("read/column_uses", ids=list(ids)):
            uses[column] = [
                [row for row in rows if row[owner] not in self._changed]
                for rows, owner in ((flows, 1), (sides, 1), (named, 0))
            ]
        tables = {owner for column in ids for owner in possible_owners(column)}
        users = (asset for asset, found in self._outlines.items() if tables & set(found.uses))
        for version in self._earlier(users):
            asset, edges = version.id, version.edges
            paths = {column.column: column.path for column in edges.has_column}
            for d in (edge for edge in edges.derives if edge.source in uses):
                uses[d.source][0].append([d.via, asset, paths[d.target], d.line])
            for i in (edge for edge in edges.influences if edge.source in uses):
                uses[i.source][1].append([i.via, asset, list(i.columns), list(i.clauses)])
            for n in (edge for edge in edges.named_by if edge.source in uses):
                uses[n.source][2].append([asset, n.paths, n.clauses, n.lines])
        return _one([[column, *found] for column, found in uses.items()])

    def _into(self, columns: Ids) -> Rows:
        """The edges that end at the columns: target, source, via, expression, copy, wrappers."""
        rows = self.value("read/column_details", ids=columns)
        return [[row[0], *edge] for row in rows for edge in row[5]]

    def _out_of(self, columns: Ids) -> list[tuple[str, str]]:
        """The target and the `via` of each edge that starts at the columns."""
        rows = self.value("read/column_uses", ids=columns)
        return [(column_id(asset, path), via) for row in rows for via, asset, path, _ in row[1]]

    def _read_column_ancestors(
        self, ids: Ids, excluded: Ids, depth: int | None = None
    ) -> list[Row]:
        def hop(columns: Ids) -> list[str]:
            return [edge[1] for edge in self._into(columns) if edge[2] not in excluded]

        return _one(list(_breadth_first(hop, ids, excluded, depth).items()))

    def _read_column_descendants(
        self, ids: Ids, excluded: Ids, depth: int | None = None
    ) -> list[Row]:
        def hop(columns: Ids) -> list[str]:
            return [target for target, via in self._out_of(columns) if via not in excluded]

        return _one(list(_breadth_first(hop, ids, excluded, depth).items()))

    def _read_column_path(self, source: str, target: str) -> list[Row]:
        def into(columns: Ids) -> list[str]:
            return [edge[1] for edge in self._into(columns)]

        distances = _breadth_first(into, [target]) | {target: 0}
        path = [source] if source in distances else []
        while path and path[-1] != target:
            nearer = distances[path[-1]] - 1
            path.append(min(c for c, _ in self._out_of(path[-1:]) if distances.get(c) == nearer))
        return _one(path) if path else []

    def _read_same_field(self, id: str, kinds: Ids, limit: int) -> list[Row]:
        def hop(columns: set[str]) -> Iterable[str]:
            edges = self._into(columns.union(target for target, _ in self._out_of(columns)))
            copies = (edge[:2] for edge in edges if edge[4] and set(edge[5]).issubset(kinds))
            return (end for ends in copies if columns.intersection(ends) for end in ends)

        distances = _breadth_first(hop, [id])
        nearest = sorted(distances, key=lambda column: (distances[column], column))[:limit]
        named = {row[0]: row[1:3] for row in self.value("read/column_details", ids=nearest)}
        return _one([[*named[column], distances[column]] for column in nearest])


def _breadth_first(
    hop: Hop, origins: Ids, excluded: Ids = (), depth: int | None = None
) -> dict[str, int]:
    """How far away each node is, but for the origins."""
    depths: dict[str, int] = {}
    frontier, seen = set(origins), {*origins, *excluded}
    for step in range(1, depth + 1) if depth else count(1):
        if not (frontier := set(hop(frontier)) - seen):
            break
        seen |= frontier
        depths |= dict.fromkeys(frontier, step)
    return depths


def _one(value: object) -> list[Row]:
    return [{"rows": value}]


def _card(version: Version) -> Row:
    facts = msgspec.json.encode(version.facts).decode()
    return {"id": version.id, "type": version.type, "name": version.name, "facts": facts}
