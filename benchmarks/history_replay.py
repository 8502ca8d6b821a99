"""Compiles real commits in turn: `python -m benchmarks.history_replay DIR FOLDER...`.

Only the FOLDERs are checked out, in a clone. What the history says is held against git, and
against sqlglot's own reading of which columns each edited query selects.
"""

import subprocess
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import sqlglot

from benchmarks.harness import measure, neo4j, print_table
from nistor.answers.lineage.changes import MAX_LIMIT, Question, changes_among, changes_in
from nistor.compiler.role import Compiler
from nistor.compiler.run import workspace_inputs
from nistor.store.database import Database, Generation

_SHAPE = {"column_added": "+", "column_dropped": "-"}


def git(folder: Path, *arguments: object) -> str:
    call = ["git", "-C", str(folder), *map(str, arguments)]
    return subprocess.run(call, check=True, capture_output=True, text=True).stdout


def selected(folder: Path, commit: str, file: str) -> set[str] | None:
    """None for a template, a script or a `*`."""
    try:
        (tree,) = sqlglot.parse(git(folder, "show", f"{commit}:{file}"), "bigquery")
    except sqlglot.errors.SqlglotError, subprocess.CalledProcessError, ValueError:
        return None
    query = tree.expression if isinstance(tree, sqlglot.exp.Create) else tree
    if not isinstance(query, sqlglot.exp.Query) or query.is_star:
        return None
    return {name.lower() for name in query.named_selects}


def judge(database: Database, folder: Path, commit: str, generation: int) -> Counter[str]:
    found = database.answer(lambda graph: changes_in(graph, generation, MAX_LIMIT))
    files = git(folder, "diff", "--name-only", "--no-renames", f"{commit}^", commit).splitlines()
    counts, told = Counter[str](), defaultdict(set)
    for change in found:
        counts["Changes"] += 1
        counts["Naming their commit"] += change.commit == commit
        counts["Naming another"] += any(each.id != commit for each in change.commits)
        counts["In a file of the commit, naming none"] += change.file in files and not change.commit
        if change.kind in _SHAPE and change.file and "." not in (change.column_name or ""):
            name = (change.column_name or "").lower().removesuffix("[]")
            told[Path(change.file).parent].add(_SHAPE[change.kind] + name)
    for file in (file for file in files if (folder / file).exists() and file.endswith(".sql")):
        old, new = selected(folder, f"{commit}^", file), selected(folder, commit, file)
        if old and new:
            expected = {f"+{name}" for name in new - old} | {f"-{name}" for name in old - new}
            counts["Edited queries that sqlglot reads"] += 1
            counts["Columns that they gain or lose"] += len(expected)
            counts["Of those, named"] += len(expected & told[Path(file).parent])
            if expected != told[Path(file).parent]:
                click.echo(f"  {file}: sqlglot {expected}, Nistor {told[Path(file).parent]}")
    return counts


def most_changed_upstream(graph: Generation) -> str:
    def commits(view: str) -> int:
        found = changes_among(graph, [view], Question(upstream=True)).changes
        return len({change.commit for change in found})

    return max(sorted(graph.value("read/table_ids", types=["view"])), key=commits)


@click.command()
@click.argument("repository", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("folders", nargs=-1, required=True)
@click.option("--commits", default=30, help="How many, of those that touch SQL in the folders.")
def main(repository: Path, folders: tuple[str, ...], commits: int) -> None:
    paths = [f"{folder}/*.sql" for folder in folders]
    log = git(repository, "log", "--first-parent", f"-{commits}", "--format=%H", "--", *paths)
    replayed, counts = log.split()[::-1], Counter[str]()
    with TemporaryDirectory(prefix="nistor-history-") as scratch:
        clone = Path(scratch, "clone")
        git(repository, "clone", "--shared", "--no-checkout", ".", clone)
        git(clone, "sparse-checkout", "set", *folders)
        git(clone, "checkout", "--detach", replayed[-1])
        with neo4j(Path(scratch, "home")) as (database, env):
            measure(env, "init", clone)
            load = partial(workspace_inputs, database, clone, None, allow_empty=True)
            compiler = Compiler(database, load, 120)
            for commit in replayed:
                # Commits in between may have edited a schema or a macro.
                for state in (f"{commit}^", commit):
                    git(clone, "checkout", "--detach", state)
                    run = compiler.run_once()
                click.echo(git(clone, "log", "-1", "--format=%h %s").strip())
                if run.published and run.generation:
                    counts.update(judge(database, clone, commit, run.generation))
            view = database.answer(most_changed_upstream, 600)
            click.echo(f"\nnistor changes {view} --upstream")
            click.echo(measure(env, "changes", view, "--upstream").output)
    print_table([["Of the replayed commits", "Count"], *([k, f"{n:,}"] for k, n in counts.items())])


if __name__ == "__main__":
    main()
