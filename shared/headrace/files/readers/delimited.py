"""CSV and its relatives: telling how a file separates its fields, and reading it in blocks.

Polars reads each piece of the file in which every row is regular. It pads short rows and is lax
about quotes, so any other piece goes to the csv module, which can name each row that is wrong.
"""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_ROW_BYTES
from headrace.files.names import SOURCE_LINE
from headrace.files.private import unless_private
from headrace.files.readers.base import (
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    Text,
    check_width,
    lines_of,
    text_cells,
)
from headrace.files.readers.fixed import refuse_aligned
from headrace.files.readers.margins import (
    REPEATED,
    Sample,
    comma_signs,
    find_header,
    known_header,
    repeats_header,
    sample_of,
    split_footer,
    without_trailer,
)
from headrace.files.readers.odd_delimiters import refuse_odd_delimiter
from headrace.files.rejects import Fault, Form
from headrace.files.values.formats import Comma

csv.field_size_limit(MAX_ROW_BYTES)

_COMMON = ",;\t|"
# Excel's way of naming the delimiter in a first line.
_HINT = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
# Below this, starting Polars' threads takes longer than the csv module needs.
_BULK_FROM_BYTES = 8_000
_SNIFFED = 100_000
_BOM = "\ufeff"
_QUOTING = 'Inside quotes, write a quote as "", or set read.escape or read.quote.'


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str | None
    # A space follows every delimiter, and is no part of the value.
    is_padded: bool = False

    def rows(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if len(self.delimiter) > 1:
            return _LongDelimited(self, lines, strict=strict)
        if self.escape:
            # The csv module would drop every backslash, also those of C:\temp and \N.
            special = re.escape(f"{self.quote}{self.delimiter}\\\r\n")
            lone = re.compile(rf"(\\[{special}])|(\\)")
            lines = (lone.sub(r"\1\2\2", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.is_padded,
            strict=strict,
        )


class _LongDelimited:
    """The csv module splits at one character, so one that no text can hold stands in."""

    _STAND_IN = "\ud800"

    def __init__(self, dialect: Dialect, lines: Iterable[str], *, strict: bool) -> None:
        self._delimiter = dialect.delimiter
        marked = (line.replace(dialect.delimiter, self._STAND_IN) for line in lines)
        self._rows = replace(dialect, delimiter=self._STAND_IN).rows(marked, strict=strict)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[str]:
        return [cell.replace(self._STAND_IN, self._delimiter) for cell in next(self._rows)]

    @property
    def line_num(self) -> int:
        return int(self._rows.line_num)


def sniff(piece: bytes, request: Request) -> tuple[Dialect, Sample]:
    settings, hint = request.settings, _HINT.match(piece)
    stated = settings.delimiter or (hint[1].decode() if hint else None)
    samples: dict[Dialect, Sample] = {}
    for mark in [stated] if stated else [m for m in _COMMON if m == "," or m.encode() in piece]:
        dialect = Dialect(mark, settings.quote, settings.escape)
        samples[dialect] = _sample(piece, dialect, request, has_hint=bool(hint))
    dialect = _best(samples, request) if len(samples) > 1 else next(iter(samples))
    if not stated and samples[dialect]:
        lines = itertools.islice(lines_of(piece), (settings.header_row or 1) - 1, None)
        filled = (line.rstrip("\r\n")[:_SNIFFED] for line in lines if line.strip())
        refuse_odd_delimiter(list(itertools.islice(filled, 30)), dialect.delimiter, request)
        refuse_aligned(piece, dialect.delimiter, request)
    if _is_padded(samples[dialect], dialect.delimiter):
        dialect = replace(dialect, is_padded=True)
        return dialect, _sample(piece, dialect, request, has_hint=bool(hint))
    return dialect, samples[dialect]


def _sample(piece: bytes, dialect: Dialect, request: Request, *, has_hint: bool) -> Sample:
    sample: Sample = {}
    with suppress(csv.Error):
        sample = sample_of(dialect.rows(lines_of(piece), strict=False), request)
        if has_hint:
            sample.pop(1, None)
        return without_trailer(sample, request)
    raise BadInput(f"{request.name} has a row that is over {MAX_ROW_BYTES:,} bytes long.")


def _best(samples: dict[Dialect, Sample], request: Request) -> Dialect:
    scores = {dialect: _score(sample, request) for dialect, sample in samples.items()}
    best = [dialect for dialect, score in scores.items() if score == max(scores.values())]
    if len(best) == 1 or scores[best[0]][-1] < 2:
        return best[0]
    tabbed = [dialect for dialect in best if dialect.delimiter == "\t"]
    if tabbed and re.search(r"\.(tsv|tab)(\.gz)?$", request.name, re.IGNORECASE):
        return tabbed[0]
    marks = " and by ".join(repr(dialect.delimiter) for dialect in best)
    raise BadInput(f"{request.name} can be split by {marks} alike. Set read.delimiter.")


def _score(sample: Sample, request: Request) -> tuple[int, float, int]:
    """Expected names in a header count most, then rows of one width, then that width."""
    names, number = known_header(sample, request) or (0, 0)
    widths = [len(row) for row in sample.values()]
    counts = Counter(width for width in widths if width > 1)
    if not counts or (names and len(sample[number]) == 1):
        return names, 0, 1
    width, count = counts.most_common(1)[0]
    if widths[0] == 1 and (count < 2 or (count * 2 < len(widths) and widths[-2:] != [width] * 2)):
        # One column, a few of whose values hold this character.
        return names, 0, 1
    return names, count * (1.5 if set(widths[:2]) == {width} else 1), width


def _is_padded(sample: Sample, delimiter: str) -> bool:
    rows = [row[1:] for row in sample.values() if len(row) > 1]
    # Some programs put no space before a quote.
    needs_quotes = {delimiter, '"', "\n"}.intersection
    cells = [cell for row in rows for cell in row if cell and not needs_quotes(cell)]
    return len(rows) > 1 and bool(cells) and all(cell[0] == " " for cell in cells)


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
            raise self._open_quote(ends[-2] + 1, lines[ends[-2]]) from None
        return lines

    def _blocks(self) -> Iterator[Block]:
        text, has_rows = self._text, False
        while piece := text.take():
            if piece.isspace():
                text.give_back(b"", piece.count(b"\n") + piece.count(b"\r") - piece.count(b"\r\n"))
                continue
            has_rows = True
            if text.is_at_end:
                piece = piece.rstrip(b"\r\n") + b"\n"
            if len(piece) >= _BULK_FROM_BYTES and (block := self._regular(piece)):
                yield block
            else:
                yield from self._row_by_row(piece)
        if not has_rows:
            yield Block(self._headers, text_cells([()] * len(self._headers), ()), str)

    def _regular(self, whole: bytes) -> Block | None:
        dialect, first, width = self._dialect, self._text.line, len(self._headers)
        if dialect.is_padded or dialect.escape or dialect.quote != '"':
            return None
        if len(dialect.delimiter.encode()) > 1:
            return None
        has_quotes = b'"' in whole
        piece = _up_to_open_quote(whole) if has_quotes and not self._text.is_at_end else whole
        if not piece or ((has_quotes or b"\r" in piece) and not self._is_sound(piece)):
            return None
        names = [str(position) for position in range(width)]
        try:
            cells = pl.read_csv(
                # Under a header of our own, no row can pass for a BOM or for compressed data.
                f"{dialect.delimiter.join(names)}\n".encode() + piece,
                schema=dict.fromkeys(names, pl.String),
                separator=dialect.delimiter,
                quote_char='"' if has_quotes else None,
                null_values=[""] if has_quotes else None,
            )
        except pl.exceptions.PolarsError:
            return None
        if cells[names[-1]].has_nulls():
            inside = _count(cells, dialect.delimiter).sum() if has_quotes else 0
            if piece.count(dialect.delimiter.encode()) - inside != cells.height * (width - 1):
                return None
        lines, used = pl.int_range(first, first + cells.height, eager=True), cells.height
        if has_quotes and (used := piece.count(b"\n")) != cells.height:
            breaks = _count(cells, "\n").cast(pl.Int64)
            lines += breaks.cum_sum() - breaks
        leading = cells["0"]
        # Then none of them is blank or starts with a BOM.
        is_plain = not leading.has_nulls() and "!" <= str(leading.min()) <= str(leading.max()) < "~"
        has_bom = not is_plain and leading.str.starts_with(_BOM).any()
        if width > 1 and (has_bom or (leading == self._headers[0]).any()):
            return None
        if not is_plain and (leading.has_nulls() or (leading.str.strip_chars() == "").any()):
            is_filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != ""))
            cells, lines = cells.filter(is_filled.to_series()), lines.filter(is_filled.to_series())
        self._text.give_back(whole[len(piece) :], used)
        cells = cells.hstack([lines.alias(SOURCE_LINE)])
        return Block(self._headers, cells, self._originals(piece, first))

    def _is_sound(self, piece: bytes) -> bool:
        """Whether each quote opens or closes a whole field, and each \\r belongs to a \\r\\n."""
        text = pl.Series([piece]).cast(pl.String)
        if b'"' not in piece:
            return not text.str.contains(r"\r([^\n]|\z)").item()
        mark = f"\\x{ord(self._dialect.delimiter):02x}"
        field = rf'"(?:[^"\r]|""|\r\n)*"|[^"\r\n{mark}]*'
        return bool(text.str.contains(rf"\A(?:(?:{field})(?:{mark}|\r?\n))*\z").item())

    def _row_by_row(self, piece: bytes) -> Iterator[Block]:
        first, width = self._text.line, len(self._headers)
        lines = list(lines_of(piece))
        reader, original = self._dialect.rows(lines), self._originals(piece, first)
        used, stop = 0, len(lines)
        while used < stop:
            rows: list[list[str | None]] = []
            numbers: list[int] = []
            faults: list[Fault] = []
            while used < stop and (len(rows) + len(faults)) * width < BLOCK_CELLS:
                reason = None
                try:
                    row = next(reader)
                except csv.Error as error:
                    is_cut_off = "end of data" in str(error)
                    if is_cut_off and not self._text.is_at_end:
                        stop = used
                        break
                    # Over several lines, there is no telling which rows the quote has swallowed.
                    if is_cut_off or reader.line_num > used + 1:
                        raise self._open_quote(first + used, lines[used]) from None
                    reason = f"a quote closes before the end of its field. {_QUOTING}"
                else:
                    if not "".join(row).strip():
                        pass
                    elif len(row) != width:
                        reason = f"the row has {_fields(len(row))}, and the header has {width}."
                    elif repeats_header(row, self._headers):
                        reason = REPEATED
                    else:
                        rows.append([cell or None for cell in row])
                        numbers.append(first + used)
                if reason:
                    raw = "".join(lines[used : reader.line_num]).rstrip("\r\n")
                    faults.append(Fault(first + used, None, raw, reason))
                used = reader.line_num
            columns = list(zip(*rows, strict=True)) or [()] * width
            yield Block(self._headers, text_cells(columns, numbers), original, faults=faults)
        self._text.give_back("".join(lines[used:]).encode(), used)

    def _originals(self, piece: bytes, first: int) -> Callable[[int], str]:
        split = functools.cache(lambda: list(lines_of(piece)))

        def original(line: int) -> str:
            lines, start = split(), line - first
            reader = self._dialect.rows(map(lines.__getitem__, range(start, len(lines))))
            try:
                next(reader)
            except csv.Error:
                return lines[start].rstrip("\r\n")
            return "".join(lines[start : start + reader.line_num]).rstrip("\r\n")

        return original

    def _open_quote(self, line: int, text: str) -> BadInput:
        return BadInput(
            f"{self._name} line {line}: a quote in {unless_private(repr(text.rstrip()[:80]))} "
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


def _up_to_open_quote(piece: bytes) -> bytes:
    """Without its last row, if a line break inside quotes has cut that short."""
    end, is_open = len(piece), piece.count(b'"') % 2
    for _ in range(1000):
        if not is_open:
            return piece[:end]
        start = piece.rfind(b"\n", 0, piece.rfind(b'"', 0, end)) + 1
        end, is_open = start, (is_open + piece.count(b'"', start, end)) % 2
    return b""


def _fields(count: int) -> str:
    return "1 field" if count == 1 else f"{count} fields"


def _count(cells: pl.DataFrame, text: str) -> pl.Series:
    return cells.select(
        pl.sum_horizontal(pl.all().str.count_matches(text, literal=True))
    ).to_series()
