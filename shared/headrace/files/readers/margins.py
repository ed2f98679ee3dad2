"""The rows of a CSV file or a sheet that are not data: titles and the header, and the footer."""

import bisect
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.names import SOURCE_LINE
from headrace.files.readers import notices
from headrace.files.readers.base import Block, FooterRow, Request, kinds_of
from headrace.files.rejects import Fault, shown
from headrace.files.settings import Trailer
from headrace.files.values.formats import Cell, Comma

# The first rows that hold anything, by their number in the file.
type Sample = dict[int, list[str]]

_SAMPLE_ROWS = 100
_SAMPLE_REACH = 10_000
FIGURE = re.compile(r"[-+(]?[0-9][-+0-9.,:/ TZ)]*")
_YEAR = re.compile("(19|20)[0-9]{2}")
_DATE_OR_TIME = re.compile(r"[0-9][-/:][0-9]|\.[0-9]{1,2}\.")
_DECIMAL_COMMA = re.compile(r"(€ ?)?-?([0-9]+,[0-9]{1,2}|[0-9]{1,3}(\.[0-9]{3})+,[0-9]+)(\s?[€%])?")
REPEATED = "the row repeats the header."
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
IS_TOTAL = "the row looks like a total, which would count everything twice."
IS_NOTICE = "the row looks like a closing notice, and not like data."
_MAX_NOTES = 5
_ROWS_ABOVE = 3
_LINE_BREAK = re.compile(r"\r\n?|\n")
_TOTAL_WORD = re.compile(
    r"\b((sub|grand)?total(s|e|es)?|totaal|totaux|(gesamt|zwischen)?summe|(ins)?gesamt)\b"
    r"|^(sum|summa|suma|summary|average|count|footer|trailer|eof|end of \w+)\s*(:|$)|合計|合计",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"[^\s\0]+(\s+[^\s\0]+){3,}")


def sample_of(rows: Iterable[list[str]], request: Request) -> Sample:
    sample: Sample = {}
    start = request.settings.header_row or 1
    for number, row in enumerate(rows, 1):
        if number >= start and "".join(row).strip():
            sample[number] = row
        if len(sample) == _SAMPLE_ROWS or (sample and number > start + _SAMPLE_REACH):
            break
    return sample


def without_trailer(sample: Sample, request: Request) -> Sample:
    """A trailer has fields of its own, which say nothing about the rows."""
    is_last_sampled = request.settings.trailer and 1 < len(sample) < _SAMPLE_ROWS
    return dict(list(sample.items())[:-1]) if is_last_sampled else sample


def known_header(sample: Sample, request: Request) -> tuple[int, int] | None:
    """How many expected names the best row has, and its number. The first of equals is best."""
    best = None
    for number, row in sample.items() if request.known else ():
        names = len({cell for cell in row if len(cell) < 1000 and request.is_known(cell)})
        # Further down, a few values that happen to be names do not make a header.
        is_enough = number == next(iter(sample)) or names * 2 > min(_filled(row), request.known)
        if names and is_enough and (best is None or names > best[0]):
            best = names, number
        # Below a row of nothing but names is data, even if a fuller header follows.
        if names == request.known or 1 < names == len(row) or request.settings.header_row:
            break
    return best


def find_header(sample: Sample, request: Request) -> tuple[int, list[str]]:
    """The number of the header's row, or 0 if there is none, and notes for the user."""
    name, wanted = request.name, request.settings.header_row
    if wanted and wanted not in sample:
        where = f"The next row with anything is {min(sample)}" if sample else "No later row has any"
        raise BadInput(f"{name} has no header in row {wanted} (read.header_row). {where}.")
    if wanted or not sample or not request.settings.header:
        return wanted or 0, []
    first = min(sample)
    if known := known_header(sample, request):
        note = f"{name}: the header is row {known[1]}, and what stands above it was passed over."
        return known[1], [note] if known[1] > first else []
    if likely := _header_below_title(sample):
        raise BadInput(
            f"{name} seems to start with a title: {shown(' '.join(sample[first]).strip()[:80])}. "
            f"If its header is row {likely}, set read.header_row: {likely}; "
            f"if it is row {first}, set read.header_row: {first}. Declared columns settle it too."
        )
    if _is_data(*list(sample.values())[:2]):
        raise BadInput(
            f"{name} seems to have no header: its first row is "
            f"{shown(', '.join(sample[first])[:80])}. "
            f"Set read.header: false, or if that is the header, read.header_row: {first}."
        )
    return first, []


