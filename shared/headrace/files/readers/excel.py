"""One sheet of a workbook."""

import itertools
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.names import SOURCE_LINE
from headrace.files.readers.base import (
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    check_width,
)
from headrace.files.readers.margins import (
    REPEATED,
    Sample,
    comma_signs,
    find_header,
    known_header,
    sample_of,
    split_footer,
)
from headrace.files.readers.workbook import Workbook, Xls, column_of, entry, explained
from headrace.files.readers.xlsx import Xlsx
from headrace.files.rejects import Fault, Form

type _Rows = Iterator[list[Any]]

_DAY_ZERO = {
    False: datetime.fromisoformat("1899-12-30"),
    True: datetime.fromisoformat("1904-01-01"),
}


def sheet_names(data: bytes, name: str) -> list[str]:
    with explained(name):
        return list(_workbook(data, name).sheets)


def _workbook(data: bytes, name: str) -> Workbook:
    return Xlsx(data, name) if data.startswith(b"PK") else Xls(data, name)


def read_excel(data: bytes, request: Request) -> Sheet:
    name = request.name
    with explained(name):
        book = _workbook(data, name)
        sheet, sample, rows = _choose(book, request)
    number, notes = find_header(sample, request)
    visible = [other for other, is_visible in book.sheets.items() if is_visible]
    if len(visible) > 1 and not request.settings.sheet:
        notes.append(f'{name}: of {len(visible)} sheets, "{sheet}" was read. See read.sheet.')
    headers = sample[number] if number else [""] * max(map(len, sample.values()), default=0)
    check_width(name, len(headers))
    form = Form(
        format="excel",
        sheet=sheet,
        is_first_sheet=sheet == next(iter(book.sheets), sheet),
        header_row=number,
        heading=json.dumps(headers),
        is_1904=book.is_1904,
        footer_rows=request.settings.footer_rows or 0,
    )
    blocks = _blocks(rows, headers, number, name) if sample else iter(())
    blocks, footer = split_footer(blocks, request, number)
    day_zero, comma = _DAY_ZERO[book.is_1904], comma_signs(sample)
    return Sheet(form, blocks, notes, day_zero=day_zero, comma=comma, footer=footer)


def _choose(book: Workbook, request: Request) -> tuple[str, Sample, _Rows]:
    """The named sheet, or else the first visible one with the expected header, or with a table."""
    if wanted := request.settings.sheet:
        alike = [name for name in book.sheets if name.strip().lower() == wanted.strip().lower()]
        if not alike:
            raise BadInput(
                f'{request.name} has no sheet "{wanted}" (read.sheet). '
                f"Its sheets are: {', '.join(book.sheets)}."
            )
        return _opened(book, alike[0], request)
    fallback = None
    for name in (name for name, is_visible in book.sheets.items() if is_visible):
        _, sample, _ = opened = _opened(book, name, request)
        names = (known_header(sample, request) or (0,))[0]
        is_table = sum(sum(map(bool, row)) > 1 for row in sample.values()) > 1
        if names * 2 > request.known if request.known else is_table:
            return opened
        if sample and (fallback is None or names > fallback[0]):
            fallback = names, opened
    return fallback[1] if fallback else (next(iter(book.sheets), ""), {}, iter(()))


def _opened(book: Workbook, name: str, request: Request) -> tuple[str, Sample, _Rows]:
    rows, ahead = itertools.tee(book.rows(name))
    return name, sample_of(map(_texts, ahead), request), rows


def _texts(row: Sequence[Any]) -> list[str]:
    return [found[0] if found else "" for found in map(entry, row)]


def _blocks(rows: _Rows, headers: list[str], header_row: int, name: str) -> Iterator[Block]:
    rows, first = itertools.islice(rows, header_row, None), header_row + 1
    size = max(BLOCK_CELLS // 2 // len(headers), 1)
    while True:
        with explained(name):
            batch = list(itertools.islice(rows, size))
        yield _block(batch, headers, first)
        if len(batch) < size:
            return
        first += size


def _block(rows: list[list[Any]], headers: list[str], first: int) -> Block:
    columns = list(map(column_of, list(zip(*rows, strict=True)) or [()] * len(headers)))
    lines = pl.int_range(first, first + len(rows), eager=True).alias(SOURCE_LINE)
    cells = pl.DataFrame([texts.alias(str(at)) for at, (texts, _) in enumerate(columns)])
    repeats = pl.all_horizontal(
        pl.col(str(at)).eq_missing(header or None) for at, header in enumerate(headers)
    )
    is_header, is_filled = cells.select(
        is_header=repeats & (sum(map(bool, headers)) > 1),
        is_filled=pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False),
    )
    is_kept = is_filled & ~is_header

    def original(line: int) -> str:
        found = map(entry, rows[line - first])
        return json.dumps([each and [each[0], each[1].name] for each in found])

    return Block(
        headers,
        cells.hstack([lines]).filter(is_kept),
        original,
        {
            str(at): kind.filter(is_kept) if isinstance(kind, pl.Series) else kind
            for at, (_, kind) in enumerate(columns)
            if kind is not None
        },
        [Fault(line, None, ", ".join(headers), REPEATED) for line in lines.filter(is_header)],
    )
