"""The common formats of each type, a column at a time.

Each expression gives either the value that `Parser` gives, or null. Null only means "ask Parser".
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from headrace.files.values.dates import example_formats, puts_day_second
from headrace.files.values.formats import Cell
from headrace.files.values.numbers import DIGITS, shortest
from headrace.files.values.parser import BOOLEAN_WORDS, BOOLEANS, DATE_TYPES, NUMBERS, Parser

DTYPES: dict[str, pl.DataType] = {
    "STRING": pl.String(),
    "JSON": pl.String(),
    "BYTES": pl.String(),
    "BOOL": pl.Boolean(),
    "INT64": pl.Int64(),
    "NUMERIC": pl.Decimal(38, 9),
    # Its 76 digits fit no number of Polars, so it is text in its shortest form.
    "BIGNUMERIC": pl.String(),
    "FLOAT64": pl.Float64(),
    "DATE": pl.Date(),
    "DATETIME": pl.Datetime("us"),
    "TIMESTAMP": pl.Datetime("us", "UTC"),
    "TIME": pl.Time(),
}

# Narrower than the calendar, so that no offset carries a timestamp out of it.
_DIRECTIVES = {
    "%Y": "[1-8][0-9]{3}",
    "%m": "[0-9]{2}",
    "%d": "[0-9]{2}",
    "%H": "[0-9]{2}",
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
_TOKENS = re.compile(r"%[.#:36]?.|.", re.DOTALL)
_YEAR_LAST = re.compile(r"[0-9]{2}[-/.][0-9]{2}[-/.][0-9]{4}( [0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
_ISO = re.compile(r"[0-9-]{10}(?:([T ])[0-9]{2}:[0-9]{2}(:[0-9]{2})?(\.[0-9]+)?([Z+-].*)?)?")


def series_of(values: Sequence[Any], kind: str) -> pl.Series:
    """Of values that `Parser` gave."""
    if kind == "BIGNUMERIC":
        values = [None if value is None else shortest(value) for value in values]
    return pl.Series(values, dtype=DTYPES[kind])


def layout_of(texts: pl.Series, parser: Parser, order: int | None = None) -> str | None:
    """The one format in which most of these dates are likely to be written.

    `order` is 0 if the column is known to put the day first, and 1 if the month.
    """
    if parser.type not in DATE_TYPES or not parser.admits_cell:
        return None
    formats = () if parser.cell is Cell.DATETIME else parser.value_format.formats
    sample = texts[0] or texts.first(ignore_nulls=True)
    iso = _ISO.fullmatch(str(sample))
    if local := _YEAR_LAST.fullmatch(str(sample)):
        days = formats or (() if order is None else (example_formats(local[0])[order],))
        if len(days) == 1 and "%H" not in days[0]:
            return days[0] + (" %H:%M" if local[1] else "") + (":%S" if local[2] else "")
    if formats and (not iso or puts_day_second(formats)):
        return formats[0]
    if not iso:
        return None
    between, seconds, fraction, zone = iso.groups("")
    if not between:
        return "%Y-%m-%d"
    start = f"%Y-%m-%d{between}%H:%M{':%S' if seconds else ''}"
    # A layout of fixed width is parsed five times as fast.
    if len(fraction) in _FRACTIONS and len(zone) in _ZONES:
        lengths = texts.str.len_bytes()
        if lengths.min() == lengths.max():
            return start + _FRACTIONS[len(fraction)] + _ZONES[len(zone)]
    return f"{start}{'%.f' if seconds else ''}{'%#z' if zone else ''}"


@functools.lru_cache(maxsize=1024)
def expression(column: str, parser: Parser, convention: int | None, layout: str | None) -> pl.Expr:
    text, value = pl.col(column), None
    if not parser.admits_cell:
        pass
    elif parser.type == "STRING":
        value = text
    elif parser.type == "BOOL":
        value = _boolean(text, BOOLEANS if parser.strict else BOOLEAN_WORDS)
    elif parser.type in NUMBERS:
        value = _number(text, parser, convention)
    elif parser.type == "TIME" and not parser.value_format.formats:
        value = _shaped(text, _shape("%H:%M:%S%.f")).str.to_time("%H:%M:%S%.f", strict=False)
    elif layout:
        value = _date_or_time(text, parser, layout)
    return (
        pl.when(text.is_null()).then(pl.lit(None, DTYPES[parser.type])) if value is None else value
    )


def _boolean(text: pl.Expr, words: dict[str, bool]) -> pl.Expr:
    def means(truth: bool) -> pl.Expr:
        meant = [word for word in words if words[word] is truth]
        cases = sorted({case for word in meant for case in (word, word.title(), word.upper())})
        return pl.any_horizontal(text == case for case in cases)

    return pl.when(means(True)).then(True).when(means(False)).then(False)


def _shaped(text: pl.Expr, pattern: str | None) -> pl.Expr:
    return pl.when(text.str.contains(f"^(?:{pattern})$")).then(text)


def _number(text: pl.Expr, parser: Parser, convention: int | None) -> pl.Expr | None:
    if parser.value_format.unit == "%" and parser.cell is Cell.NUMBER:
        return None
    if parser.type == "INT64":
        value = text.cast(pl.Int64, strict=False)
        # Comparing is ten times as fast as a pattern, and rules out a leading + or 0 as well.
        is_bare = (text >= "1") | (text == "0") | ((text >= "-1") & (text < "."))
        return (
            pl.when(is_bare).then(value)
            if parser.strict or parser.value_format.keeps_zeros
            else value
        )
    value_format, is_native = parser.value_format, parser.cell is Cell.NUMBER
    before, after = DIGITS.get(parser.type, (15, 14))
    if value_format.excess_digits != "refuse" and value_format.scale is not None:
        after = value_format.scale
    if after < 4:
        return None
    mark, fraction = "." if is_native else value_format.decimal or ".", f"[0-9]{{1,{after}}}"
    if value_format.comma and not (is_native or value_format.decimal):
        # Three places may be a group of thousands, of which the parser keeps count.
        mark, fraction = ".,"[convention or 0], f"[0-9]{{1,2}}|[0-9]{{4,{after}}}"
        if convention is None:
            return _shaped(text, "0|-?[1-9][0-9]{0,14}").cast(DTYPES[parser.type])
    whole = f"-?(?:0|[1-9][0-9]{{0,{min(before, 18) - 1}}})"
    shaped = _shaped(text, f"{whole}(?:[{mark}](?:{fraction}))?")
    if parser.type == "FLOAT64" or (is_native and value_format.day_zero):
        # Up to 15 digits always come back from a float.
        shaped = pl.when(text.str.len_bytes() <= 15).then(shaped)
    if mark != ".":
        shaped = shaped.str.replace(mark, ".", literal=True)
    if parser.type == "BIGNUMERIC":
        return shaped.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "$1").replace("-0", "0")
    value = shaped.cast(DTYPES[parser.type], strict=False)
    if parser.type == "FLOAT64" and mark == ".":
        # Most longer ones were printed from a float, in its shortest form.
        parsed = text.cast(pl.Float64, strict=False)
        is_long = (text.str.len_bytes() > 15) & parsed.is_finite()
        if is_native or value_format.decimal or not value_format.comma:
            value = pl.coalesce(
                value, pl.when(is_long & (parsed.cast(pl.String) == text)).then(parsed)
            )
    return value


def _shape(layout: str) -> str | None:
    tokens = _TOKENS.findall(layout)
    if any(token not in _DIRECTIVES and token not in "-/.: TZ" for token in tokens):
        return None
    return "".join(_DIRECTIVES.get(token, token.replace(".", r"\.")) for token in tokens)


def _date_or_time(text: pl.Expr, parser: Parser, layout: str) -> pl.Expr | None:
    shape, has_time, has_zone = _shape(layout), "%H" in layout, layout.endswith(("z", "Z"))
    is_whole = all(part in layout for part in ("%Y", "%m", "%d")) and has_time == ("%M" in layout)
    if not shape or not is_whole or (parser.strict and re.fullmatch("(%.)+", layout)):
        return None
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
    else:
        value = shaped.str.to_datetime(layout, **parse).dt.replace_time_zone(None)
    zone = "UTC" if has_zone else parser.value_format.timezone
    if parser.type == "DATETIME" or zone == "UTC":
        return value.cast(DTYPES[parser.type])
    # Polars knows the clock changes of these years alone.
    value = pl.when(value.dt.year().is_between(1970, 2037)).then(value)
    local = value.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return local.dt.convert_time_zone("UTC")
