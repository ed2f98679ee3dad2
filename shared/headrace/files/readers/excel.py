"""One sheet of a workbook."""

import itertools
import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from headrace.core.errors import BadInput
from headrace.files.readers.base import (
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    cell_kinds,
    check_width,
    text_cells,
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
from headrace.files.readers.workbook import Entry, Workbook, Xls, explained
from headrace.files.readers.xlsx import Xlsx
from headrace.files.rejects import Fault, Form

type _Rows = Iterator[list[Entry]]

_DAY_ZERO = {
    False: datetime.fromisoformat("1899-12-30"),
    True: datetime.fromisoformat("1904-01-01"),
}


def read_excel(data: bytes, request: Request) -> Sheet:
    name = request.name
    with explained(name):
        book: Workbook = Xlsx(data, name) if data.startswith(b"PK") else Xls(data, name)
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


def _texts(row: Sequence[Entry]) -> list[str]:
    return [entry[0] if entry else "" for entry in row]


def _blocks(rows: _Rows, headers: list[str], header_row: int, name: str) -> Iterator[Block]:
    numbered = itertools.islice(enumerate(rows, 1), header_row, None)
    size = max(BLOCK_CELLS // 4 // len(headers), 1)
    while True:
        with explained(name):
            batch = dict(itertools.islice(numbered, size))
        kept, faults = {}, []
        for line, row in batch.items():
            texts = _texts(row)
            if texts == headers and sum(map(bool, headers)) > 1:
                faults.append(Fault(line, None, ", ".join(texts), REPEATED))
            elif "".join(texts).strip():
                kept[line] = row
        columns = list(zip(*kept.values(), strict=True)) or [()] * len(headers)

        def original(line: int, batch: dict[int, list[Entry]] = batch) -> str:
            return json.dumps([entry and [entry[0], entry[1].name] for entry in batch[line]])

        yield Block(
            headers,
            text_cells([[entry and entry[0] for entry in each] for each in columns], list(kept)),
            original,
            cell_kinds([[entry and entry[1] for entry in each] for each in columns]),
            faults,
        )
        if len(batch) < size:
            return