def repeats_header(row: Sequence[str], headers: Sequence[str]) -> bool:
    """Files that were joined end to end each bring their header, and perhaps a BOM."""
    return len(row) > 1 and row[0].strip('\ufeff"') == headers[0] and row[1:] == headers[1:]


def _is_data(first: list[str], second: Sequence[str] = ()) -> bool:
    """Whether the first row has numbers and dates just where the second has.

    Years may well be headers, and an empty corner is the mark of a cross table.
    """
    if len(first) != len(second) or not first[0].strip():
        return False
    pairs = [(a.strip(), b.strip()) for a, b in zip(first, second, strict=True)]
    looks = [(a, _look(a), _look(b)) for a, b in pairs if a and b]
    return all(upper == lower for _, upper, lower in looks) and any(
        upper != "text" and not _YEAR.fullmatch(cell) for cell, upper, _ in looks
    )


def _look(cell: str) -> str:
    if not FIGURE.fullmatch(cell):
        return "text"
    return "date" if _DATE_OR_TIME.search(cell) else "number"


def _header_below_title(sample: Sample) -> int | None:
    """The row that looks far more like the header than the first one does, if any."""
    numbers, rows = list(sample), list(sample.values())
    title, most = _filled(rows[0]), max(map(_filled, rows))
    usual_width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    for position, row in enumerate(rows[1:], 1):
        filled, below = _filled(row), rows[position + 1 :]
        if filled <= title or filled * 2 <= most or len(row) < usual_width:
            continue
        is_wider = bool(below) and len(rows[0]) < usual_width
        if any(FIGURE.fullmatch(cell.strip()) for cell in row):
            # Data, unless the first row is no match for it: a header may hold years.
            is_header = title == 1 and (is_wider or (filled > 2 and bool(rows[0][0].strip())))
        else:
            is_sparse = bool(below) and filled >= title * 2 and (filled > 2 or rows[0][0] != "")
            is_header = is_wider or is_sparse or any(_figures(below))
        return numbers[position] if is_header else None
    return None


def comma_signs(sample: Sample) -> Comma:
    """Several values that look European make a 1.234 beside them doubtful."""
    cells = (cell.strip() for row in sample.values() for cell in row if "," in cell)
    signs = sum(bool(_DECIMAL_COMMA.fullmatch(cell)) for cell in cells)
    return Comma.POSSIBLE if signs > 1 else Comma.UNLIKELY


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _figures(rows: Sequence[Sequence[str]]) -> Iterator[bool]:
    """For each column, whether it holds numbers or dates alone."""
    for column in zip(*rows, strict=False):
        values = [cell.strip() for cell in column if cell.strip()]
        yield bool(values) and all(map(FIGURE.fullmatch, values))


def split_footer(
    blocks: Iterator[Block],
    request: Request,
    heading_lines: int,
    fields_of: Callable[[str], Sequence[str]] = str.split,
) -> tuple[Iterator[Block], Sequence[FooterRow]]:
    """The data, and the footer or trailer, which is known once the data has been read.

    A total or a notice that ends the data is rejected, unless the user has said that there is no
    footer. `fields_of` splits a row that has another number of fields than the header.
    """
    footer: list[FooterRow] = []
    footer_rows, trailer = request.settings.footer_rows, request.settings.trailer
    kept = (footer_rows or 0) + _MAX_NOTES + _ROWS_ABOVE

    def data() -> Iterator[Block]:
        held: deque[Block] = deque()
        count = request.rows_above
        for block in blocks:
            if not _size(block):
                yield block
                continue
            held.append(block)
            count += _size(block)
            while sum(map(_size, held)) - _size(held[0]) >= kept:
                yield held.popleft()
        if not held or (footer_rows == 0 and not trailer):
            yield from held
            return
        whole = _joined(held)
        ending = _ending(whole, kept, heading_lines if count <= kept else None, fields_of)
        if footer_rows:
            start, is_marked = max(len(ending) - footer_rows, 0), False
            for row in ending[start:]:
                is_marked = is_marked or row.is_set_off or _has_footer_words(row.fields)
                footer.append(_footer_row(whole, row, is_marked))
        else:
            start = _trailer_at(ending, trailer) if trailer else _count_at(ending, count)
            footer.extend(_footer_row(whole, row, True) for row in ending[start:])
        rest = _above(whole, footer[0].line) if footer else whole
        if footer_rows != 0:
            rejected = _with_total_rejected(rest, len(footer))
            is_open = rejected is rest and not footer
            rest = _with_notice_rejected(rest, ending, count) if is_open else rejected
        yield rest

    return data(), footer


