"""Turns an outline into cards and lines with their places, ready for the SVG template."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest
from math import ceil

from msgspec import Struct

from nistor import ids
from nistor.answers.lineage.columns import ColumnEdge
from nistor.estate.facts import Described
from nistor.model import PROCESS_TYPES
from nistor.server.console.column_rows import Row, rows_of
from nistor.server.console.column_trace import stops
from nistor.server.console.folding import Fold
from nistor.server.console.layout import Box, Pair, Point, arrange, curve
from nistor.server.console.outline import Outline
from nistor.server.console.view import View

# graph.html draws to these sizes.
HEAD = 48
ROW = 22
_MIN_WIDTH = 212
_MAX_WIDTH = 360
_NAME_LETTER = 8.2  # enough for the widest of the usual system fonts
_GAP = 24
_ERD_GAP = 130
_STEP_WIDTH = 84
_STEP_RADIUS = 13
_MAX_COLUMN_LINES = 1500
# In the ERD: a neighbour of this few columns starts open, and the rest show this many linked ones.
_FEW_COLUMNS = 4
_MAX_LINKED = 10
_MAX_LINKED_AT_ORIGIN = 20


class Card(Box, kw_only=True):
    key: str
    shape: str  # `card`, `step` or `fold`
    asset: Described | None = None
    label: str = ""
    href: str = ""
    toggle: str = ""  # the link that opens or shuts its columns
    is_open: bool = False
    rows: Sequence[Row] = ()
    hidden: int = 0  # the columns that no row stands for
    unfold: str = ""
    lit: bool = False
    hides_personal_data: bool = False

    def exit(self, right: bool, column: str | None) -> list[Point]:
        """How a line leaves: from the column's row, its shut struct's, or the head."""
        side = self.x + self.width * right
        if self.shape == "step":  # level as far as the side, to stay clear of the captions
            rim = self.x + self.width / 2 + (_STEP_RADIUS if right else -_STEP_RADIUS)
            return [(rim, self.level), (side, self.level)]
        row = self.row_of(column) if column else None
        return [(side, self.y + (min(HEAD, self.height) / 2 if row is None else _middle_of(row)))]

    def row_of(self, column: str) -> int | None:
        for index, row in enumerate(self.rows):
            inside = not (row.column or row.is_open) and ids.is_within(column, row.path)
            if inside or (row.column and row.path.lower() == column.lower()):
                return index
        return None


class Line(Struct, frozen=True):
    path: str
    kind: str
    title: str = ""


class Drawing(Struct):
    cards: list[Card]
    lines: list[Line]
    width: float
    height: float
    undrawn: int  # the ERD's column edges between these cards that have no line


def draw(found: Outline, view: View) -> Drawing:
    lit = found.trace.columns if found.trace else {}
    between = [e for e in found.column_edges if {e.source, e.target} <= found.assets.keys()]
    between = [edge for edge in between if edge.source != edge.target]
    linked = _linked(found, between) if view.erd else {}
    cards = {
        asset.id: _card(asset, found, lit.get(asset.id, set()), linked.get(asset.id, set()), view)
        for asset in found.assets.values()
    }
    for edge in found.trace.edges if found.trace else ():
        if edge.via in cards:
            cards[edge.via].lit = True
    edges = dict(found.edges)
    for fold in found.folds:
        if fold.node_id in cards:
            card = _fold(fold, cards, found, view)
            cards[card.key] = card
            pair = (fold.node_id, card.key)
            edges[pair if fold.side == "downstream" else (card.key, fold.node_id)] = "fold"
    routes = arrange(dict(cards), list(edges), _ERD_GAP if view.erd else _GAP)

    lines = [
        Line(curve(_points(cards, routes, list(pair))), kind)
        for pair, kind in edges.items()
        if kind != "key"
    ]
    drawn = [
        edge
        for edge in between
        if cards[edge.source].row_of(edge.source_column) is not None
        and cards[edge.target].row_of(edge.target_column) is not None
    ][:_MAX_COLUMN_LINES]
    lines += _column_lines(cards, routes, drawn, "column", direct=True)
    lines += _column_lines(cards, routes, found.keys, "key", direct=True)
    if found.trace:
        lines += _column_lines(cards, routes, found.trace.edges, "lit", direct=view.erd)
    return Drawing(
        sorted(cards.values(), key=lambda card: (card.x, card.y)),
        lines,
        max(card.x + card.width for card in cards.values()),
        max(card.y + card.height for card in cards.values()),
        len(between) - len(drawn),
    )


def _linked(found: Outline, edges: list[ColumnEdge]) -> dict[str, set[str]]:
    """The columns that each table of the ERD shows: its keys, and both ends of some edges."""
    linked: dict[str, set[str]] = defaultdict(set)
    for table, columns in found.columns.items():
        linked[table].update([c.name for c in columns if c.primary_key][:_MAX_LINKED])
    for key in found.keys:
        linked[key.source].add(key.source_column)
        linked[key.target].add(key.target_column)
    by_pair = defaultdict(list)
    for edge in edges:
        by_pair[edge.source, edge.target].append(edge)
    # The neighbours take turns, so that the first cannot use up the origin's rows.
    for edge in filter(None, chain.from_iterable(zip_longest(*by_pair.values()))):
        ends = {edge.source: edge.source_column, edge.target: edge.target_column}
        if all(
            column in linked[table]
            or len(linked[table])
            < (_MAX_LINKED_AT_ORIGIN if table == found.origin else _MAX_LINKED)
            for table, column in ends.items()
        ):
            for table, column in ends.items():
                linked[table].add(column)
    return linked


def _card(asset: Described, found: Outline, lit: set[str], linked: set[str], view: View) -> Card:
    href = ids.console_path(asset.id) + View(erd=view.erd, **view.walk).link().removesuffix("?")
    columns = found.columns.get(asset.id, [])
    card = Card(key=asset.id, shape="card", asset=asset, href=href, lit=bool(lit))
    if asset.type in PROCESS_TYPES and asset.id != found.origin and not lit:
        card.shape, card.narrow = "step", True
        card.width, card.height, card.port = _STEP_WIDTH, 42, _STEP_RADIUS
        return card
    if columns:
        small = view.erd and len(columns) <= _FEW_COLUMNS
        card.is_open = view.is_open(asset.id, small or asset.id == found.origin)
        card.toggle = view.toggle(asset.id, card.is_open)
    if card.is_open or lit or (view.erd and columns):
        card.rows, card.hidden = rows_of(asset.id, columns, lit, linked, view, card.is_open)
        card.unfold = view.unfold(f"columns:{asset.id}") if card.is_open else card.toggle
    drawn = {row.path for row in card.rows if row.column}
    card.hides_personal_data = any(c.personal_data and c.name not in drawn for c in columns)
    owner = None if asset.id == found.origin else asset.id
    for row in card.rows:
        row.href = view.link(column_name=row.path, column_of=owner, q="", page=1)
        if not row.column:
            row.toggle = view.toggle(f"{asset.id}#{row.path}", row.is_open)
    count = len(card.rows) + bool(card.hidden)
    on_path = [index for index, row in enumerate(card.rows) if row.lit and row.column]
    card.width = _width_for(asset.name, card.rows)
    card.port = _middle_of(on_path[0]) if on_path else HEAD / 2
    card.height = HEAD + (ROW * count + 8 if count else 0)
    return card


def _width_for(name: str, rows: Sequence[Row]) -> int:
    needs = [
        ceil(_NAME_LETTER * len(name)) + 73,
        *(7 * len(row.label) + 12 * row.level + 110 for row in rows),
    ]
    return min(max(_MIN_WIDTH, *needs), _MAX_WIDTH)


def _middle_of(row: int) -> float:
    return HEAD + 4 + ROW * row + ROW / 2


def _fold(fold: Fold, cards: dict[str, Card], found: Outline, view: View) -> Card:
    near, far = (0, 1) if fold.side == "downstream" else (1, 0)
    siblings = [cards[pair[far]] for pair in found.edges if pair[near] == fold.node_id]
    # Once the drawing is full, the rest are listed on the node's own page.
    listed = (
        ids.console_path(fold.node_id)
        + View(tab="details", as_of=view.as_of).link()
        + f"#{fold.side}"
    )
    return Card(
        key=f"/{fold.key}",  # no id has a slash
        shape="fold",
        label=f"+{fold.hidden:,} more",
        href=listed if found.is_full else view.unfold(fold.key),
        unfold=fold.node_id,
        narrow=bool(siblings) and all(sibling.narrow for sibling in siblings),
        width=_STEP_WIDTH,
        height=24,
        port=12,
    )


def _points(
    cards: dict[str, Card],
    routes: dict[Pair, list[Point]],
    passed: list[str],
    columns: tuple[str | None, str | None] = (None, None),
) -> list[Point]:
    points = []
    for pair in pairwise(passed):
        source, target = cards[pair[0]], cards[pair[1]]
        onward = source.x <= target.x
        points += source.exit(onward, columns[0] if pair[0] == passed[0] else None)
        # One bend in an empty layer would only pull every column's line through one point.
        bends = routes.get(pair, [])
        points += bends if len(set(bends)) > 1 else []
        points += target.exit(not onward, columns[1] if pair[1] == passed[-1] else None)[::-1]
    return points


def _column_lines(
    cards: dict[str, Card],
    routes: dict[Pair, list[Point]],
    edges: list[ColumnEdge],
    kind: str,
    direct: bool,
) -> list[Line]:
    lines: dict[str, Line] = {}
    for edge in edges:
        passed = [edge.source, edge.target] if direct else stops(edge)
        if edge.source == edge.target or not all(stop in cards for stop in passed):
            continue
        columns = (edge.source_column, edge.target_column)
        path = curve(_points(cards, routes, passed, columns))
        lines.setdefault(path, Line(path, kind, edge.expression or " → ".join(columns)))
        if len(lines) == _MAX_COLUMN_LINES:
            break
    return list(lines.values())
