"""Adds what was counted to what was known, and lets go of the days that have left the window."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from nistor.model import Cursor, Observed, Problem, Query, Report, Runs
from nistor.sources.query_history.origins import Origin
from nistor.sources.query_history.tally import DAY, Period, Tally

# By a query's id or, for jobs of which nothing is known, by the reason.
_AllRuns = dict[str, dict[Origin, Runs]]


class Window:
    """It ends with the newest job, so an export that is not renewed forgets no reader."""

    def __init__(self, previous: Report, days: int) -> None:
        observed = previous.observed or Observed()
        self.spans = dict(observed.spans)
        self._length = days
        self._days = set(observed.days)
        self._queries = {query.script.id: query for query in previous.queries}
        known = {key: query.runs for key, query in self._queries.items()} | observed.hidden
        self._runs: _AllRuns = {
            key: {Origin(r.principal, r.tool, r.url, r.asset): r for r in runs}
            for key, runs in known.items()
        }

    def add(self, tally: Tally) -> None:
        # Counted apart first, since two statements can turn out to be one query.
        again: _AllRuns = defaultdict(dict)
        new: _AllRuns = defaultdict(dict)
        for query, origin, counts in tally.counts():
            key = query if isinstance(query, str) else self._adopt(query)
            last_at = datetime.fromtimestamp(max(count.last_at for count in counts), UTC)
            for runs, daily in (
                (again[key], {count.day: count.runs - count.new_runs for count in counts}),
                (new[key], {count.day: count.new_runs for count in counts}),
            ):
                if any(daily.values()):
                    _merge(runs, origin, _runs(origin, daily, last_at), operator.add)
        # Jobs of a time that was read before are most likely the same jobs.
        for counted, combine in ((again, max), (new, operator.add)):
            for key, by_origin in counted.items():
                for origin, found in by_origin.items():
                    _merge(self._runs.setdefault(key, {}), origin, found, combine)
        self._days |= tally.days
        for project, spans in tally.spans.items():
            self.cover(project, spans)

    def cover(self, project: str, spans: Iterable[Period]) -> None:
        joined: list[Period] = []
        for start, end in sorted([*self.spans.get(project, ()), *spans]):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        self.spans[project] = tuple(joined)

    def report(
        self,
        problems: Sequence[Problem],
        cursors: Mapping[str, Cursor] = {},
        jobless_until: Mapping[str, datetime] = {},
    ) -> Report:
        end = max((spans[-1][1] for spans in self.spans.values()), default=0)
        first = int(end // DAY) - self._length + 1
        runs = {
            key: kept
            for key, by_origin in sorted(self._runs.items())
            if (kept := _since(first, by_origin))
        }
        spans = {
            project: kept_spans
            for project, each in sorted(self.spans.items())
            if (kept_spans := tuple((max(a, first * DAY), b) for a, b in each if b >= first * DAY))
        }
        observed = Observed(
            spans,
            tuple(sorted(day for day in self._days if day >= first)),
            {why: runs[why] for why in runs if why not in self._queries},
            tuple(problems),
            dict(cursors),
            dict(jobless_until),
        )
        queries = (replace(self._queries[k], runs=runs[k]) for k in runs if k in self._queries)
        return Report(queries=tuple(queries), observed=observed)

    def _adopt(self, query: Query) -> str:
        key = query.script.id
        if known := self._queries.get(key):
            referenced = tuple(sorted({*known.referenced, *query.referenced}))
            named = tuple(sorted({*known.script.depends_on, *query.script.depends_on}))
            script = min(query.script, known.script, key=lambda script: script.sql)
            query = replace(query, script=replace(script, depends_on=named), referenced=referenced)
        self._queries[key] = query
        return key


def _runs(origin: Origin, daily: Mapping[int, int], last_at: datetime) -> Runs:
    days = [day for day, count in daily.items() if count]
    first = min(days)
    return Runs(
        first, tuple(daily.get(day, 0) for day in range(first, max(days) + 1)), last_at, *origin
    )


def _daily(runs: Runs) -> dict[int, int]:
    return dict(enumerate(runs.daily, runs.first_day))


def _merge(
    known: dict[Origin, Runs], origin: Origin, found: Runs, combine: Callable[[int, int], int]
) -> None:
    if earlier := known.get(origin):
        old, new = _daily(earlier), _daily(found)
        daily = {day: combine(old.get(day, 0), new.get(day, 0)) for day in old.keys() | new.keys()}
        found = _runs(origin, daily, max(earlier.last_at, found.last_at))
    known[origin] = found


def _since(first: int, by_origin: Mapping[Origin, Runs]) -> tuple[Runs, ...]:
    kept = []
    for origin, runs in sorted(by_origin.items(), key=lambda item: [p or "" for p in item[0]]):
        if runs.first_day >= first:
            kept.append(runs)
        elif runs.first_day + len(runs.daily) > first:
            daily = {day: count for day, count in _daily(runs).items() if day >= first}
            kept.append(_runs(origin, daily, runs.last_at))
    return tuple(kept)
