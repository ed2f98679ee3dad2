"""Splitting a piece of CSV with Polars, and finding the rows that it cannot be trusted with.

Polars pads a short row and is lax about quotes. So the quotes are checked first, and a mark at the
end of each line shows which rows have another number of fields.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from headrace.files.names import SOURCE_LINE
from headrace.files.readers.dialects import Dialect
from headrace.files.readers.octets import CR, LF, Octets

_MARK = "\x01"
_BOM = "\ufeff"


class Split(NamedTuple):
    cells: pl.DataFrame
    # The lines on which the other rows start.
    odd_lines: list[int]


class Splitter:
    def __init__(self, dialect: Dialect, headers: Sequence[str]) -> None:
        self._dialect, self._headers = dialect, headers
        self._names = [str(position) for position in range(len(headers))]
        # A piece has needed the marks, so the next is likely to.
        self._is_ragged = False
        # Making NULL of them slows the whole piece.
        self._has_empty_quotes = False

    @property
    def fits(self) -> bool:
        dialect = self._dialect
        return not (dialect.is_padded or dialect.escape) and len(dialect.delimiter.encode()) == 1

    def has_sound_quotes(self, piece: Octets, quotes: pl.Series) -> bool:
        """Whether each opens or closes a field. A doubled one closes it and opens it again."""
        if quotes.is_empty():
            return True
        # The piece starts a row and ends with a line break, which stands for the one before it.
        at = quotes.cast(pl.Int32)
        beside = piece.values.gather(pl.concat([at.gather_every(2) - 1, at.gather_every(2, 1) + 1]))
        marks = {ord(self._dialect.delimiter), ord(self._dialect.quote), LF, CR}
        return marks.issuperset(beside.unique().to_list())

    def plain_lines(self, piece: Octets) -> pl.Series:
        """Which lines are a whole row in which each quote opens or closes a field."""
        mark, quote = f"\\x{ord(self._dialect.delimiter):02x}", self._dialect.quote
        field = rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{mark}]*)"
        return piece.texts.str.contains(rf"\A{field}(?:{mark}{field})*\z")

    def split(self, piece: Octets, lines: pl.Series, quotes: pl.Series) -> Split | None:
        """The piece has whole rows with sound quotes, and `lines` numbers its lines."""
        self._has_empty_quotes = bool((quotes.diff() == 1).any())
        width, is_odd = len(self._names), pl.Series([False])
        cells = None if self._is_ragged else self._read(piece.data, self._names)
        if cells is None or (width > 1 and cells[self._names[-1]].has_nulls()):
            self._is_ragged = True
            if (cells := self._read_marked(piece)) is None:
                return None
            is_odd = cells.drop_in_place(_MARK).ne_missing(_MARK)
        if cells.height != len(lines):
            is_end = quotes.search_sorted(piece.breaks) % 2 == 0
            lines = lines.filter(is_end.shift(1, fill_value=True))
            if cells.height != len(lines):
                return None
        leading = cells["0"]
        is_odd = is_odd | (leading.eq_missing(self._headers[0] or None) & self._repeats(cells))
        is_kept = ~is_odd
        # Only these can be blank, or start with a BOM.
        unusual = ((leading < "!") | (leading >= "~")).fill_null(True).arg_true()
        if not unusual.is_empty():
            has_bom, is_filled = cells[unusual].select(
                pl.first().str.starts_with(_BOM).fill_null(False),
                is_filled=pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False),
            )
            is_odd.scatter(unusual.filter(has_bom), True)
            is_kept.scatter(unusual.filter(has_bom | ~is_filled), False)
        cells = cells.hstack([lines.alias(SOURCE_LINE)])
        odd_lines = lines.filter(is_odd).to_list()
        return Split(cells if is_kept.all() else cells.filter(is_kept), odd_lines)

    def _repeats(self, cells: pl.DataFrame) -> pl.Series:
        return cells[self._names[-1]].eq_missing(self._headers[-1] or None)

    def _read_marked(self, piece: Octets) -> pl.DataFrame | None:
        data, mark = piece.data, self._dialect.delimiter + _MARK
        if _MARK.encode() in data:
            return None
        if piece.has_returns:
            data = data.replace(b"\r\n", b"\r")
        data = data.replace(b"\n", f"{mark}\n".encode())
        if piece.has_returns:
            data = data.replace(b"\r", f"{mark}\r\n".encode())
        cells = self._read(data, [*self._names, _MARK], truncates=True)
        if cells is None or cells.height == piece.count_of_breaks:
            return cells
        return cells.with_columns(pl.exclude(_MARK).str.replace_all(mark, "", literal=True))

    def _read(
        self, data: bytes, names: Sequence[str], *, truncates: bool = False
    ) -> pl.DataFrame | None:
        delimiter, quote = self._dialect.delimiter, self._dialect.quote.encode()
        has_quotes, first = bool(quote) and quote in data, data[: data.find(b"\n")]
        # Polars goes by the first row's width, and may take it for a BOM or for compressed data.
        is_safe = first[:1].isdigit() and first.count(delimiter.encode()) == len(names) - 1
        is_safe = is_safe and not (has_quotes and quote in first)
        try:
            return pl.read_csv(
                data if is_safe else f"{delimiter.join('_' * len(names))}\n".encode() + data,
                has_header=False,
                schema=dict.fromkeys(names, pl.String),
                separator=delimiter,
                quote_char=self._dialect.quote if has_quotes else None,
                null_values=[""] if self._has_empty_quotes else None,
                truncate_ragged_lines=truncates,
            )[0 if is_safe else 1 :]
        except pl.exceptions.PolarsError:
            return None
