"""The rules that a step or a table declares for the values of a column."""

import re
from collections.abc import Callable, Iterator

import polars as pl

from headrace.files.settings import Column
from headrace.files.values.bulk import series_of
from headrace.files.values.formats import IF_EXCESS
from headrace.files.values.numbers import DIGITS, EMBEDDED_BIGNUMERIC_DIGITS, digits_of
from headrace.ports.warehouse import Field

# The text of a column's cells in some rows, or in all.
type Texts = Callable[[pl.Series | None], pl.Series]


def breaches(
    column: Column, values: pl.Series, texts: Texts, timezone: str
) -> Iterator[tuple[pl.Series, str]]:
    """For each rule, which rows break it, and how the sentence about one's value goes on."""

    def literals(written: list[str]) -> pl.Series:
        series = series_of([column.literal(text, timezone) for text in written], column.type)
        return _sortable(series) if column.type == "BIGNUMERIC" else series

    if column.type == "BIGNUMERIC" and (column.min or column.max or column.allowed):
        values = _sortable(values)
    if column.min is not None:
        is_below = values < literals([column.min])
        # Polars takes NaN for the highest number.
        is_below = is_below | values.is_nan() if column.type == "FLOAT64" else is_below
        yield is_below, f"is below the minimum (min: {column.min})."
    if column.max is not None:
        yield values > literals([column.max]), f"is above the maximum (max: {column.max})."
    if column.allowed is not None:
        is_allowed = values.is_in(literals(column.allowed).implode())
        yield ~is_allowed, f"is not among the allowed values: {', '.join(column.allowed):.200}."
    if column.pattern is not None:
        matches = re.compile(column.pattern).fullmatch
        trimmed = texts(None) if column.type == "STRING" else texts(None).str.strip_chars()
        odd = [text for text in trimmed.drop_nulls().unique().to_list() if not matches(text)]
        if odd:
            is_odd = trimmed.is_in(odd) & values.is_not_null()
            yield is_odd, f"does not match the pattern {column.pattern}."


def excesses(field: Field, values: pl.Series) -> Iterator[tuple[pl.Series, str]]:
    """As `breaches`, for the precision, scale or length of a table's column."""
    if field.precision is not None:
        column = f"the table's {field.type}({field.precision}, {field.scale or 0})"
        is_large, is_fine = _beyond(values, *digits_of(field))
        yield (
            is_fine,
            f"has more decimal places than {column} keeps, and would be rounded. {IF_EXCESS}",
        )
        yield is_large, f"is too large for {column}."
    if field.max_length is not None:
        lengths = values.str.len_chars()
        if field.type == "BYTES":
            lengths = values.str.strip_chars_end("=").str.len_bytes() * 3 // 4
        column = f"the table's {field.type}({field.max_length})"
        yield lengths > field.max_length, f"is too long for {column}."


def beyond_embedded(values: pl.Series) -> tuple[pl.Series, str]:
    """As `breaches`, for a BIGNUMERIC on a laptop."""
    before, after = EMBEDDED_BIGNUMERIC_DIGITS
    is_large, is_fine = _beyond(values, before, after)
    return is_large | is_fine, (
        f"does not fit the embedded BigQuery, whose BIGNUMERIC has {before} digits before the "
        f"point and {after} after it. On Google Cloud it loads."
    )


def _beyond(values: pl.Series, before: int, after: int) -> tuple[pl.Series, pl.Series]:
    """Which decimals have more digits than these before the point, and which after it."""
    if values.dtype == pl.String:
        return (
            values.str.contains(f"^-?[1-9][0-9]{{{before}}}"),
            values.str.contains(rf"\.[0-9]{{{after + 1}}}"),
        )
    places, units = DIGITS["NUMERIC"][1], values.to_physical().abs()
    bound, step = (pl.Series([10**n], dtype=pl.Int128) for n in (before + places, places - after))
    return units >= bound, units % step != 0


def _sortable(decimals: pl.Series) -> pl.Series:
    """From BIGNUMERIC's texts to texts that sort as the numbers do."""
    text = pl.first()
    parts = text.str.strip_prefix("-").str.split_exact(".", 1).struct
    digits = parts[0].str.zfill(40) + parts[1].fill_null("").str.pad_end(40, "0")
    inverted = "-" + digits.str.replace_many([*"0123456789"], [*"9876543210"])
    sortable = pl.when(text.str.starts_with("-")).then(inverted).otherwise(digits)
    return decimals.to_frame().select(sortable).to_series()
