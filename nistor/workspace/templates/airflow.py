"""The names that Airflow gives a template, for one fixed day.

So `events_{{ ds_nodash }}` is a date shard like any other, and `'{{ ds }}'` is a valid date.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from nistor.workspace.templates.unknowns import Unknown, derived

_FORMATS = {
    "ds": "%Y-%m-%d",
    "ds_nodash": "%Y%m%d",
    "ts": "%Y-%m-%dT%H:%M:%S+00:00",
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S+0000",
}
# Pendulum's, whose dates Airflow hands to templates.
_TOKENS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_DAYS = {"years": 365, "months": 31, "weeks": 7, "days": 1, "hours": 1 / 24, "minutes": 1 / 1440}
_TIMES = (
    "logical_date",
    "execution_date",
    "data_interval_start",
    "data_interval_end",
    "next_execution_date",
    "prev_execution_date",
    "prev_data_interval_start_success",
    "prev_data_interval_end_success",
)
# They differ from run to run, so there is no value to ask the user for.
_OF_THE_RUN = ("run_id", "dag", "dag_run", "task", "ti", "task_instance", "task_instance_key_str")


class _Time(datetime):
    def add(self, **parts: float) -> _Time:
        return self + timedelta(sum(_DAYS.get(unit, 0) * count for unit, count in parts.items()))

    def subtract(self, **parts: float) -> _Time:
        return self.add(**{unit: -count for unit, count in parts.items()})

    def format(self, pattern: str) -> str:
        for token, code in _TOKENS.items():
            pattern = pattern.replace(token, code)
        return self.strftime(pattern)

    def to_date_string(self) -> str:
        return self.strftime(_FORMATS["ds"])

    def to_datetime_string(self) -> str:
        return self.strftime("%Y-%m-%d %H:%M:%S")

    def in_timezone(self, _: object) -> _Time:
        return self

    in_tz = start_of = end_of = in_timezone


_DAY = _Time(2026, 1, 31, tzinfo=UTC)


def _ds_add(day: str, days: int | Unknown) -> str:
    shift = timedelta(0 if isinstance(days, Unknown) else days)
    return (datetime.fromisoformat(day) + shift).strftime(_FORMATS["ds"])


def _ds_format(day: str, given: str, wanted: str) -> str:
    return datetime.strptime(day, given).replace(tzinfo=UTC).strftime(wanted)


def _timedelta(*args: Any, **kwargs: Any) -> timedelta:
    is_known = not any(isinstance(each, Unknown) for each in (*args, *kwargs.values()))
    return timedelta(*args, **kwargs) if is_known else timedelta()


class _Macros(dict[str, Any]):
    def __missing__(self, key: str) -> Unknown:
        return Unknown(f"macros.{key}")


def _of_known_day(function: Callable[..., str]) -> Callable[..., object]:
    def call(day: Any, *args: Any, **kwargs: Any) -> object:
        if isinstance(day, Unknown):
            return derived(day, "day", *args)
        return function(day, *args, **kwargs)

    return call


def _formatter(pattern: str) -> Callable[[datetime], str]:
    return lambda time: time.strftime(pattern)


FILTERS = {name: _formatter(pattern) for name, pattern in _FORMATS.items()}


def names() -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(_TIMES, _DAY)
    found |= {name: show(_DAY) for name, show in FILTERS.items()}
    for prefix, days in (("yesterday", -1), ("prev", -1), ("tomorrow", 1), ("next", 1)):
        for name in ("ds", "ds_nodash"):
            found[f"{prefix}_{name}"] = FILTERS[name](_DAY + timedelta(days))
    found["macros"] = _Macros(
        ds_add=_of_known_day(_ds_add), ds_format=_of_known_day(_ds_format), timedelta=_timedelta
    )
    return found | {name: Unknown(name) for name in _OF_THE_RUN}
