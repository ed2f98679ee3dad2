"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import ROUND_FLOOR, ROUND_HALF_UP, Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from headrace.files.values.formats import IF_EXCESS, ExcessDigits, Unfit

# Formats that count from 1970, and the microseconds in one unit of each.
EPOCHS = {"epoch_seconds": 1_000_000, "epoch_milliseconds": 1_000, "epoch_microseconds": 1}

_MAX_LENGTH = 100
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    written: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for written in (name, name[:3])
} | {"sept": 9}


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII | re.IGNORECASE)


_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,6})0*)?)?(?:[ \u202f]?([ap])\.?m\.?)?"
_TIME = _pattern(_CLOCK)
_WITH_TIME = _pattern(
    rf"(?P<day>.+?)(?:T|,? +)(?P<clock>{_CLOCK}) ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?"
)
_FINER = _pattern(r"(?<=:\d\d[.,]\d{6})\d+")
_FINER_BY_FORMAT = _pattern(r"(?<=\d[.,:]\d{6})\d+(?!.*[.,]\d)")
_EPOCH = _pattern(r"-?\d{1,19}(\.\d{1,9})?")
_YEAR_FIRST = _pattern(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)")
_COMPACT = _pattern(r"((?:19|20)\d\d)()(\d\d)(\d\d)")
_YEAR_LAST = _pattern(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4})"
_NAMED = (
    _pattern(rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
    _pattern(rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
    _pattern(rf"{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}"),
)


class DateTimeParts(NamedTuple):
    value: datetime
    has_time: bool
    # Its finer digits were cut, and they ask for one more microsecond.
    rounds_up: bool = False


def puts_day_second(formats: tuple[str, ...]) -> bool:
    """Whether 2024-03-04 may be in April."""
    return any(re.match("%Y.?%d", each) for each in formats)


def readings(
    text: str, formats: tuple[str, ...]
) -> tuple[DateTimeParts | None, DateTimeParts | None]:
    """Day first and month first, or twice the one that is certain."""
    if len(text) > _MAX_LENGTH:
        return None, None
    for each in formats:
        if found := _by_format(text, each):
            return found, found
    parts = _WITH_TIME.fullmatch(text)
    first, second = _days(parts["day"] if parts else text, formats)
    joined = _joined(first, parts)
    return joined, joined if first == second else _joined(second, parts)


def to_microseconds(
    text: str, formats: tuple[str, ...], excess: ExcessDigits
) -> tuple[str, bool] | None:
    """The text without its finer digits, and whether to round up. None if there are none to cut."""
    epoch = next((EPOCHS[each] for each in formats if each in EPOCHS), None)
    if epoch and excess != "refuse" and _EPOCH.fullmatch(text):
        # Truncating gives the earlier time, also before 1970.
        rounding = ROUND_FLOOR if excess == "truncate" else ROUND_HALF_UP
        return f"{Decimal(text).quantize(Decimal(1) / epoch, rounding):f}", False
    pattern = _FINER_BY_FORMAT if any("%f" in each for each in formats) else _FINER
    found = pattern.search(text)
    if not found or (excess == "refuse" and found[0].strip("0")):
        return None
    return text[: found.start()] + text[found.end() :], excess == "round" and found[0] >= "5"


def rounded_up(value: datetime) -> datetime:
    if value.replace(tzinfo=None) == datetime.max:  # noqa: DTZ901
        raise Unfit("would be rounded up past the year 9999. Set `excess_digits` to truncate.")
    return value + timedelta(microseconds=1)


def clock_rounded_up(value: time) -> time:
    if value == time.max:
        raise Unfit("would be rounded up to the next day. Set `excess_digits` to truncate.")
    return rounded_up(datetime.combine(date.min, value)).time()


def advice(text: str) -> str:
    if has_finer_digits(text):
        return f" BigQuery keeps microseconds, and this has finer digits. {IF_EXCESS}"
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text) or not re.search("[0-9]", text):
        return ""
    return " If it is a date, say how it is written in the column's `formats` or read.date_format."


def has_finer_digits(text: str) -> bool:
    return bool((found := _FINER.search(text)) and found[0].strip("0"))


def example_formats(text: str) -> tuple[str, str]:
    mark = next(character for character in text if not character.isdigit())
    return mark.join(["%d", "%m", "%Y"]), mark.join(["%m", "%d", "%Y"])


def clock(text: str) -> time | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    hours, minutes, seconds, fraction, half = found.groups()
    hour = int(hours)
    if half:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if half in "pP" else 0)
    with suppress(ValueError):
        return time(hour, int(minutes), int(seconds or 0), int((fraction or "").ljust(6, "0")))
    return None


