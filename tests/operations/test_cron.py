from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nistor.errors import InputError
from nistor.operations.cron import next_firing

THURSDAY = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "zone", "expected"),
    [
        ("0 12 * * *", "UTC", "01-02 12:00"),
        ("*/15 * * * *", "UTC", "01-01 12:15"),
        ("0 0 * * 7", "UTC", "01-04 00:00"),
        ("0 0 * * SAT-SUN", "UTC", "01-03 00:00"),
        ("0 0 20 * mon", "UTC", "01-05 00:00"),
        ("0 0 last * *", "UTC", "01-31 00:00"),
        ("@monthly", "UTC", "02-01 00:00"),
        ("0 6 1 jul *", "Europe/Paris", "07-01 04:00"),
    ],
)
def test_the_next_firing(cron, zone, expected):
    assert f"{next_firing(cron, zone, THURSDAY):%m-%d %H:%M}" == expected


@given(st.sets(st.integers(0, 7), min_size=1), st.integers(0, 1000))
def test_weekdays_count_from_sunday(days, start):
    after = THURSDAY + timedelta(days=start)
    week = (after + timedelta(days=n) for n in range(1, 8))
    expected = next(day for day in week if day.isoweekday() % 7 in {n % 7 for n in days})
    assert next_firing(f"0 12 * * {','.join(map(str, days))}", "UTC", after) == expected


@pytest.mark.parametrize("cron", ["", "* * * *", "61 * * * *", "0 0 30 2 *", "0 0 * * 8"])
def test_a_schedule_that_cannot_fire_is_refused(cron):
    with pytest.raises(InputError):
        next_firing(cron, "UTC", THURSDAY)


@pytest.mark.parametrize("night", ["2026-03-28T22:00Z", "2026-10-24T22:00Z"])
@pytest.mark.parametrize("cron", ["*/20 * * * *", "30 2 * * *", "0 3 * * *"])
def test_time_moves_on_when_the_clocks_change(night, cron):
    for minutes in range(0, 360, 10):
        now = datetime.fromisoformat(night) + timedelta(minutes=minutes)
        longest = timedelta(minutes=20) if cron.startswith("*") else timedelta(hours=25)
        assert now < next_firing(cron, "Europe/Paris", now) <= now + longest
