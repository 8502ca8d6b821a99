"""Finds the jobs whose SQL Looker will write otherwise once an edit of LookML is deployed."""

from collections import defaultdict
from functools import cache

from nistor.estate.estate import Estate
from nistor.estate.readings import reading_of
from nistor.model import Script


def rewritten_by_looker(before: Estate, after: Estate) -> set[str]:
    """Their old text says nothing of what will run, and the edited views are judged instead.

    A job still counts if a field goes, since a dashboard that only history knows may use it.
    """
    inventory = before.inventory
    jobs = [
        query.script
        for key, query in inventory.queries.items()
        if key in inventory.activity and not query.writes
        if all(runs.tool == "looker" for runs in query.runs)
    ]
    models: dict[str, list[Script]] = defaultdict(list)  # by table
    for script, step in before.outlines() if jobs else ():
        for table in step.reads if script.type in ("lookml_view", "explore") else ():
            models[before.registry.names.canonical(table)].append(script)

    @cache
    def modelled(table: str) -> set[str]:
        reads = (reading_of(script, before).tables.get(table) for script in models[table])
        return {column for read in reads if read for column in read.columns}

    def is_rewritten(job: Script) -> bool:
        tables = map(before.registry.names.canonical, job.depends_on)
        pairs = [(old, after.scripts.get(old.id)) for table in tables for old in models[table]]
        if not all(new and _names(old) <= _names(new) for old, new in pairs):
            return False
        return any(new and new.sql != old.sql for old, new in pairs) and all(
            read.is_whole and modelled(table).issuperset(read.columns)
            for table, read in reading_of(job, before).tables.items()
        )

    return {job.id for job in jobs if is_rewritten(job)}


def _names(script: Script) -> set[str]:
    return {field.name for field in script.fields}
