"""Telling how a CSV file separates and quotes its fields."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_ROW_BYTES
from headrace.files.readers.base import (
    Request,
    lines_of,
)
from headrace.files.readers.fixed import refuse_aligned
from headrace.files.readers.margins import (
    Sample,
    known_header,
    sample_of,
    without_trailer,
)
from headrace.files.readers.odd_delimiters import refuse_odd_delimiter

csv.field_size_limit(MAX_ROW_BYTES)

_COMMON = ",;\t|"
# Excel's way of naming the delimiter in a first line.
_HINT = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
_SNIFFED = 100_000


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
