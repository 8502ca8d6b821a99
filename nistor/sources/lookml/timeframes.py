"""The SQL of each timeframe and each duration interval."""

import re

from nistor.model import ANY_OF
from nistor.sources.lookml.definitions import Model
from nistor.sources.lookml.sql import Sql, into

_CONVERSIONS = {
    "epoch": "TIMESTAMP_SECONDS({})",
    "yyyymmdd": "PARSE_DATE('%Y%m%d', CAST({} AS STRING))",
}
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
# By timeframe: the date part to truncate to, and the format of the result.
_DATE_FORMATS = {
    "day_of_week": ("DAY", "%A"),
    "month": ("MONTH", "%Y-%m"),
    "month_name": ("MONTH", "%B"),
    "quarter": ("QUARTER", "%Y-Q%Q"),
    "quarter_of_year": ("QUARTER", "Q%Q"),
    "fiscal_year": ("YEAR", "FY%Y"),
}
_DATE_PARTS = {
    "year": "YEAR",
    "month_num": "MONTH",
    "week_of_year": "ISOWEEK",
    "day_of_month": "DAY",
    "day_of_year": "DAYOFYEAR",
}
# By timeframe: its length in microseconds, and the format of the result.
_TIME_FORMATS = {
    "hour": (3_600_000_000, "%F %H"),
    "minute": (60_000_000, "%F %H:%M"),
    "time_of_day": (60_000_000, "%H:%M"),
    "time": (1_000_000, "%F %T"),
    "second": (1_000_000, "%F %T"),
    "millisecond": (1_000, "%F %H:%M:%E3S"),
    "microsecond": (1, "%F %H:%M:%E6S"),
}
_BUCKETED = re.compile(r"(?P<unit>hour|minute|millisecond)(?P<count>[1-9]\d{0,2})")
_MONTH_COUNTS = {"quarter": 3, "year": 12}


def build_timeframe(timeframe: str, value: Sql, datatype: str, model: Model) -> Sql:
    """Return the SQL for `timeframe` of `value`, which is stored as `datatype`."""
    if timeframe == "raw":
        return value
    if timeframe == "yesno":
        return into("({}) IS NOT NULL", value)
    value = into(_CONVERSIONS.get(datatype, "{}"), value)
    if template := _get_time_template(timeframe):
        is_timestamp = datatype in ("", "timestamp", "epoch")
        return into(template, value if is_timestamp else into("TIMESTAMP({})", value))
    if timeframe.startswith("fiscal_"):
        offset = _get_setting(model, "fiscal_month_offset")
        if re.fullmatch(r"-?[1-9]\d?", offset):
            value = into(f"DATE_SUB(DATE({{}}), INTERVAL {offset} MONTH)", value)
        timeframe = timeframe if timeframe in _DATE_FORMATS else timeframe.removeprefix("fiscal_")
    return into(_get_date_template(timeframe, _get_setting(model, "week_start_day")), value)


def build_duration(interval: str, start: Sql, end: Sql, datatype: str) -> Sql:
    """Return the SQL for the number of whole `interval`s from `start` to `end`."""
    start, end = (into(_CONVERSIONS.get(datatype, "{}"), each) for each in (start, end))
    if interval == "month" or interval in _MONTH_COUNTS:
        start, end = into("DATE({})", start), into("DATE({})", end)
        is_partial = Sql("EXTRACT(DAY FROM ", end, ") <\nEXTRACT(DAY FROM ", start, ")")
        months = Sql("DATE_DIFF(", end, ",\n", start, ", MONTH) -\nIF(", is_partial, ", 1, 0)")
        count = _MONTH_COUNTS.get(interval)
        return into(f"DIV({{}}, {count})" if count else "({})", months)
    part = interval.upper() if interval in ("second", "minute", "hour") else "DAY"
    difference = Sql("TIMESTAMP_DIFF(TIMESTAMP(", end, "),\nTIMESTAMP(", start, f"), {part})")
    return into("DIV({}, 7)", difference) if interval == "week" else difference


def _get_setting(model: Model, key: str) -> str:
    return next(reversed(model.names(key)), "")


def _get_time_template(timeframe: str) -> str | None:
    """Return SQL that accepts only a TIMESTAMP, or None if `timeframe` is a day or longer."""
    if timeframe == "hour_of_day":
        return "EXTRACT(HOUR FROM {} AT TIME ZONE 'UTC')"
    bucketed = _BUCKETED.fullmatch(timeframe)
    unit = bucketed["unit"] if bucketed else timeframe
    if unit not in _TIME_FORMATS:
        return None
    microseconds, format_ = _TIME_FORMATS[unit]
    if bucketed:
        size = microseconds * int(bucketed["count"])
        truncated = f"TIMESTAMP_MICROS(DIV(UNIX_MICROS({{}}), {size}) * {size})"
    else:
        part = {"time": "SECOND", "time_of_day": "MINUTE"}.get(unit, unit.upper())
        truncated = f"TIMESTAMP_TRUNC({{}}, {part}, 'UTC')"
    return f"FORMAT_TIMESTAMP('{format_}', {truncated})"


def _get_date_template(timeframe: str, week_start_day: str) -> str:
    first_day = week_start_day if week_start_day in _WEEKDAYS else "monday"
    formats = _DATE_FORMATS | {"week": (f"WEEK({first_day.upper()})", "%F")}
    if timeframe == "date":
        return "DATE(DATE_TRUNC({}, DAY))"
    if timeframe == "day_of_week_index":
        return f"MOD(EXTRACT(DAYOFWEEK FROM {{}}) + {6 - _WEEKDAYS.index(first_day)}, 7)"
    if timeframe in _DATE_PARTS:
        return f"EXTRACT({_DATE_PARTS[timeframe]} FROM {{}})"
    if timeframe in formats:
        part, format_ = formats[timeframe]
        return f"FORMAT_DATE('{format_}', DATE(DATE_TRUNC({{}}, {part})))"
    return f"{ANY_OF}({{}})"  # such as a timeframe of a custom calendar