def clock_by_format(text: str, formats: tuple[str, ...]) -> time | None:
    timestamps = (_by_format(text, each) for each in formats)
    return next((m.value.time() for m in timestamps if m and not m.value.tzinfo), None)


def from_day_number(number: Decimal, day_zero: datetime) -> DateTimeParts | None:
    """Only with five digits: 2026 and 202603 are a year and a month, and no day numbers."""
    if not (number.is_finite() and 10_000 <= number < 100_000):
        return None
    parts = day_zero + timedelta(milliseconds=round(number * 86_400_000))
    return DateTimeParts(parts, parts.time() != time())


def as_date(parts: DateTimeParts) -> date:
    if parts.value.tzinfo or parts.value.time() != time():
        raise Unfit("has a time, which a DATE would drop. DATETIME or TIMESTAMP can hold it.")
    return parts.value.date()


def as_datetime(parts: DateTimeParts) -> datetime:
    if parts.value.tzinfo:
        raise Unfit("has a time zone, which a DATETIME would drop. A TIMESTAMP can hold it.")
    return parts.value


def as_timestamp(parts: DateTimeParts, zone: str) -> datetime:
    value = parts.value
    if not value.tzinfo:
        value = value.replace(tzinfo=ZoneInfo(zone))
        if value.utcoffset() != value.replace(fold=1).utcoffset():
            raise Unfit(f"is skipped or repeated as clocks change in {zone}. Give it an offset.")
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise Unfit("is outside the years 1 to 9999, which a TIMESTAMP holds.") from None


def _by_format(text: str, written: str) -> DateTimeParts | None:
    with suppress(ValueError, OverflowError):
        if written in EPOCHS:
            if not _EPOCH.fullmatch(text):
                return None
            count = Decimal(text) * EPOCHS[written]
            parts = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(count))
            return DateTimeParts(parts, True) if count == int(count) else None
        value = datetime.strptime(text, written)  # noqa: DTZ007
        # With nothing between them, 2024111 could be in January or in November.
        if re.search("%[YymdHM]%[YymdHMS]", written) and len(text) < _padded_length(value, written):
            return None
        if written.endswith(("Z", "UTC", "GMT", "+00:00", "+0000")):
            value = value.replace(tzinfo=value.tzinfo or UTC)
        return DateTimeParts(value, bool(re.search("%[HIz]", written)))
    return None


def _padded_length(value: datetime, written: str) -> int:
    return len(value.strftime(written.partition("%f")[0].partition("%z")[0]))


def _days(text: str, formats: tuple[str, ...]) -> tuple[date | None, date | None]:
    for each in formats:
        if (parts := _by_format(text, each)) and not parts.has_time:
            return parts.value.date(), parts.value.date()
    day = None
    if found := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        day = None if puts_day_second(formats) else _date(found[1], found[3], found[4])
    elif not formats and (found := _YEAR_LAST.fullmatch(text)):
        return _date(found[4], found[3], found[1]), _date(found[4], found[1], found[3])
    elif found := next(filter(None, (each.fullmatch(text) for each in _NAMED)), None):
        day = _date(found["y"], _MONTHS.get(found["m"].lower(), 0), found["d"])
    return day, day


def _date(year: str, month: str | int, day: str) -> date | None:
    with suppress(ValueError):
        return date(int(year), int(month), int(day))
    return None


def _joined(day: date | None, parts: re.Match[str] | None) -> DateTimeParts | None:
    hour = clock(parts["clock"]) if parts else time()
    if day is None or hour is None:
        return None
    zone = None
    if parts and parts["zone"]:
        offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
        if offset >= timedelta(hours=24):
            return None
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    return DateTimeParts(datetime.combine(day, hour, zone), parts is not None)
