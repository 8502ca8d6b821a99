"""Measures the SQL engine beside bare parsing and its peers.

    python -m benchmarks.engine FOLDER [--default-project P] [--cases FILE] [--python TOOL=PATH ...]

FOLDER holds `catalog.json` and `.sql` files. Each tool runs in a fresh process, which may be
another environment's Python, and its time includes preparing the catalog but not imports.
`command` is the whole of `nistor lineage --jobs 1`, from its start to the last byte of its JSON.

FILE lists cases: `[{"name", "sql", "catalog": {TABLE: {COLUMN: TYPE}}, "expect": {TABLE: {COLUMN:
["TABLE:COLUMN", ...]}}}]`.
"""

import argparse
import json
import logging
import re
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.peers import BY_STATEMENT, TOOLS, edges_in

MEASURED = [*TOOLS, "command"]
_STATEMENT = re.compile(r"""(?:(?:--|#).*|/\*(?s:.*?)\*/|('{3}|"{3}|['"`])(?s:\\.|.)*?\1|[^;])+""")


def measure(options):
    logging.disable(logging.CRITICAL)
    prepare = TOOLS[options.only]()
    catalog = json.loads((options.folder / "catalog.json").read_text("utf-8"))
    texts = [path.read_text("utf-8") for path in sorted(options.folder.rglob("*.sql"))]
    start = time.process_time()
    found = sum(map(any, prepare(catalog, options.default_project)(texts)))
    result = {"seconds": time.process_time() - start, "with edges": f"{found:,} of {len(texts):,}"}
    if options.cases:
        cases = json.loads(options.cases.read_text("utf-8"))
        right = [c["name"] for c in cases if is_right(c, prepare, options.only in BY_STATEMENT)]
        result |= {"right": f"{len(right)} of {len(cases)}", "names": right}
    return result


def whole_command(options):
    project = ["--default-project", options.default_project] if options.default_project else []
    catalog = ["--catalog", options.folder / "catalog.json"]
    command = [sys.executable, "-m", "nistor", "lineage", "--jobs", "1", *catalog, *project]
    files = json.loads(subprocess.run([*command, options.folder], capture_output=True).stdout)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    found = sum(any(edges_in(result)) for result in files.values())
    return {"seconds": used.ru_utime + used.ru_stime, "with edges": f"{found:,} of {len(files):,}"}


def is_right(case, prepare, by_statement):
    """Whether each column that the case lists has just its inputs. Nested fields do not count."""
    objects = [
        {"name": name, "kind": "table", "columns": [{"name": c, "dtype": t[c]} for c in t]}
        for name, t in case["catalog"].items()
    ]
    texts = statements_of(case["sql"]) if by_statement else [case["sql"]]
    inputs = defaultdict(set)
    for edges in prepare({"schema_objects": objects}, None)(texts):
        for edge in edges:
            target = column_of(edge.table or next(iter(case["expect"])), edge.column)
            inputs[target].add(column_of(edge.source, edge.source_column))
    wanted = defaultdict(set)
    for table, columns in case["expect"].items():
        for path, sources in columns.items():
            wanted[column_of(table, path)].update(column_of(*each.split(":")) for each in sources)
    lasting = {name.lower() for name in (*case["catalog"], *case["expect"])}
    return all(past_temps(inputs, column, lasting, set()) == wanted[column] for column in wanted)


def statements_of(sql):
    found = (match[0] for match in _STATEMENT.finditer(sql))
    return [text for text in found if re.search(r"(?m)^\s*\w", text)]


def column_of(table, path):
    return table.lower(), re.split(r"[.\[]", path.lower())[0]


def past_temps(inputs, column, lasting, seen):
    """A tool that stops at a temp table is taken on to what filled that."""
    found = set()
    for source in inputs.get(column, set()) - seen:
        is_temp = source[0] not in lasting
        found |= past_temps(inputs, source, lasting, {*seen, source}) if is_temp else {source}
    return found


def compare(options):
    pythons = dict(each.split("=", 1) for each in options.python)
    runs = {name: [] for name in MEASURED if name == "parsing" or name in options.tools}
    # Rounds are interleaved, so that a busy spell on the machine weighs on every tool.
    for _ in range(options.rounds):
        for name in list(runs):
            command = [pythons.get(name, sys.executable), "-m", "benchmarks.engine", *sys.argv[1:]]
            done = subprocess.run([*command, "--only", name], capture_output=True, text=True)
            if done.returncode:
                print(f"{name} is left out: {done.stderr.splitlines()[-1]}", file=sys.stderr)
                del runs[name]
            else:
                runs[name].append(json.loads(done.stdout.splitlines()[-1]))
    print("| Tool | CPU seconds | Times bare parsing | Files with column edges | Cases right |")
    print("|---|---|---|---|---|")
    seconds = {name: statistics.median(r["seconds"] for r in each) for name, each in runs.items()}
    for name, (run, *_) in runs.items():
        found = ["", ""] if name == "parsing" else [run["with edges"], run.get("right", "")]
        times = [f"{seconds[name]:.1f}", f"{seconds[name] / seconds['parsing']:.2f}"]
        print(f"| {' | '.join([name, *times, *found])} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--default-project")
    parser.add_argument("--cases", type=Path, metavar="FILE")
    parser.add_argument("--tools", nargs="+", choices=MEASURED, default=MEASURED)
    parser.add_argument("--python", action="append", default=[], metavar="TOOL=PATH")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=MEASURED, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(whole_command(options) if options.only == "command" else measure(options)))
    else:
        compare(options)


if __name__ == "__main__":
    main()
