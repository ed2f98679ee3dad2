"""CSV and its relatives, in blocks.

Polars splits the regular rows. The csv module gets only the others, and can say what is wrong.
"""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.names import SOURCE_LINE
from headrace.files.private import unless_private
from headrace.files.readers.base import (
    BLOCK_CELLS,
    Block,
    Place,
    Request,
    Sheet,
    Text,
    check_width,
    lines_of,
    text_cells,
)
from headrace.files.readers.csv_columns import Splitter
from headrace.files.readers.dialects import Dialect, sniff
from headrace.files.readers.margins import (
    REPEATED,
    Sample,
    comma_signs,
    find_header,
    repeats_header,
    split_footer,
)
from headrace.files.readers.octets import Octets
from headrace.files.rejects import Fault, Form
from headrace.files.values.formats import Comma

# Below this, starting Polars' threads takes longer than the csv module needs.
_BULK_FROM_BYTES = 8_000
_QUOTING = 'Inside quotes, write a quote as "", or set read.escape or read.quote.'


def read_delimited(text: Text, request: Request) -> Sheet:
    return _Reader(text, request).sheet


class _Reader:
    def __init__(self, text: Text, request: Request) -> None:
        self._text, self._name = text, request.name
        piece = text.take()
        self._dialect, sample = sniff(piece, request)
        if not sample and text.is_at_end and not piece.strip():
            number, notes = 0, list[str]()
        else:
            number, notes = find_header(sample, request)
        self._headers = _fitted_header(sample, number)
        if request.settings.trailer and not number and len(sample) == 1:
            # That row may be the trailer of a file without rows.
            self._headers = [""] * max(len(self._headers), request.known)
        check_width(self._name, len(self._headers))
        lines = self._lines_through(piece, number or min(sample, default=1) - 1)
        text.give_back(piece[len("".join(lines).encode()) :], len(lines))
        if request.start:
            text.go_to(request.start)
        form = Form(
            format="csv",
            encoding=request.settings.encoding,
            delimiter=self._dialect.delimiter,
            header_row=number,
            heading="".join(lines),
            footer_rows=request.settings.footer_rows or 0,
        )
        if not sample and not text.is_at_end:
            raise BadInput(f"{self._name} starts with megabytes of empty rows. Remove them.")
        blocks, footer = split_footer(
            self._blocks() if sample else iter(()), request, len(lines), self._fields_of
        )
        comma = Comma.USUAL if form.delimiter == ";" else comma_signs(sample)
        self.sheet = Sheet(
            form, blocks, notes, comma=comma, footer=footer, is_padded=self._dialect.is_padded
        )

    def _fields_of(self, row: str) -> list[str]:
        return next(self._dialect.rows(lines_of(row.encode()), strict=False), [])

    def _lines_through(self, piece: bytes, number: int) -> list[str]:
        rows = self._dialect.rows(lines_of(piece), strict=False)
        ends = [0, *(rows.line_num for _ in itertools.islice(rows, number))]
        lines = list(itertools.islice(lines_of(piece), ends[-1]))
        try:
            list(self._dialect.rows(lines[ends[-2] :] if number else ()))
        except csv.Error:
            raise _open_quote(self._name, ends[-2] + 1, lines[ends[-2]]) from None
        return lines

    def _blocks(self) -> Iterator[Block]:
        text, has_rows, splitter = self._text, False, Splitter(self._dialect, self._headers)
        while data := text.take():
            if data.isspace():
                text.give_back(b"", data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n"))
                continue
            has_rows = True
            if text.is_at_end:
                data = data.rstrip(b"\r\n") + b"\n"
            piece = _Piece(data, text, self._name, self._dialect, self._headers)
            is_large = splitter.fits and len(data) >= _BULK_FROM_BYTES
            if is_large and (block := piece.in_bulk(splitter)):
                yield block
            else:
                yield from piece.row_by_row()
        if not has_rows:
            yield Block(self._headers, text_cells([()] * len(self._headers), ()), str)


@dataclass
class _Rows:
    """What the csv module has made of some lines."""

    cells: list[list[str | None]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def frame(self, width: int) -> pl.DataFrame:
        return text_cells(list(zip(*self.cells, strict=True)) or [()] * width, self.lines)


class _Piece:
    """Some megabytes that start with a row. Positions are those of its lines, from 0."""

    def __init__(
        self, data: bytes, text: Text, name: str, dialect: Dialect, headers: Sequence[str]
    ) -> None:
        self._lines, self._text, self._name = Octets(data), text, name
        self._dialect, self._headers = dialect, headers
        self._first, self._are_single_lines = text.line, False
        self._place: Place | None = text.place

    def in_bulk(self, splitter: Splitter) -> Block | None:
        whole, rows, rest = self._lines, _Rows(), b""
        if whole.has_lone_returns:
            return None
        quote = self._dialect.quote.encode()
        quotes, used = whole.positions_of(quote), whole.count_of_breaks
        plain, lines = whole, pl.int_range(used, eager=True)
        if not splitter.has_sound_quotes(whole, quotes):
            taken, used = self._take_odd_quotes(splitter, rows)
            left_out = [*taken, *range(used, len(whole))]
            plain, lines = Octets(whole.without(left_out)), lines.filter(~lines.is_in(left_out))
            quotes, rest = plain.positions_of(quote), whole.data[whole.start_of(used) :]
        elif len(quotes) % 2:
            ends = (quotes.search_sorted(whole.breaks) % 2 == 0).arg_true()
            used = ends[-1] + 1 if len(ends) else 0
            start = whole.breaks[used - 1] + 1 if used else 0
            if self._text.is_at_end:
                text = whole.data[start : whole.breaks[used]].decode()
                raise _open_quote(self._name, self._first + used, text)
            plain, lines, rest = Octets(whole.data[:start]), lines[:used], whole.data[start:]
        cells = rows.frame(len(self._headers)).clear()
        if plain.data:
            if (split := splitter.split(plain, lines + self._first, quotes)) is None:
                return None
            cells = split.cells
            self._are_single_lines = cells.height + len(split.odd_lines) == len(whole)
            for line in split.odd_lines:
                self._take(self._reader(line - self._first), line - self._first, rows)
        if rows.cells:
            cells = pl.concat([cells, rows.frame(len(self._headers))]).sort(SOURCE_LINE)
        self._text.give_back(rest, used)
        faults = sorted(rows.faults, key=lambda fault: fault.line)
        return Block(self._headers, cells, self._original, faults=faults, place=self._place)

    def row_by_row(self) -> Iterator[Block]:
        width, reader, used, place = len(self._headers), self._reader(0), 0, self._place
        stop = len(self._lines)
        while used < stop:
            rows = _Rows()
            while used < stop and (len(rows.lines) + len(rows.faults)) * width < BLOCK_CELLS:
                count = self._take(reader, used, rows)
                used, stop = used + count, stop if count else used
            yield Block(self._headers, rows.frame(width), self._original, {}, rows.faults, place)
            place = None
        self._text.give_back(self._lines.data[self._lines.start_of(used) :], used)

    def _take_odd_quotes(self, splitter: Splitter, rows: _Rows) -> tuple[list[int], int]:
        """The lines that Polars must not get, and how many lines hold whole rows."""
        taken: list[int] = []
        for at in (~splitter.plain_lines(self._lines)).arg_true():
            if taken and at <= taken[-1]:
                continue
            if not (count := self._take(self._reader(at), at, rows)):
                return taken, at
            taken += range(at, at + count)
        return taken, len(self._lines)

    def _take(self, reader: Any, at: int, rows: _Rows) -> int:
        """Add the row at this position. Returns its number of lines, or 0 if the piece cuts it."""
        before, width, reason = reader.line_num, len(self._headers), None
        try:
            row = next(reader)
        except csv.Error as error:
            is_cut_off = "end of data" in str(error)
            if is_cut_off and not self._text.is_at_end:
                return 0
            # Over several lines, there is no telling which rows the quote has swallowed.
            if is_cut_off or reader.line_num > before + 1:
                raise _open_quote(self._name, self._first + at, self._lines[at].decode()) from None
            reason = f"a quote closes before the end of its field. {_QUOTING}"
        else:
            if not "".join(row).strip():
                pass
            elif len(row) != width:
                reason = f"the row has {_fields(len(row))}, and the header has {width}."
            elif repeats_header(row, self._headers):
                reason = REPEATED
            else:
                rows.cells.append([cell or None for cell in row])
                rows.lines.append(self._first + at)
        count = int(reader.line_num - before)
        if reason:
            rows.faults.append(Fault(self._first + at, None, self._raw(at, count), reason))
        return count

    def _original(self, line: int) -> str:
        at = line - self._first
        if not self._are_single_lines:
            with suppress(csv.Error):
                next(reader := self._reader(at))
                return self._raw(at, reader.line_num)
        return self._raw(at, 1)

    def _raw(self, at: int, count: int) -> str:
        start, end = self._lines.start_of(at), self._lines.start_of(at + count)
        return self._lines.data[start:end].decode().rstrip("\r\n")

    def _reader(self, at: int) -> Any:
        lines = self._lines
        return self._dialect.rows(lines[n].decode() for n in range(at, len(lines)))


def _open_quote(name: str, line: int, text: str) -> BadInput:
    return BadInput(
        f"{name} line {line}: a quote in {unless_private(repr(text.rstrip()[:80]))} "
        f"is not closed at the end of its field. {_QUOTING}"
    )


def _fitted_header(sample: Sample, number: int) -> list[str]:
    """Some programs end the header with a delimiter and not the rows, or the other way round."""
    rows = [row for position, row in sample.items() if position > number]
    widths = Counter(map(len, rows))
    if not number:
        return [""] * (widths.most_common(1)[0][0] if widths else 0)
    header = sample[number]
    if len(widths) == 1:
        [width] = widths
        surplus = [*header[width:], *(cell for row in rows for cell in row[len(header) :])]
        if not "".join(surplus).strip():
            return [*header, *[""] * width][:width]
    return header


def _fields(count: int) -> str:
    return "1 field" if count == 1 else f"{count} fields"
