"""Places boxes from left to right.

fast-sugiyama gives the layers, the order within each and the bends of long edges. It takes all
boxes to be one size, so their heights are fitted here.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from fast_sugiyama import from_edges
from msgspec import Struct

Point = tuple[float, float]
Pair = tuple[str, str]

_BOX_GAP = 16
_LINE_GAP = 7
_MAX_GAP = 110
_SWEEPS = 6
# Swapping neighbours removes a few more crossings, and is slow on a graph with more edges.
_MAX_TRANSPOSED = 150


class Box(Struct, kw_only=True):
    width: float = 0
    height: float = 0
    port: float = 0  # how far below its top is the point to line up with its neighbours
    narrow: bool = False  # narrow and wide boxes get alternate layers
    x: float = 0
    y: float = 0

    @property
    def level(self) -> float:
        return self.y + self.port


def arrange(boxes: dict[str, Box], edges: Sequence[Pair], gap: float) -> dict[Pair, list[Point]]:
    """Places the boxes, and widens each to its layer. Returns the bends of each edge."""
    number = {key: index for index, key in enumerate(boxes)}
    slots = list(boxes.values())
    forward = _without_cycles(len(slots), [(number[a], number[b]) for a, b in edges])
    chains = {}
    links: list[tuple[int, int]] = []
    for a, b in forward:
        chains[a, b] = [a, b]
        if slots[a].narrow == slots[b].narrow:
            chains[a, b].insert(1, len(slots))
            slots.append(Box())
        links += pairwise(chains[a, b])

    bends: dict[tuple[int, int], list[Box]] = {}
    top = 0.0
    for layers, segments, found in _components(slots, links):
        _spread(layers, segments)
        top = _settle(layers, segments, top, gap)
        bends |= found

    routes = {}
    for source, target in edges:
        a, b = number[source], number[target]
        chain = chains.get((a, b)) or chains.get((b, a), [])
        passed = [box for link in pairwise(chain) for box in (*bends[link], slots[link[1]])][:-1]
        points = [(x, box.y) for box in passed for x in (box.x, box.x + box.width)]
        routes[source, target] = points if (a, b) in chains else points[::-1]
    return routes


def _without_cycles(count: int, edges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Turns round the edges that lead back, in a search that starts at the sources."""
    after = defaultdict(list)
    for a, b in edges:
        after[a].append(b)
    fed = {b for _, b in edges}
    finished: dict[int, int] = {}
    seen = set()
    for start in sorted(range(count), key=fed.__contains__):
        stack = [] if start in seen else [start]
        while stack:
            seen.add(stack[-1])
            following = next((b for b in after[stack[-1]] if b not in seen), None)
            if following is None:
                finished[stack.pop()] = len(finished)
            else:
                stack.append(following)
    turned = ((a, b) if finished[a] > finished[b] else (b, a) for a, b in edges if a != b)
    return list(dict.fromkeys(turned))


def _components(
    slots: list[Box], links: list[tuple[int, int]]
) -> Iterator[tuple[list[list[Box]], list[tuple[Box, Box]], dict[tuple[int, int], list[Box]]]]:
    """For each connected part: its layers, the segments between them, and each link's bends."""
    for linked in _connected(len(slots), links):
        # The library numbers its bends from the count of a part's nodes. So it gets one part at a
        # time, numbered with no gaps, or a bend could take the number of a box.
        dense = {slot: index for index, slot in enumerate(linked)}
        edges = [(dense[a], dense[b]) for a, b in links if a in dense]
        if not edges:
            yield [[slots[linked[0]]]], [], {}
            continue
        [(positions, _, _, found)] = from_edges(edges, transpose=len(links) <= _MAX_TRANSPOSED)
        segments = [(int(a), int(b)) for a, b in found or ()]
        places = {int(node): place for node, place in positions}
        box = {node: slots[linked[node]] if node < len(linked) else Box() for node in places}
        layers = defaultdict(list)
        for node in sorted(places, key=lambda node: (-places[node][1], -places[node][0])):
            layers[places[node][1]].append(box[node])
        following = dict(segments)
        bends = {}
        for start, end in (segment for segment in segments if segment[0] < len(linked)):
            passed = []
            while end >= len(linked):
                passed.append(box[end])
                end = following[end]
            bends[linked[start], linked[end]] = passed
        yield list(layers.values()), [(box[a], box[b]) for a, b in segments], bends


