"""How the tables of an estate hang together, noted so that a part can be planned by itself."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from nistor.estate.estate import Estate
from nistor.estate.plan import Plan, routine_homes, uncalled_uses
from nistor.estate.summary import Summary
from nistor.model import Routine


class Ties(Struct, array_like=True, gc=False):
    """How one table, or other target of SQL, is tied into the whole estate."""

    schema: str  # the digest of its final one
    maker: str | None
    writers: list[str]
    # Each script that looks it up, with the tables whose schemas may follow from that.
    lookers: dict[str, list[str]]
    # A wildcard or a tool's column lineage rests on its schema too.
    is_shared: bool

    @property
    def followers(self) -> set[str]:
        return set[str]().union(*self.lookers.values())


class Overview(Struct, frozen=True):
    """What a change to one part must know of all the rest."""

    # Those in which something may come to mean a new table without spelling its id.
    loose_datasets: frozenset[str] = frozenset()
    # Schemas in a cycle depend on where their settling starts, which any reader may decide.
    has_cycle: bool = False

    def may_mean(self, table: str) -> bool:
        return _dataset(table) in self.loose_datasets


def ties_of(plan: Plan) -> tuple[dict[str, Ties], Overview]:
    """Only for names that mean one table, as they are spelt."""
    estate, names = plan.estate, plan.estate.registry.names
    shared = {table for node in plan.nodes.values() for table in node.shards}
    shared.update(link.source for node in plan.nodes.values() for _, link in node.links)
    looked_up = {name for summary in estate.summaries.values() for name in summary.tables}
    ties, meant = {}, {}
    for name in looked_up.union(plan.nodes):
        ties[name] = Ties(final_digest(estate, name), estate.maker(name), [], {}, name in shared)
        if not is_exact(estate, name):
            meant[name] = [table := names.canonical(name), *names.shards(table)]
    for script in estate.scripts:
        for target in targets_of(estate.summaries[script]):
            ties[target].writers.append(script)
    for script, summary in estate.summaries.items():
        for name in summary.tables:
            for table in meant.get(name, (name,)):
                if table in ties:
                    ties[table].lookers[script] = made_from(table, summary, ties[table])
    has_cycle = goes_round({name: each.followers for name, each in ties.items() if each.lookers})
    overview = Overview(frozenset(map(_dataset, [*meant, *_loosely_named(estate)])), has_cycle)
    return {name: each for name, each in ties.items() if name not in meant}, overview


def goes_round(followers: Mapping[str, Iterable[str]]) -> bool:
    try:
        TopologicalSorter(followers).prepare()
    except CycleError:
        return True
    return False


def winning_routines(estate: Estate) -> dict[str, Routine]:
    found = filter(None, map(estate.registry.routine, routine_homes(estate)))
    return {routine.name: routine for routine in found}


def targets_of(summary: Summary) -> set[str]:
    return {step.target for step in summary.steps}


def final_digest(estate: Estate, table: str) -> str:
    schema = estate.registry.table(table)
    return schema.digest if schema else ""


def made_from(table: str, summary: Summary, ties: Ties) -> list[str]:
    made = {step.target: step.mode for step in summary.steps if step.kind != "result"}
    # A script never sees its own claim, nor another's to a table that it replaces.
    if table in made and (len(ties.writers) == 1 or made[table] == "replace"):
        return []
    return [target for target, mode in made.items() if mode not in ("modify", "drop")]


def is_exact(estate: Estate, name: str) -> bool:
    return "*" not in name and "{" not in name and estate.registry.names.canonical(name) == name


def _loosely_named(estate: Estate) -> Iterator[str]:
    yield from (a.id for a in estate.assets.values() if a.case_insensitive or a.name_patterns)
    yield from (f"{dataset}.*" for dataset in estate.registry.names.any_case_datasets)
    yield from (table for _, _, table in uncalled_uses(estate))
    views = (script.id for script in estate.scripts.values() if script.by_field)
    reads = (name for _, step in estate.outlines(views) for name in step.reads)
    yield from (name for name in reads if not estate.registry.table(name))


def _dataset(table: str) -> str:
    """Without the project, as a BI tool may read the table through another."""
    return table.rpartition(".")[0].rpartition(".")[2].lower()
