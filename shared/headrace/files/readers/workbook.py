"""The sheets of an Excel workbook as rows of cells, whichever of its two formats it has."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import Any, Protocol

import polars as pl

from headrace.core.errors import BadInput, HeadraceError
from headrace.files.limits import MAX_SHEET_CELLS
from headrace.files.private import unless_private
from headrace.files.values.formats import Cell

type Entry = tuple[str, Cell] | None

_LAST_DAY = 2_958_465  # 9999-12-31
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)


class Workbook(Protocol):
    # From each sheet's name to whether it is visible.
    sheets: dict[str, bool]
    is_1904: bool

    def rows(self, sheet: str) -> Iterator[list[Any]]:
        """Every row from the first, as wide as the sheet, from column A. `entry` reads a cell."""


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (HeadraceError, MemoryError):
        raise
    except BaseException as error:
        # The libraries raise a dozen kinds for a damaged file, and Rust's panic is no Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise BadInput(
            f"{name} cannot be read as a workbook: {unless_private(str(error))}. "
            "If it is damaged, save it again; "
            "if it has a password, save it without."
        ) from error


def check_extent(name: str, sheet: str, height: int, width: int) -> None:
    if height * width > MAX_SHEET_CELLS:
        raise BadInput(
            f'{name}: sheet "{sheet}" spans over {MAX_SHEET_CELLS:,} cells. '
            "Clear any stray cell far from the table, or save it as CSV."
        )


def entry(value: Any) -> Entry:
    match value:
        case tuple():
            return value
        case str():
            return (value, Cell.TEXT) if value else None
        case bool():
            return str(value).lower(), Cell.BOOLEAN
        case float() if value.is_integer() and abs(value) < 2**53:
            # A workbook has no integers: the 5 that was typed is stored as 5.0.
            return str(int(value)), Cell.NUMBER
        case int() | float():
            return repr(value), Cell.NUMBER
        case datetime() if value.time() == time():
            return value.date().isoformat(), Cell.DATETIME
        case date() | time():
            return str(value), Cell.DATETIME
        case timedelta():
            hours, rest = divmod(abs(value), timedelta(hours=1))
            sign = "-" if value < timedelta() else ""
            return f"{sign}{hours:02d}:{str(rest).partition(':')[2]}", Cell.DATETIME
    return None


def column_of(values: Sequence[Any]) -> tuple[pl.Series, Cell | pl.Series | None]:
    """The texts and the kinds that `entry` gives, with the usual values converted all at once."""
    classes = set(map(type, values))
    usual = next((each for each in _IN_BULK if each in classes), str)
    own = values if classes == {usual} else [v if type(v) is usual else None for v in values]
    convert, kind = _IN_BULK[usual]
    texts = convert(own)
    rows = texts.is_null().arg_true().to_list()
    others = {row: found for row in rows if values[row] != "" and (found := entry(values[row]))}
    if others:
        texts = texts.scatter(list(others), pl.Series([text for text, _ in others.values()]))
    if all(other is kind for _, other in others.values()):
        return texts, kind if texts.count() else None
    kinds = pl.select(pl.when(texts.is_not_null()).then(pl.lit(int(kind), pl.UInt8))).to_series()
    return texts, kinds.scatter(list(others), [int(other) for _, other in others.values()])


def _numbers(values: Sequence[float | None]) -> pl.Series:
    number = pl.first()
    is_whole = (number == number.floor()) & (number.abs() < 2**53)
    texts = (
        pl.when(is_whole)
        .then(number.cast(pl.Int64, strict=False).cast(pl.String))
        # Elsewhere Polars and Python differ in when they print an exponent.
        .when(number.abs().is_between(1e-4, 1e15))
        .then(number.cast(pl.String))
    )
    return pl.Series(values, dtype=pl.Float64).to_frame().select(texts).to_series()


def _times(values: Sequence[datetime | None]) -> pl.Series:
    texts = pl.Series([value and value.isoformat(" ") for value in values], dtype=pl.String)
    return texts.str.strip_suffix(" 00:00:00")


_IN_BULK: dict[type, tuple[Callable[[Sequence[Any]], pl.Series], Cell]] = {
    float: (_numbers, Cell.NUMBER),
    datetime: (_times, Cell.DATETIME),
    date: (lambda values: pl.Series(values, dtype=pl.Date).cast(pl.String), Cell.DATETIME),
    str: (lambda values: pl.Series(values, dtype=pl.String).replace("", None), Cell.TEXT),
}


class Xls:
    """Through xlrd, because calamine gives an error cell as an empty one."""

    def __init__(self, data: bytes, name: str) -> None:
        import xlrd

        self._name = name
        self._book = xlrd.open_workbook(
            file_contents=data, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
        )
        self.sheets = {sheet.name: not sheet.visibility for sheet in self._book.sheets()}
        self.is_1904 = bool(self._book.datemode)

    def rows(self, sheet: str) -> Iterator[list[Any]]:
        import xlrd

        def read(cell: Any) -> Entry:
            if cell.ctype == xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code.get(cell.value, "#ERROR"), Cell.ERROR
            if cell.ctype == xlrd.XL_CELL_DATE and self._is_duration(cell):
                return entry(timedelta(milliseconds=round(cell.value * 86_400_000)))
            if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value <= _LAST_DAY:
                timestamp = xlrd.xldate_as_datetime(cell.value, self._book.datemode)
                return entry(timestamp.time() if cell.value < 1 else timestamp)
            return entry(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

        found = self._book.sheet_by_name(sheet)
        check_extent(self._name, sheet, found.nrows, found.ncols)
        for row in found.get_rows():
            yield [*map(read, row), *[None] * (found.ncols - len(row))]

    def _is_duration(self, cell: Any) -> bool:
        style = self._book.format_map.get(self._book.xf_list[cell.xf_index].format_key)
        return bool(style and _ELAPSED.search(style.format_str or ""))