def _connected(count: int, links: list[tuple[int, int]]) -> list[list[int]]:
    """The slots of each connected part, with the lone ones last."""
    parts = {slot: {slot} for slot in range(count)}
    for a, b in links:
        if parts[a] is not parts[b]:
            parts[a] |= parts[b]
            parts |= dict.fromkeys(parts[b], parts[a])
    found = [sorted(part) for slot, part in parts.items() if slot == min(part)]
    return sorted(found, key=lambda part: len(part) == 1)


def _spread(layers: list[list[Box]], segments: list[tuple[Box, Box]]) -> None:
    """Moves each box towards its neighbours, keeping the order of its layer."""
    before: dict[int, list[Box]] = defaultdict(list)
    after: dict[int, list[Box]] = defaultdict(list)
    for a, b in segments:
        after[id(a)].append(b)
        before[id(b)].append(a)

    def align(layer: list[Box], *sides: dict[int, list[Box]]) -> None:
        near = [[n for side in sides for n in side[id(box)]] or [box] for box in layer]
        levels = (fmean(box.level for box in boxes) for boxes in near)
        _pack(layer, [level - box.port for box, level in zip(layer, levels, strict=True)])

    for layer in layers:
        align(layer)
    for layer in [*layers, *reversed(layers)] * _SWEEPS:
        align(layer, before, after)
    # Working outwards from the tallest layer straightens the chains that hang on it.
    tallest = max(range(len(layers)), key=lambda n: sum(b.height + _BOX_GAP for b in layers[n]))
    for layer in layers[tallest + 1 :]:
        align(layer, before)
    for layer in reversed(layers[:tallest]):
        align(layer, after)


def _pack(layer: list[Box], wanted: list[float]) -> None:
    """The places nearest to those wanted at which nothing overlaps (pooled adjacent violators)."""
    offsets = [0.0]
    for above, below in pairwise(layer):
        gap = _BOX_GAP if above.height or below.height else _LINE_GAP
        offsets.append(offsets[-1] + above.height + gap)
    pools: list[tuple[float, int]] = []
    for place, offset in zip(wanted, offsets, strict=True):
        total, count = place - offset, 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            previous = pools.pop()
            total, count = total + previous[0], count + previous[1]
        pools.append((total, count))
    shifts = (total / count for total, count in pools for _ in range(count))
    for box, offset, shift in zip(layer, offsets, shifts, strict=True):
        box.y = offset + shift


def _settle(
    layers: list[list[Box]], segments: list[tuple[Box, Box]], top: float, gap: float
) -> float:
    """Sets the layers side by side, below `top`. Returns where the next part may start."""
    climb: dict[int, float] = defaultdict(float)
    for a, b in segments:
        climb[id(a)] = max(climb[id(a)], abs(a.level - b.level))
    boxes = [box for layer in layers for box in layer]
    shift, left = top - min(box.y for box in boxes), 0.0
    for layer in layers:
        width = max(box.width for box in layer)
        for box in layer:
            box.x, box.y, box.width = round(left), round(box.y + shift), width
        # Steep lines need more room to be told apart.
        left += width + max(gap, min(max(climb[id(box)] for box in layer) / 4, _MAX_GAP))
    return max(box.y + box.height for box in boxes) + 3 * _BOX_GAP


def curve(points: Sequence[Point]) -> str:
    """An SVG path that leaves and meets each point level."""
    path = [f"M{points[0][0]:g} {points[0][1]:g}"]
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (x0 + x1) / 2
        path.append(
            f"H{x1:g}" if y0 == y1 else f"C{middle:g} {y0:g} {middle:g} {y1:g} {x1:g} {y1:g}"
        )
    return "".join(path)
