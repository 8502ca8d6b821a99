"""Chooses the part of a graph that is drawn. The rest folds into "+N more"."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nistor.answers.lineage.walk import Side
from nistor.server.console.layout import Pair

MAX_DRAWN = 300
_FIRST_DRAWN = 90
_FIRST_FAN = 8
_FAN = 5
_LEVEL = 14
_UNFOLDED = 20


class Fold(NamedTuple):
    node_id: str
    side: Side
    hidden: int

    @property
    def key(self) -> str:
        return f"{self.side}:{self.node_id}"


class Selection:
    def __init__(self, unfolded: Sequence[str]) -> None:
        self.shown: dict[str, None] = {}
        self._unfolded = Counter(unfolded)
        self._neighbours: dict[tuple[str, Side], set[str]] = defaultdict(set)

    @property
    def is_full(self) -> bool:
        return len(self.shown) >= MAX_DRAWN

    def spread(self, start: str, edges: dict[Side, Iterable[Pair]]) -> None:
        """Shows what lies nearest to `start`, a level at a time on each side."""
        self.shown[start] = None
        beyond: dict[tuple[str, Side], set[str]] = defaultdict(set)
        for side, pairs in edges.items():
            for source, target in pairs:
                near, far = (target, source) if side == "upstream" else (source, target)
                beyond[near, side].add(far)
        level = [(start, side) for side in edges]
        seen, fan = set(level), _FIRST_FAN
        while level:
            room = dict.fromkeys(edges, _LEVEL)
            following = []
            for node, side in level:
                self._neighbours[node, side] |= beyond[node, side]
                room[side] -= self._show(node, side, beyond[node, side], min(fan, room[side]))
                reached = [(far, side) for far in sorted(beyond[node, side]) if far in self.shown]
                following += [step for step in reached if step not in seen]
                seen.update(reached)
            level, fan = following, _FAN

    def folds(self) -> list[Fold]:
        folds = (
            Fold(node, side, len(neighbours - self.shown.keys()))
            for (node, side), neighbours in self._neighbours.items()
        )
        return [fold for fold in folds if fold.hidden]

    def _show(self, node: str, side: Side, neighbours: set[str], fan: int) -> int:
        hidden = sorted(neighbours - self.shown.keys())
        usual = max(0, min(fan, _FIRST_DRAWN - len(self.shown)))
        count = usual + _UNFOLDED * self._unfolded[Fold(node, side, 0).key]
        # A fold takes as much room as the one node that it would hide.
        count = len(hidden) if len(hidden) <= count + 1 else count
        taken = hidden[: min(count, max(0, MAX_DRAWN - len(self.shown)))]
        self.shown |= dict.fromkeys(taken)
        return min(len(taken), usual)
