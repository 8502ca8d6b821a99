"""Says how many of a prepared corpus's column edges its raw checkout gives.

`python -m benchmarks.raw_checkout CHECKOUT CORPUS PROJECT`, after `nistor init CHECKOUT`.
"""

import sys
from collections import Counter
from pathlib import Path

from benchmarks.harness import print_table
from nistor.check.states import read_reports
from nistor.estate.estate import Estate
from nistor.estate.nodes import build_edges, describe
from nistor.estate.plan import Plan
from nistor.estate.reports import merge
from nistor.sources.load import load_workspace

_SHOWN = 12


def column_edges(folder: Path, project: str) -> set[tuple[str, str]]:
    plan = Plan(Estate(merge(read_reports(load_workspace(folder, project)))), lambda *_: ())
    built = (build_edges(plan, describe(plan, node)) for node in plan.nodes)
    return {(edge.source, edge.target) for edges in built for edge in edges.derives}


def main(checkout: str, corpus: str, project: str) -> None:
    raw, prepared = (column_edges(Path(folder), project) for folder in (checkout, corpus))
    shared = len(raw & prepared)
    figures = [f"{len(prepared):,}", f"{len(raw):,}", f"{shared:,} ({shared / len(prepared):.1%})"]
    print_table([["Prepared", "Raw", "Of the prepared, in the raw"], figures])
    lost = Counter(target.rpartition("#")[0] for _, target in prepared - raw)
    rows = [[table, f"{count:,}"] for table, count in lost.most_common(_SHOWN)]
    print_table([["Table", "Edges that the raw checkout lacks"], *rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
