"""Keeps what OpenLineage events have said, since no compile could ask for it again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nistor.errors import NotFoundError
from nistor.formats.openlineage import Event
from nistor.model import Report
from nistor.sources.openlineage import report_of
from nistor.sources.openlineage.state import merge, state_id
from nistor.store.database import Database, Transaction

_PAGE_SIZE = 500


@dataclass(frozen=True)
class PushedEvents:
    database: Database
    name = "openlineage"
    kind = "openlineage"
    local = False

    def read(self, previous: Report | None) -> Report:
        return report_of(self._states())

    def store(self, events: Iterable[Event]) -> bool:
        """Returns whether the graph would change. Most runs only repeat the one before."""
        by_job: dict[str, list[Event]] = {}
        for event in events:
            by_job.setdefault(state_id(event), []).append(event)

        def work(tx: Transaction) -> bool:
            # Locking in one order keeps two batches from waiting for each other.
            old = {row["id"]: row["state"] for row in tx.rows("pushed/lock", ids=sorted(by_job))}
            new = {key: merge(state, *by_job[key]) for key, state in old.items()}
            tx.rows("pushed/save", rows=[{"id": key, "state": state} for key, state in new.items()])
            return any(
                old[key] is None or report_of([old[key]]) != report_of([new[key]]) for key in new
            )

        return bool(by_job) and self.database.writing(work)

    def forget(self, job_id: str) -> None:
        if not self.database.write("pushed/forget", id=job_id)[0]["forgotten"]:
            raise NotFoundError(f"no OpenLineage event has told of {job_id[:300]!r}")

    def _states(self) -> Iterator[str]:
        after = ""
        while rows := self.database.read("pushed/page", after=after, limit=_PAGE_SIZE):
            yield from (row["state"] for row in rows)
            after = rows[-1]["id"]
