"""The common formats of each type, a column at a time.

Each expression gives either the value that `Parser` gives, or null. Null only means "ask Parser".
That includes every value that would tell something new about the column's convention.
"""

import functools
from collections.abc import Sequence
from typing import Any

import polars as pl

from headrace.files.values import bulk_dates, bulk_numbers
from headrace.files.values.formats import Known
from headrace.files.values.numbers import shortest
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

# How one value is written, which others of its column are likely to share.
type Layout = str | bulk_numbers.Layout | None


def series_of(values: Sequence[Any], kind: str) -> pl.Series:
    """Of values that `Parser` gave."""
    if kind == "BIGNUMERIC":
        values = [None if value is None else shortest(value) for value in values]
    return pl.Series(values, dtype=DTYPES[kind])


def likely_layout(samples: Sequence[str], texts: pl.Series, parser: Parser, known: Known) -> Layout:
    """`samples` are the first of the texts."""
    if not parser.admits_cell or parser.type not in (*NUMBERS, *DATE_TYPES):
        return None
    if parser.type in NUMBERS:
        # One with a unit or a group also reads the numbers that have none.
        return max(bulk_numbers.layout_of(sample, parser, known) for sample in samples)
    layouts = (bulk_dates.layout_of(sample, texts, parser, known) for sample in samples)
    return next(filter(None, layouts), None)


@functools.lru_cache(maxsize=1024)
def expression(column: str, parser: Parser, known: Known, layout: Layout) -> pl.Expr:
    text, dtype, value = pl.col(column), DTYPES[parser.type], None
    if not parser.admits_cell:
        pass
    elif parser.type == "STRING":
        value = text
    elif parser.type == "BOOL":
        value = _boolean(text, BOOLEANS if parser.strict else BOOLEAN_WORDS)
    elif parser.type == "TIME" and not parser.value_format.formats:
        value = bulk_dates.time_of_day(text)
    elif isinstance(layout, bulk_numbers.Layout):
        value = bulk_numbers.number(text, parser, known, layout, dtype)
    elif layout:
        value = bulk_dates.date_or_time(text, parser, known, layout, dtype)
    return pl.when(text.is_null()).then(pl.lit(None, dtype)) if value is None else value


def _boolean(text: pl.Expr, words: dict[str, bool]) -> pl.Expr:
    def means(truth: bool) -> pl.Expr:
        meant = [word for word in words if words[word] is truth]
        cases = sorted({case for word in meant for case in (word, word.title(), word.upper())})
        return pl.any_horizontal(text == case for case in cases)

    return pl.when(means(True)).then(True).when(means(False)).then(False)