class _Row(NamedTuple):
    line: int
    fields: Sequence[str]
    text: str
    # By an empty line above it.
    is_set_off: bool


def _joined(blocks: Sequence[Block]) -> Block:
    """The last blocks as one, which is no larger than one block and a few rows."""
    if len(blocks) == 1:
        return blocks[0]
    kinds: dict[str, Cell | pl.Series] = {}
    for position in {position for block in blocks for position in block.kinds}:
        kinds[position] = pl.concat(
            kinds_of(block.kinds.get(position, Cell.TEXT), block.cells.height) for block in blocks
        )
    starts = [min([*b.cells[SOURCE_LINE].head(1), *(f.line for f in b.faults)]) for b in blocks]
    return replace(
        blocks[0],
        cells=pl.concat(block.cells for block in blocks),
        original=lambda line: blocks[bisect.bisect_right(starts, line) - 1].original(line),
        kinds=kinds,
        faults=[fault for block in blocks for fault in block.faults],
    )


def _ending(
    block: Block, count: int, end: int | None, fields_of: Callable[[str], Sequence[str]]
) -> list[_Row]:
    """The last rows. `end` is the last line above them, if that is known."""
    rows = {}
    for *cells, line in block.cells.tail(count).rows():
        fields = ["" if cell is None else str(cell) for cell in cells]
        text = ", ".join(fields).rstrip(", ")
        if len(fields) > 1 and notices.stated_count([whole := block.original(line)]) is not None:
            # Fixed widths cut any line into fields.
            fields, text = [whole], whole.strip()
        rows[line] = fields, text
    for fault in block.faults[-count:]:
        rows[fault.line] = list(fields_of(fault.value or "")) or [""], fault.value or ""
    ending, gaps = list[_Row](), list[bool]()
    for line in sorted(rows)[-count:]:
        if ending and line > ending[-1].line + 1:
            above = ending[-1].line
            end = above + len(_LINE_BREAK.findall(block.original(above)))
        elif ending:
            end = line - 1
        has_gap = end is not None and line > end + 1
        # In a file with an empty line after every row, one more marks nothing.
        ending.append(_Row(line, *rows[line], has_gap and gaps[-2:] != [True, True]))
        gaps.append(has_gap)
    return ending


def _footer_row(block: Block, row: _Row, is_marked: bool) -> FooterRow:
    alone = _between(block, row.line, row.line + 1)
    return FooterRow(row.line, row.text, alone, is_marked, row.fields)


def _count_at(ending: Sequence[_Row], rows: int | None) -> int:
    """Where a closing count such as "(3 rows affected)" starts, if it is right. Else the end."""
    at = len(ending) - 1 - (len(ending) > 1 and notices.follows_count(ending[-1].fields))
    stated = notices.stated_count(ending[at].fields)
    is_right = stated is not None and (rows is None or stated == rows - (len(ending) - at))
    return at if is_right else len(ending)


