"""During a publish, two generations stand side by side, and every read must pick one.

The filter is written out in each query, so that the query can be pasted into Neo4j Browser.
"""

import re

import pytest

from nistor.store.queries import all_queries

EDGE = re.compile(r"\[(\w*):([A-Z_|]+)(\*?)")
OWN_GENERATION = re.compile(r"(?<![$\w])g\b")  # in a query that reads the number itself
VERSIONED = {"FEEDS", "DERIVES", "HAS_COLUMN", "INFLUENCES", "NAMED_BY", "SUGGESTS"}
# The publisher sees every generation, and Browser's queries are for a graph at rest.
READS = {
    name: re.sub(r"\s+", " ", re.sub(r"//.*", "", OWN_GENERATION.sub("$g", text)))
    for name, text in all_queries().items()
    if not name.startswith(("publish/", "schema/", "browser/"))
}
EXEMPT = {
    "ledger/streamed": ["asset n"],  # the caller's ids come from a walk of the same generation
    "operations/example_node": ["edge FEEDS"],  # only ranks the suggestions
    # A TRIGGERS edge has no generation of its own.
    "operations/add_trigger_edges": ["asset trigger", "asset target"],
    "operations/trigger_edges": ["asset trigger", "asset target"],
}


def unfiltered(text):
    """Each pattern needs a filter of its own on its variable. A walk's variable is `r`."""

    def take(variable):
        nonlocal left
        since = rf"\b{variable}\.since <= \$g"
        short = rf"coalesce\({variable}\.until, \$g \+ 1\) > \$g AND {since}"
        long = rf"{since} AND \({variable}\.until IS NULL OR {variable}\.until > \$g\)"
        left, found = re.subn(f"{short}|{long}", "", left, count=1)
        return found

    left, missing, has_edges = text, [], False
    for variable, types, is_walk in EDGE.findall(text):
        if VERSIONED.intersection(types.split("|")):
            has_edges = True
            if not take("r" if is_walk else variable or "none"):
                missing.append(f"edge {types}")
    # An asset that is reached through a visible edge is visible.
    assets = [] if has_edges and "{id:" in text else re.findall(r"\((\w+):Asset\b", text)
    return missing + [f"asset {variable}" for variable in assets if not take(variable)]


def test_no_read_of_lineage_lacks_the_filter():
    found = {name: missing for name, text in READS.items() if (missing := unfiltered(text))}
    assert found == EXEMPT


@pytest.mark.parametrize("name", ["read/column_uses", "read/descendants", "read/list_assets"])
def test_a_lost_filter_is_noticed(name):
    assert unfiltered(READS[name].replace(".since <= $g", ".since > 0", 1))
