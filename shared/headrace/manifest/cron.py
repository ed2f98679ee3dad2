"""Cron lines, as Cloud Scheduler takes them, and their ticks in a time zone."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_SECOND = timedelta(seconds=1)


def check(line: str) -> str:
    """The line with single spaces. Raises ValueError if Cloud Scheduler might read it otherwise."""
    if "{{" in line or "{%" in line:
        raise ValueError(
            "a schedule cannot be a template, because it is set before any run. Write the cron "
            "line itself. To vary it, patch it under `environments` in headrace.yaml."
        )
    fields = line.split()
    if len(fields) != 5:
        raise ValueError('write five fields, minute hour day month weekday, like "0 6 * * *".')
    day, weekday = fields[2], fields[4]
    if re.search("[LW#]", day.upper()) or re.search("[L#]", weekday.upper()):
        raise ValueError("Cloud Scheduler knows no L, W or #. Run daily, with an `if`.")
    if "*" not in (day, weekday) and "*" in (day[0], weekday[0]):
        raise ValueError("crons disagree on */N beside another day field. Write it like 1-31/2.")
    try:
        CronSim(line, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f'"{line}" is no cron line: {str(error).lower()}.') from None
    return " ".join(fields)


def next_tick(line: str, timezone: str, after: datetime) -> datetime:
    ticks = CronSim(line, after.astimezone(ZoneInfo(timezone)))
    # In UTC, because times of one zone compare by the wall clock, which repeats.
    return next(tick for tick in _in_utc(ticks) if tick > after)


def latest_tick(line: str, timezone: str, at: datetime) -> datetime:
    """The last tick at or before a time."""
    zone = ZoneInfo(timezone)
    # Counting forwards is what defines a tick on a day when the clocks change.
    earlier = next(CronSim(line, (at - timedelta(hours=3)).astimezone(zone), reverse=True))
    ticks = _in_utc(CronSim(line, (earlier.astimezone(UTC) - _SECOND).astimezone(zone)))
    return max(takewhile(lambda tick: tick <= at, ticks))


def _in_utc(ticks: Iterator[datetime]) -> Iterator[datetime]:
    return (tick.astimezone(UTC) for tick in ticks)


def clock_changes(line: str, timezone: str, start: date) -> Iterator[str]:
    """What daylight saving does to a line's times of day in the year from `start`."""
    if line.split()[1] == "*":
        return
    zone = ZoneInfo(timezone)
    noons = (datetime.combine(start + timedelta(days), time(12)) for days in range(367))
    for before, after in pairwise(noons):
        if zone.utcoffset(before) == zone.utcoffset(after):
            continue
        for tick in takewhile(after.__gt__, CronSim(line, before)):
            first, second = (tick.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
            if first != second:
                fate = "comes twice" if first < second else "does not exist"
                yield f"{tick:%H:%M} {fate} in {timezone} on {tick:%Y-%m-%d}"
                break