def _trailer_at(ending: Sequence[_Row], trailer: Trailer) -> int:
    """Where the trailer starts. At the end, if the last row is plainly no trailer."""
    at = _count_at(ending, None) - 1
    if at > 0 and trailer.rows and not trailer.sums:
        # Rows that are numbered from 0 would each pass for the count of those above them.
        above, last, field = ending[at - 1].fields, ending[at].fields, trailer.rows - 1
        if len(above) == len(last) > field and above[:field] == last[:field]:
            with suppress(ValueError):
                if int(above[field]) + 1 == int(last[field]):
                    return len(ending)
    return at if at >= 0 else len(ending)


def _with_notice_rejected(block: Block, ending: Sequence[_Row], count: int) -> Block:
    """With the rows below it."""
    for at in range(max(len(ending) - _MAX_NOTES, 0), len(ending)):
        row, below = ending[at], ending[at + 1 :]
        above = [each.fields for each in ending[:at] if len(each.fields) == len(block.headers)]
        if not notices.is_notice(row.fields, above, is_set_off=row.is_set_off):
            continue
        # Where rows of data follow, it is one of them.
        if not row.is_set_off and any(_is_like_data(each, above) for each in below):
            continue
        reason = IS_NOTICE
        if (stated := notices.stated_count(row.fields)) is not None:
            reason += f" It counts {stated} rows, and {count - 1 - len(below)} stand above it."
        reason += f" Set read.footer_rows: {len(below) + 1} to leave it out, or 0 to load it."
        rest = _above(block, row.line)
        faults = [Fault(each.line, None, each.text, reason) for each in (row, *below)]
        return replace(rest, faults=[*rest.faults, *faults])
    return block


def _is_like_data(row: _Row, above: Sequence[Sequence[str]]) -> bool:
    if not above or len(row.fields) != len(above[0]) or notices.follows_count(row.fields):
        return False
    return not notices.is_notice(row.fields, above, is_set_off=True)


def _has_footer_words(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    if any(map(_TOTAL_WORD.search, filled)):
        return True
    has_gaps = 0 < len(filled) < len(cells)
    return has_gaps and bool(
        notices.LABEL.match(filled[0]) or _SENTENCE.fullmatch("\0".join(filled))
    )


def _size(block: Block) -> int:
    return block.cells.height + len(block.faults)


def _above(block: Block, line: int) -> Block:
    return _between(block, 0, line)


def _between(block: Block, start: int, stop: int) -> Block:
    is_inside = block.cells[SOURCE_LINE].is_between(start, stop, closed="left")
    kinds = {
        position: kind.filter(is_inside) if isinstance(kind, pl.Series) else kind
        for position, kind in block.kinds.items()
    }
    faults = [fault for fault in block.faults if start <= fault.line < stop]
    return replace(block, cells=block.cells.filter(is_inside), kinds=kinds, faults=faults)


def _with_total_rejected(block: Block, footer_rows: int = 0) -> Block:
    """With the notes that may stand below it, each in one cell."""
    rows = block.cells.tail(_MAX_NOTES + 2).rows()
    for at in reversed(range(1, len(rows))):
        *row, line = rows[at]
        if _is_total(row, rows[at - 1], block.cells):
            faults = [fault for fault in block.faults if fault.line > line]
            count = len(rows) - at + len(faults)
            if count > _MAX_NOTES + 1:
                break
            advice = (
                f"Set read.footer_rows: {count + footer_rows} to leave it out, or 0 to load it."
            )
            for *cells, number in rows[at:]:
                reason = IS_TOTAL if number == line else "the row stands below a total."
                text = ", ".join(cell or "" for cell in cells)
                faults.append(Fault(number, None, text, f"{reason} {advice}"))
            rest = _above(block, line)
            return replace(rest, faults=[*rest.faults, *faults])
        if sum(map(bool, row)) > 1:
            break
    return block


def _is_total(row: Sequence[str | None], previous: Sequence[Any], cells: pl.DataFrame) -> bool:
    position, label = next((position, text) for position, text in enumerate(row) if text)
    # In statistics, Total is often one category among others.
    if not _TOTAL.fullmatch(label) or (cells.to_series(position) == label).sum() > 1:
        return False
    has_gaps = any(above and not text for above, text in zip(previous, row, strict=False))
    return has_gaps or bool(FIGURE.fullmatch(previous[position] or ""))
