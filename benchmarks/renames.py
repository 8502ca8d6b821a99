"""Renames seeded columns of a real repository: `python -m benchmarks.renames DIR`.

DIR is a checkout in which `nistor init` has run, and is left as it is. Each patch must apply, and
Google's analyser must accept each patched query that it accepted before.
"""

import subprocess
from collections import Counter
from functools import cache, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from benchmarks.analyser import Analyser
from benchmarks.differential import RealQuery
from benchmarks.harness import print_table
from nistor.check.gate import Outside
from nistor.check.policy import Policy
from nistor.estate.estate import Estate
from nistor.estate.reports import merge
from nistor.estate.schemas import bare
from nistor.memory import rarer_collection
from nistor.model import Script
from nistor.rename.patch import unified_diff
from nistor.rename.run import Renamer, Request
from nistor.sources.load import load_workspace
from nistor.sql.catalog import Catalog
from nistor.sql.types import leaves

load = partial(load_workspace, canonical=True)
analyser = cache(Analyser)


class Watched(Renamer):
    """Keeps the two estates, which are slow to read again."""

    @property
    def before(self) -> Estate:
        return self._state.estate

    def _checked(self, base, state, plan, head):
        self.after = cache(lambda: Estate(merge(head.reports), self.before.cache))
        return super()._checked(base, state, plan, head)


def named_fields(estate: Estate) -> list[tuple[str, str]]:
    """The fields that a script names, of the tables that the workspace defines."""
    found = set()
    for script in estate.scripts:
        for step in estate.detail(script).steps:
            found.update((each.table, bare(each.path)) for each in step.references)
    return sorted(
        (table, path)
        for table, path in found
        if (schema := estate.schema(table)) and "*" not in table and "{" not in table
        if path.partition(".")[0] in {column.name.lower() for column in schema.columns}
    )


def any_fields(estate: Estate, random: Random) -> list[tuple[str, str]]:
    """One field of each table and view that the workspace defines."""
    made = {step.target for _, step in estate.outlines() if step.kind != "result"}
    schemas = filter(None, map(estate.schema, sorted(made.union(estate.assets))))
    return [
        (schema.name, bare(random.choice(leaves(schema.columns))[0]))
        for schema in schemas
        if schema.columns and "*" not in schema.name and "{" not in schema.name
    ]


def is_accepted(estate: Estate, script: Script) -> bool:
    schemas = filter(None, map(estate.lookups(script.id).table, estate.summaries[script.id].tables))
    known = (s for s in schemas if not s.open and all("UNKNOWN" not in c.dtype for c in s.columns))
    query = RealQuery(script.id, script.sql, Catalog(known), script.default_project or "")
    return bool(query.tables) and isinstance(query.judged(analyser(), query.tables), list)


def try_rename(renamer: Watched, folder: Path, request: Request, scratch: Path) -> list[str]:
    """Prints what came of it, and returns what to count."""
    result, before = renamer.rename(request, scratch), renamer.before
    if patch := unified_diff(folder, result.files):
        subprocess.run(["git", "apply", "--check"], cwd=folder, input=patch, check=True)
    counted = ["listed what was left" if result.left else "complete"]
    click.echo(f"{counted[0]}: {request.table} {request.column}, {len(result.files)} files")
    for evidence in (node.evidence[0] for node in result.left):
        click.echo(f"  {evidence.file}:{evidence.line}: {evidence.message}")
    listed = {evidence.file for node in result.left for evidence in node.evidence}
    for old in before.scripts.values():
        if old.file in result.files.keys() - listed and is_accepted(before, old):
            is_kept = is_accepted(renamer.after(), renamer.after().scripts[old.id])
            counted.append("ZetaSQL still accepts" if is_kept else "ZetaSQL now refuses")
            click.echo(f"  ZetaSQL refuses {old.file}\n" * (not is_kept), nl=False)
    return counted + ["patched files"] * len(result.files)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--renames", default=100, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--named", is_flag=True, help="Only fields that some script names.")
@click.option("--only", metavar="'TABLE FIELD'", multiple=True, help="Rename these instead.")
@rarer_collection()
def main(folder: Path, renames: int, seed: int, named: bool, only: tuple[str, ...]) -> None:
    renamer = Watched(folder, load, Policy(), Outside(), load(folder).owners_of)
    counts = Counter[str]()
    if only:
        chosen = [(table, path) for table, path in map(str.split, only)]
    else:
        fields = named_fields(renamer.before) if named else any_fields(renamer.before, Random(seed))
        chosen = Random(seed).sample(fields, renames)
    with TemporaryDirectory(prefix="nistor-renames-") as scratch:
        for table, path in chosen:
            request = Request(table, path, "renamed_field")
            counts.update(try_rename(renamer, folder, request, Path(scratch)))
    print_table([list(counts), [f"{count:,}" for count in counts.values()]])
    raise SystemExit(bool(counts["ZetaSQL now refuses"]))


if __name__ == "__main__":
    main()
