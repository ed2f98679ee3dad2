"""Fixed-width text: cutting it by `read.widths`, and recognising it where that is not set."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.names import SOURCE_LINE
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
from headrace.files.readers.margins import (
    REPEATED,
    comma_signs,
    find_header,
    sample_of,
    split_footer,
    without_trailer,
)
from headrace.files.readers.notices import stated_count
from headrace.files.rejects import Fault, Form, without_packing

_SAMPLE_LINES = 30
_RULE = re.compile(r"[-=]{2}[-=+ ]*")
_GAP = re.compile(r"\S {2,}\S")
_RIGHT_ALIGNED = re.compile(r" +\S.*(?<! )|[-+]?0[0-9]+")


def read_fixed(text: Text, request: Request, widths: Sequence[int]) -> Sheet:
    return _Reader(text, request, widths).sheet


class _Reader:
    def __init__(self, text: Text, request: Request, widths: Sequence[int]) -> None:
        self._text, self._name = text, request.name
        check_width(self._name, len(widths))
        self._spans = list(itertools.pairwise([0, *itertools.accumulate(widths)]))
        self._length = sum(widths)
        piece = text.take()
        sample = without_trailer(sample_of(map(self._fields, lines_of(piece)), request), request)
        number, notes = find_header(sample, request) if sample or piece.strip() else (0, [])
        lines = list(itertools.islice(lines_of(piece), max(sample, default=0)))
        self._headers = sample[number] if number else [""] * len(widths)
        if number and lines[number - 1][self._length :].strip():
            raise BadInput(
                f"{self._name} line {number}: the header is longer than the {self._length} "
                "characters of read.widths. Add the widths that are missing."
            )
        # Database clients draw a rule under the header.
        above = number + bool(
            number and _RULE.fullmatch("".join(lines[number : number + 1]).strip())
        )
        heading = "".join(lines[:above])
        text.give_back(piece[len(heading.encode()) :], above)
        self._learn([line.rstrip("\r\n") for line in lines[above:] if line.strip()])
        form = Form(
            format="fixed",
            encoding=request.settings.encoding,
            header_row=number,
            heading=heading,
            footer_rows=request.settings.footer_rows or 0,
        )
        if request.start:
            text.go_to(request.start)
        blocks, footer = split_footer(self._blocks(), request, above, self._fields)
        self.sheet = Sheet(form, blocks, notes, comma=comma_signs(sample), footer=footer)

    def _fields(self, line: str) -> list[str]:
        if stated_count([line]) is not None:
            return [line.strip()]
        return [line[start:end].strip(" \r\n") for start, end in self._spans]

    def _learn(self, rows: Sequence[str]) -> None:
        """A line may lack its last spaces. The first rows show where it lacks more than those."""
        full = [row for row in rows if len(row) == self._length]
        self._is_padded = all(self._length in (len(r), len(r.encode())) for r in rows[:-1])
        self._cut_lengths = [
            length
            for start, end in self._spans
            if any(_RIGHT_ALIGNED.fullmatch(row[start:end]) for row in full)
            and not any(row[start] != " " and row[end - 1] == " " for row in full)
            for length in range(start + 1, end)
        ]

    def _blocks(self) -> Iterator[Block]:
        text, has_rows, step = self._text, False, BLOCK_CELLS // len(self._spans)
        while piece := text.take():
            whole = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece
            lines = pl.Series("text", [whole.removesuffix(b"\n").decode()]).str.split("\n")[0]
            is_unended = not whole.endswith(b"\n")
            for start in range(0, len(lines), step):
                some, last = lines.slice(start, step), text.line + len(lines) - 1
                has_rows = True
                block = self._block(some, text.line + start, last if is_unended else 0)
                yield block if start else replace(block, place=text.place)
            text.give_back(b"", len(lines))
        if not has_rows and any(self._headers):
            yield Block(self._headers, text_cells([()] * len(self._headers), ()), str)

    def _block(self, lines: pl.Series, first: int, unended_line: int) -> Block:
        text = pl.col("text")
        fields = (
            text.str.slice(start, end - start).str.strip_chars(" ") for start, end in self._spans
        )
        frame = (
            pl.DataFrame({"text": lines.str.strip_prefix("\ufeff")})
            .with_columns(
                pl.int_range(first, first + len(lines), dtype=pl.Int64).alias(SOURCE_LINE)
            )
            .filter(text.str.strip_chars() != "")
            .with_columns(field.alias(str(position)) for position, field in enumerate(fields))
            .with_columns(reason=self._reason(unended_line))
        )
        bad = frame.filter(pl.col("reason").is_not_null()).select(SOURCE_LINE, "text", "reason")
        cells = frame.filter(pl.col("reason").is_null()).select(
            *(pl.col(str(position)).replace("", None) for position in range(len(self._spans))),
            SOURCE_LINE,
        )
        faults = [Fault(line, None, row, reason) for line, row, reason in bad.iter_rows()]
        return Block(self._headers, cells, lambda line: str(lines[line - first]), faults=faults)

    def _reason(self, unended_line: int) -> pl.Expr:
        """Why a line is no row, or else null."""
        text, total = pl.col("text"), self._length
        length, filled = text.str.len_chars(), text.str.strip_chars_end().str.len_chars()
        is_short = length < total
        is_unended = (pl.col(SOURCE_LINE) == unended_line) & (unended_line > 1) & self._is_padded
        is_header = pl.all_horizontal(pl.col(str(n)) == h for n, h in enumerate(self._headers))
        has = pl.format(f"the row has {{}} characters, and read.widths adds up to {total}.", length)
        reasons = [
            (filled > total, has),
            (
                is_short & (text.str.len_bytes() == total) & self._is_padded,
                has + " Its widths seem to be counted in bytes, which shifts its fields.",
            ),
            (
                is_short & (filled.is_in(self._cut_lengths) | is_unended),
                has + " It seems to have been cut short.",
            ),
            (is_header & (len(self._headers) > 1), pl.lit(REPEATED)),
        ]
        return pl.coalesce(pl.when(applies).then(reason) for applies, reason in reasons)


def as_delimited(start: bytes, request: Request, widths: Sequence[int]) -> Request | None:
    """How to read a file that is plainly CSV in spite of `read.widths`, as a fix may be."""
    lines = [line for line in start.decode(errors="ignore").splitlines() if line.strip()]
    lines = lines[:_SAMPLE_LINES][: -1 if len(start) > 4000 and len(lines) > 1 else None]
    is_named = without_packing(request.name).lower().endswith((".csv", ".tsv"))
    is_aligned = all(len(line) == sum(widths) for line in lines)
    for delimiter in ",;\t|" if lines else "":
        first, *rows = csv.reader(lines, delimiter=delimiter)
        has_names = all(cell == cell.strip() and request.is_known(cell) for cell in first)
        fits = len(first) == len(widths) and all(len(row) == len(first) for row in rows)
        is_likely = fits and not is_aligned and (is_named or request.settings.header)
        if len(first) > 1 and (has_names or is_likely):
            changes: dict[str, object] = {
                "widths": None,
                "delimiter": delimiter,
                "header_row": None,
            }
            changes |= {"header": has_names or request.settings.header}
            return replace(request, settings=request.settings.model_copy(update=changes))
    return None


def refuse_aligned(piece: bytes, delimiter: str, request: Request) -> None:
    """For text in which `delimiter` is only a guess, and which would load as one column."""
    if request.known == 1 or request.settings.delimiter:
        return
    skipped = (request.settings.header_row or 1) - 1
    lines = [
        line.rstrip("\r\n")
        for line in itertools.islice(lines_of(piece), skipped, skipped + _SAMPLE_LINES)
    ]
    # Titles and notices stand apart from the table.
    parts = [list(part) for is_filled, part in itertools.groupby(lines, _is_filled) if is_filled]
    rows = max(parts, key=len, default=[])
    rows = rows if len(rows) > 1 else [row for part in parts for row in part]
    if len(rows) < 2 or delimiter in rows[0]:
        return
    if sum(delimiter in row for row in rows) * 2 > len(rows) and not _GAP.search(rows[0]):
        return
    if starts := _starts(rows) or (len(rows) > 3 and _starts(rows[:-1])):
        ends = [*starts, max(map(len, rows))]
        widths = [end - start for start, end in itertools.pairwise([0, *ends])]
        raise BadInput(
            f"{request.name} seems to be fixed-width text. Set read.widths to the width of each "
            f"field; its spaces suggest {widths}. If it is one column, declare that column."
        )


def _is_filled(line: str) -> bool:
    return bool(line.strip())


def _starts(rows: Sequence[str]) -> list[int]:
    """Where the second and later fields seem to start. Empty if the rows are not aligned."""
    columns = itertools.zip_longest(*(row[:10_000] for row in rows), fillvalue=" ")
    outline = "".join(" " if set(column) == {" "} else "x" for column in columns)
    starts = [gap.end() for gap in re.finditer("(?<=x) +(?=x)", outline)]
    # A header of one word says that the values below it are one column, whatever their spaces.
    starts = starts if starts and len(rows[0].rstrip()) > starts[0] else []
    gaps = [gap.end() - 1 for row in rows if (gap := _GAP.search(row))]
    if starts and (gaps or (len(starts) > 1 and len(rows) > 2)):
        return starts
    # Fields that fill their width leave no space in common, but the lines have one length.
    return [max(gaps)] if gaps and len({*map(len, rows)}) == 1 else []
