from hypothesis import given
from hypothesis import strategies as st

from nistor.answers.lineage.walk import Edge
from nistor.answers.writes.spread import Group, Spread

TABLES = "abcdef"
WRITES = st.lists(
    st.tuples(st.sampled_from("o" + TABLES), st.sampled_from(TABLES)), min_size=5, max_size=25
)


def spread_of(writes):
    """The writes happen one after the other, each from a source to a table."""
    groups = [Group(t, [s], [], True, 1, 1, [time]) for time, (s, t) in enumerate(writes)]
    return Spread("o", [Edge(*write) for write in writes], set(TABLES), groups)


@given(WRITES)
def test_arrivals_are_those_of_replaying_the_writes(writes):
    replayed = {"o": 0}
    for time, (source, table) in enumerate(writes):
        if source in replayed:
            replayed.setdefault(table, time)
    assert spread_of(writes).confirmed(0) == replayed


@given(WRITES)
def test_no_table_is_rebuilt_before_its_source_unless_they_feed_each_other(writes):
    spread = spread_of(writes)
    arrivals = {table: time for table, time in spread.confirmed(0).items() if table != "o"}
    order = spread.in_order(arrivals)
    feeds = set(writes)
    for _ in TABLES:
        feeds |= {(a, d) for a, b in feeds for c, d in feeds if b == c}
    assert sorted(order) == sorted(arrivals)
    for position, table in enumerate(order):
        for later in order[position + 1 :]:
            if (later, table) in feeds:
                assert (table, later) in feeds
                assert arrivals[table] < arrivals[later]
