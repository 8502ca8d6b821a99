"""The time that query history covers, and the reads that it cannot show."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from msgspec import Struct, field

from nistor.answers.lineage import assets
from nistor.compiler.usage import stored_watch
from nistor.estate.usage import Watch
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.model import UNREAD_JOBLESS
from nistor.store.database import Generation

# A long weekend is no gap.
_QUIET_DAYS = 3
_MONTH = 31
_MAX_GAPS = 10
_MAX_FILES = 10


class ObservedTime(Struct, frozen=True):
    start: datetime | None = field(default=None, name="from")
    end: datetime | None = field(default=None, name="to")
    days: int = 0  # those with any job
    projects: tuple[str, ...] = ()
    # Those whose SQL is hidden, built at run time or not understood.
    unfollowed_jobs: int = 0
    # INFORMATION_SCHEMA.JOBS could not be read, so the queries that created no job are missing.
    lacks_jobless_queries: bool = False

    @property
    def warning(self) -> str | None:
        count = self.unfollowed_jobs
        causes = [f"{count:,} job{'s' * (count != 1)} could not be followed"] if count else []
        causes += ["queries that created no job are missing"] if self.lacks_jobless_queries else []
        return f"{'; '.join(causes)}, and may have read any table or field" if causes else None

    def __str__(self) -> str:
        if not (self.start and self.end):
            return "no jobs were observed"
        days = f"{self.days:,} day{'s' * (self.days != 1)}"
        seen = f"jobs on {days}, from {self.start:%Y-%m-%d} to {self.end:%Y-%m-%d}"
        return "; ".join(filter(None, (seen, self.warning)))


def load_watch(graph: Generation) -> Watch | None:
    return stored_watch().some(graph, [""]).get("")


def observed_time(
    graph: Generation, watch: Watch | None, as_of: datetime | None = None
) -> tuple[ObservedTime, list[BlindSpot]]:
    spots = blind_spots.everywhere(assets.health(graph))
    watch = watch or Watch({}, 0)
    sources = watch.sources.values()
    periods = [period for source in sources for each in source.spans.values() for period in each]
    if not periods:
        message = "no job has been read; add a `query_history` source to nistor.toml"
        return ObservedTime(), [BlindSpot("query_history", message), *spots]
    start, end = (datetime.fromtimestamp(f(map(f, periods)), UTC) for f in (min, max))
    days = sorted({day for source in sources for day in source.days})
    projects = tuple(sorted({project for source in sources for project in source.spans}))
    messages = _gaps(days)
    for project in projects if len(projects) > 1 else ():
        last = max(source.spans[project][-1][1] for source in sources if project in source.spans)
        if (end.timestamp() - last) / 86_400 > _QUIET_DAYS:
            messages.append(f"no job of {project} is known after {_day(int(last // 86_400))}")
    if (as_of or datetime.now(UTC)) - end > timedelta(_QUIET_DAYS):
        messages.append(f"no job is known after {end:%Y-%m-%d}")
    if end - start < timedelta(_MONTH):
        messages.append("less than a month was observed, so a monthly report may not have run")
    if watch.unplaced_runs:
        messages.append(
            f"{watch.unplaced_runs:,} jobs ran SQL that is built at run time or could not be "
            "parsed, and may have read tables that it does not name"
        )
    messages += (
        f"not searched for names of tables: {e}" for e in watch.unsearched_files[:_MAX_FILES]
    )
    messages.append(
        f"history has only the jobs of {', '.join(projects)}. It cannot show jobs that ran in "
        "other projects, the Storage Read API, table previews, or BI extracts between refreshes"
    )
    spots += (BlindSpot("query_history", message) for message in messages)
    hidden = (runs for source in sources for each in source.hidden.values() for runs in each)
    unfollowed = watch.unplaced_runs + sum(sum(runs.daily) for runs in hidden)
    lacks_jobless = any(p.code == UNREAD_JOBLESS for source in sources for p in source.problems)
    observed = ObservedTime(start, end, len(days), projects, unfollowed, lacks_jobless)
    first = [BlindSpot("query_history", observed.warning)] if observed.warning else []
    return observed, first + spots


def _gaps(days: list[int]) -> list[str]:
    gaps = [(a + 1, b - 1) for a, b in pairwise(days) if b - a - 1 > _QUIET_DAYS]
    found = [f"there is a gap: no job is known from {_day(a)} to {_day(b)}" for a, b in gaps]
    more = [f"and {len(found) - _MAX_GAPS} more gaps"] if found[_MAX_GAPS:] else []
    return found[:_MAX_GAPS] + more


def _day(number: int) -> date:
    return date(1970, 1, 1) + timedelta(number)
