"""Brings a database up to the stored format that this release writes."""

import re
from itertools import groupby

from nistor.errors import ConflictError
from nistor.store.database import Database
from nistor.store.queries import all_queries


def migrations() -> dict[int, list[str]]:
    """The statements of `cypher/schema/NNN_topic.cypher`, by version. Each can run twice."""
    steps: dict[int, list[str]] = {}
    for name, text in all_queries().items():
        if name.startswith("schema/"):
            version = int(name.removeprefix("schema/").partition("_")[0])
            steps.setdefault(version, []).extend(s for s in text.split(";\n") if s.strip())
    return steps


def migrate(database: Database, *, awaits: bool = True) -> None:
    """Without `awaits`, the caller must `await_indexes` before anyone else uses the database."""
    steps = migrations()
    stored = database.read("store/format")[0]["version"]
    if stored > max(steps):
        raise ConflictError(
            f"the database is in stored format {stored}, and this Nistor reads up to "
            f"{max(steps)}; upgrade Nistor"
        )
    for version in sorted(v for v in steps if v > stored):
        # One transaction may change the schema or the data, and not both.
        for _, statements in groupby(steps[version], _is_schema_change):
            database.run_together(list(statements))
        if awaits:
            await_indexes(database)
        database.write("store/set_format", version=version)


def await_indexes(database: Database) -> None:
    database.run_statement("CALL db.awaitIndexes(600)")


def _is_schema_change(statement: str) -> bool:
    return bool(re.search(r"^(CREATE|DROP)( \w+)? (INDEX|CONSTRAINT) ", statement, re.MULTILINE))
