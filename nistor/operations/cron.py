"""Five-field cron, with crontab's meaning."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from nistor.errors import InputError

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def next_firing(cron: str, timezone: str, after: datetime) -> datetime:
    """The first firing later than `after`."""
    try:
        zone = ZoneInfo(timezone)
    except KeyError, ValueError, OSError:
        raise InputError(f"{timezone!r} is not a time zone such as Europe/Paris") from None
    expression = _ALIASES.get(cron.strip().lower(), cron).lower()
    if len(expression.split()) != 5:
        raise InputError(
            f"{cron!r} is not a cron schedule: give minute, hour, day, month and weekday"
        )
    # CronSim spells a range that ends on Sunday, and the last day of a month, differently.
    expression = expression.replace("-sun", "-7").replace("last", "l")
    try:
        times = (time.astimezone(UTC) for time in CronSim(expression, after.astimezone(zone)))
        # In an hour that the clocks repeat, CronSim may start with a time of its first pass.
        return next(time for time in times if time > after)
    except CronSimError as error:
        raise InputError(f"{cron!r} is not a cron schedule: {str(error).lower()}") from None
    except StopIteration:
        raise InputError(f"the cron schedule {cron!r} never fires") from None
