"""Noticing a delimiter that is never guessed, such as ^ or ~|~, before it spoils a table."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from headrace.core.errors import BadInput
from headrace.files.readers.base import Request
from headrace.files.readers.margins import FIGURE

_QUOTED = re.compile(r'"[^"]*"')
# What stands between names and hardly ever inside one.
_MARK = r"[\x01-\x09\x0b\x0c\x0e-\x1f~^|*#@!:;,<>=`\\¦§þÿ¬¤†‡•·´×¶│‖␟]"  # noqa: RUF001
_MARKS = re.compile(f"{_MARK}+")
# Others count in a run that reads the same from both ends, as $$ and |-| do.
_RUN = re.compile(rf"(?:{_MARK}|[$%&+_-]){{2,}}")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]")
# One value, whatever its header is: a time, an address on the web, or one for mail.
_WHOLE = re.compile(r"[-\d/. T]*\d:\d\d(:\d\d)?\S{0,16}( [AP]M)?|\w+://\S*|[^\s@]+@[^\s@]+\.\w+")
_MAX_LENGTH = 10
_TITLE_ROWS = 5


def refuse_odd_delimiter(lines: Sequence[str], guessed: str, request: Request) -> None:
    """`lines` are the first that hold anything, and `guessed` is what would split them."""
    has_header = request.settings.header
    if not lines or (any(map(request.is_known, lines)) and guessed not in lines[0]):
        return
    if request.known == 1 and not has_header:
        return
    bare = [_QUOTED.sub("x", line) for line in lines]
    for start in range(min(len(bare), _TITLE_ROWS)):
        mark = _delimiter(bare[start:], guessed, request)
        if mark and (not start or guessed in mark or _is_header(bare[start:], mark)):
            raise BadInput(
                f"{request.name} seems to have {_written(mark)} between its fields. If so, set "
                f"read.delimiter: {_written(mark)}. If not, set it to {_written(guessed)}."
            )
        if guessed in bare[start] and bare[start].count(guessed) == bare[-1].count(guessed):
            return


def _delimiter(lines: Sequence[str], guessed: str, request: Request) -> str | None:
    """The mark that most lines have as often as the first, if it explains more than `guessed`."""
    first, *rows = lines
    runs = [*_MARKS.findall(first), *(run for run in _RUN.findall(first) if run == run[::-1])]
    found = []
    for mark in {run for run, _ in Counter(runs).most_common(10)} | {*_CONTROL.findall(first)}:
        count = first.count(mark)
        if len(mark) > _MAX_LENGTH or mark == guessed:
            continue
        if set(mark) == {guessed} and (request.settings.header or count + 1 != request.known):
            # Columns without a name or a value do no harm under a header.
            continue
        if guessed in first.replace(mark, "") and not _CONTROL.search(mark):
            continue
        if len(mark) == 1 and mark in ",;|\t":
            continue
        alike = [row for row in rows if row.count(mark) == count and not _WHOLE.fullmatch(row)]
        is_usual = len(alike) * 2 >= len(rows) and bool(alike)
        if guessed in mark:
            is_usual &= not any(guessed in row.replace(mark, "") for row in alike[:1]) or count > 1
        if is_usual or (_CONTROL.search(mark) and request.settings.header):
            found.append((count, len(mark), mark))
    return max(found)[2] if found else None


def _is_header(lines: Sequence[str], mark: str) -> bool:
    """Below a title, names above figures tell a table from one column whose values have a mark."""
    header, *rows = (line.split(mark) for line in lines)
    columns = zip(header, *(row for row in rows if len(row) == len(header)), strict=True)
    return not any(map(FIGURE.fullmatch, header)) and any(
        all(map(FIGURE.fullmatch, cells)) for _, *cells in columns
    )


def _written(mark: str) -> str:
    return json.dumps(mark, ensure_ascii=False).replace("\\u00", "\\x")
