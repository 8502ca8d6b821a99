from itertools import combinations

from hypothesis import example, given
from hypothesis import strategies as st

from nistor.server.console.folding import MAX_DRAWN, Selection
from nistor.server.console.layout import Box, arrange

NAMES = [str(number) for number in range(14)]
EDGES = st.lists(
    st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)), max_size=40, unique=True
)
SIZES = st.lists(st.tuples(st.integers(20, 400), st.booleans()), min_size=14, max_size=14)


def boxes_of(sizes):
    return {
        name: Box(width=80 if narrow else 200, height=height, port=10, narrow=narrow)
        for name, (height, narrow) in zip(NAMES, sizes, strict=True)
    }


@given(EDGES, SIZES)
def test_no_two_boxes_overlap_whatever_the_cycles(edges, sizes):
    boxes = boxes_of(sizes)
    assert set(arrange(boxes, edges, 20)) == set(edges)
    for a, b in combinations(boxes.values(), 2):
        beside = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert beside or a.y + a.height <= b.y or b.y + b.height <= a.y


@given(EDGES, SIZES)
@example([("0", "4"), ("1", "2"), ("1", "3"), ("2", "3")], [(20, True)] + [(20, False)] * 13)
def test_without_cycles_every_edge_runs_left_to_right(edges, sizes):
    boxes = boxes_of(sizes)
    for (source, target), bends in arrange(boxes, [(a, b) for a, b in edges if a < b], 20).items():
        across = [boxes[source].x + boxes[source].width, *(x for x, _ in bends), boxes[target].x]
        assert across == sorted(across)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 60)), max_size=200))
def test_whatever_is_not_drawn_is_counted_in_a_fold(numbers):
    edges = {(str(a), str(b)) for a, b in numbers}
    selection = Selection([])
    selection.spread("0", {"downstream": edges})
    hidden = {fold.node_id: fold.hidden for fold in selection.folds()}
    assert len(selection.shown) <= MAX_DRAWN
    for node in selection.shown:
        unseen = {b for a, b in edges if a == node and b not in selection.shown}
        assert hidden.get(node, 0) == len(unseen)
