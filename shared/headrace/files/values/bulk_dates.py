"""Dates and times, a column at a time. A layout is a format of `strptime`."""

import re
from typing import Any

import polars as pl

from headrace.files.values.dates import example_formats, puts_day_second
from headrace.files.values.formats import Cell, Known
from headrace.files.values.parser import Parser

# Narrower than the calendar, so that no offset carries a timestamp out of it.
_DIRECTIVES = {
    "%Y": "[1-8][0-9]{3}",
    "%m": "[0-9]{2}",
    "%d": "[0-9]{2}",
    "%H": "[0-9]{2}",
    "%I": "(?:0[1-9]|1[0-2])",
    "%-m": "[0-9]{1,2}",
    "%-d": "[0-9]{1,2}",
    "%-H": "[0-9]{1,2}",
    "%-I": "(?:0?[1-9]|1[0-2])",
    "%p": "[AP]M",
    "%M": "[0-9]{2}",
    "%S": "[0-5][0-9]",
    "%.f": r"(?:\.[0-9]{1,6})?",
    "%3f": "[0-9]{3}",
    "%6f": "[0-9]{6}",
    "%:z": "[+-][01][0-9]:[0-5][0-9]",
    "%#z": "(?:Z|[+-][01][0-9](?::?[0-5][0-9])?)",
}
# By their length in the text.
_FRACTIONS = {0: "", 4: ".%3f", 7: ".%6f"}
_ZONES = {0: "", 1: "Z", 6: "%:z"}
_HALF_A_DAY = 12 * 3600 * 10**6
_TOKENS = re.compile(r"%[-.#:36]?.|.", re.DOTALL)
_YEAR_LAST = re.compile(
    r"[0-9]{1,2}([-/.])[0-9]{1,2}\1[0-9]{4}(?: ([0-9]{1,2}):[0-9]{2}(:[0-9]{2})?( [AP]M)?)?"
)
_UNPADDED = re.compile(r"(?<![0-9])[0-9](?![0-9])")
_ISO = re.compile(r"[0-9-]{10}(?:([T ])[0-9]{2}:[0-9]{2}(:[0-9]{2})?(\.[0-9]+)?([Z+-].*)?)?")


def layout_of(sample: str, texts: pl.Series, parser: Parser, known: Known) -> str | None:
    formats = () if parser.cell is Cell.DATETIME else parser.value_format.formats
    iso, layout = _ISO.fullmatch(sample), None
    if local := _YEAR_LAST.fullmatch(sample):
        is_known = known.choice is not None or known.has_doubt
        days = formats or ((example_formats(sample)[known.choice or 0],) if is_known else ())
        if len(days) == 1 and not re.search("%[HI]", days[0]):
            clock = f" {'%I' if local[4] else '%H'}:%M{':%S' * bool(local[3])}" if local[2] else ""
            layout = days[0] + clock + (" %p" if local[4] else "")
    if formats and not layout and (not iso or puts_day_second(formats)):
        layout = formats[0]
    if layout and _UNPADDED.search(sample) and not re.search("%.%", layout):
        return re.sub("%([mdHI])", r"%-\1", layout)
    return layout or (_iso_layout(iso, texts) if iso else None)


def _iso_layout(iso: re.Match[str], texts: pl.Series) -> str:
    between, seconds, fraction, zone = iso.groups("")
    if not between:
        return "%Y-%m-%d"
    start = f"%Y-%m-%d{between}%H:%M{':%S' if seconds else ''}"
    # A layout of fixed width is parsed five times as fast.
    has_one_width = (texts.str.len_bytes() == len(iso[0])).sum() * 2 > texts.count()
    if has_one_width and len(fraction) in _FRACTIONS and len(zone) in _ZONES:
        return start + _FRACTIONS[len(fraction)] + _ZONES[len(zone)]
    return f"{start}{'%.f' if seconds else ''}{'%#z' if zone else ''}"


def time_of_day(text: pl.Expr) -> pl.Expr:
    layout = "%H:%M:%S%.f"
    return _shaped(text, _shape(layout)).str.to_time(layout, strict=False)


def date_or_time(
    text: pl.Expr, parser: Parser, known: Known, layout: str, dtype: pl.DataType
) -> pl.Expr | None:
    shape, parts = _shape(layout), layout.replace("%-", "%")
    has_time, has_zone = bool(re.search("%[HI]", parts)), layout.endswith(("z", "Z"))
    is_whole = all(part in parts for part in ("%Y", "%m", "%d")) and has_time == ("%M" in parts)
    if not shape or not is_whole or (parser.strict and re.fullmatch("(%.)+", layout)):
        return None
    if "%I" in parts and not layout.endswith(" %p"):
        return None
    is_undecided = not parser.value_format.formats or parser.cell is Cell.DATETIME
    if is_undecided and not layout.startswith("%Y"):
        shape = _narrowed(layout, known)
    shaped = _shaped(text, shape)
    if parser.type == "DATE":
        return None if has_time else shaped.str.to_date(layout, strict=False, cache=False)
    if has_zone != (parser.type == "TIMESTAMP") and (has_zone or parser.strict):
        return None
    parse: dict[str, Any] = {"time_unit": "us", "strict": False, "cache": False}
    if layout.endswith("%#z"):
        return shaped.str.to_datetime(layout, time_zone="UTC", **parse)
    if layout.endswith("%:z"):
        # From +05:30, the number 530.
        offset = text.str.tail(6).str.replace(":", "", literal=True).cast(pl.Int64, strict=False)
        minutes = offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
        value = shaped.str.head(-6).str.to_datetime(layout.removesuffix("%:z"), **parse)
        value -= pl.duration(minutes=minutes)
    elif layout.endswith(" %p"):
        # Polars has a fast parser only for the clock of 24 hours.
        value = shaped.str.head(-3).str.to_datetime(layout[:-3].replace("I", "H"), **parse)
        halves = text.str.ends_with("PM").cast(pl.Int64) - (value.dt.hour() == 12).cast(pl.Int64)
        value += (halves * _HALF_A_DAY).cast(pl.Duration("us"))
    else:
        value = shaped.str.to_datetime(layout, **parse).dt.replace_time_zone(None)
    zone = "UTC" if has_zone else parser.value_format.timezone
    if parser.type == "DATETIME" or zone == "UTC":
        return value.cast(dtype)
    # Polars knows the clock changes of these years alone.
    value = pl.when(value.dt.year().is_between(1970, 2037)).then(value)
    local = value.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return local.dt.convert_time_zone("UTC")


def _narrowed(layout: str, known: Known) -> str | None:
    """The shape of those dates with the year last that can tell nothing new about their order."""
    zero = "0?" if "%-d" in layout else "0"
    if known.choice is None:
        return _shape(layout, day=f"(?:{zero}[1-9]|1[0-2])")
    return _shape(layout) if known.has_doubt else _shape(layout, day="(?:1[3-9]|[23][0-9])")


def _shaped(text: pl.Expr, pattern: str | None) -> pl.Expr:
    return pl.when(text.str.contains(f"^(?:{pattern})$")).then(text)


def _shape(layout: str, day: str | None = None) -> str | None:
    tokens = _TOKENS.findall(layout)
    if any(token not in _DIRECTIVES and token not in "-/.: TZ" for token in tokens):
        return None
    shapes = _DIRECTIVES | (dict.fromkeys(("%d", "%-d"), day) if day else {})
    return "".join(shapes.get(token, token.replace(".", r"\.")) for token in tokens)
