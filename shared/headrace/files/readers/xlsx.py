"""Workbooks in Excel's zip format.

calamine reads the values. It gives errors and uncalculated formulas as empty cells, and sets aside
memory for the whole rectangle that a sheet spans, so each sheet's XML is surveyed first.
"""

import functools
import io
import itertools
import re
import zipfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import IO, Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineWorkbook

from headrace.core.errors import BadInput
from headrace.files.limits import (
    EXPANSION_CHECKED_FROM,
    MAX_EXPANSION,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_EXPANDED_BYTES,
)
from headrace.files.readers.workbook import Entry, check_extent, entry
from headrace.files.values.formats import Cell

_TRUE = ("1", "true")
_ROW_END = b"</row>"
_FIRST_BYTES, _PIECE_BYTES = 8_000, 4_000_000
_SHARED = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)""")
# What calamine reads rightly: a short number, a negative one without a style, or a text.
_NUMBER = r"(?:[0-9]{1,15}|[0-9]+[.E][-+.0-9E]+)"
_CONTENT = (
    rf'(?: s="[0-9]+")?(?: t="[sbn]")?><v>{_NUMBER}</v></c>|(?: t="n")?><v>-{_NUMBER}</v></c>'
    r'|(?: s="[0-9]+")? t="inlineStr"><is><t(?: xml:space="preserve")?>[^<]*</t></is></c>'
)


@dataclass
class _Survey:
    height: int = 0
    width: int = 0
    # By row and column, from 0: the cells that calamine would change.
    special: defaultdict[int, dict[int, Entry]] = field(default_factory=lambda: defaultdict(dict))
    # By row: positions and values in turn. In a date's format, calamine would make them a time.
    negatives: defaultdict[int, array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )


class Xlsx:
    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {each.lower().replace("\\", "/"): each for each in self._zip.namelist()}
        if "xl/workbook.xml" not in self._members:
            raise BadInput(
                f"{name} is a zip archive, and no .xlsx workbook. "
                "Upload the files in it, or save it as .xlsx or CSV."
            )
        expanded = sum(member.file_size for member in self._zip.infolist())
        limit = max(EXPANSION_CHECKED_FROM, len(data) * MAX_EXPANSION)
        if expanded > (limit := min(limit, MAX_WORKBOOK_EXPANDED_BYTES)):
            raise self._too_large(limit)
        book = self._parse("xl/workbook.xml")
        targets = {
            link.get("Id"): link.get("Target", "")
            for link in self._parse("xl/_rels/workbook.xml.rels")
            if link.get("Type", "").endswith("/worksheet")
        }
        self.sheets: dict[str, bool] = {}
        self._paths: dict[str, str] = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            if target := targets.get(link):
                self.sheets[sheet.attrib["name"]] = sheet.get("state", "visible") == "visible"
                self._paths[sheet.attrib["name"]] = f"xl/{target.lstrip('/').removeprefix('xl/')}"
        self.is_1904 = any(e.get("date1904") in _TRUE for e in book.iterfind("{*}workbookPr"))
        self._is_stale = any(e.get("fullCalcOnLoad") in _TRUE for e in book.iterfind("{*}calcPr"))

    def rows(self, sheet: str) -> Iterator[list[Any]]:
        survey = self._survey(sheet)
        found = CalamineWorkbook.from_filelike(io.BytesIO(self._data)).get_sheet_by_name(sheet)
        # Its rows start at the sheet's first, and its columns at the first that is used.
        margin: list[Any] = [None] * (found.start[1] if found.start else 0)
        values = itertools.chain(found.iter_rows() if found.start else (), itertools.repeat([]))
        for number, cells in zip(range(survey.height), values, strict=False):
            row: list[Any] = cells
            if margin or len(row) != survey.width:
                row = [*margin, *cells, *[None] * survey.width][: survey.width]
            if number in survey.negatives:
                for at, value in itertools.batched(survey.negatives[number], 2, strict=True):
                    if not (entry(row[int(at)]) or ("",))[0].startswith("-"):
                        row[int(at)] = value
            if number in survey.special:
                for position, special in survey.special[number].items():
                    row[position] = special
            yield row

    def _parse(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._zip.read(self._members[path]))

    def _odd_rows(self, stream: IO[bytes], survey: _Survey) -> Iterator[ElementTree.Element]:
        """Every row, except most of those that hold nothing for the survey."""
        parser: Any = ElementTree.XMLPullParser()
        held, size, text_bytes = b"", _FIRST_BYTES, 0
        while data := held + (more := stream.read(size)):
            start, end = data.find(_ROW_END) + len(_ROW_END), data.rfind(_ROW_END) + len(_ROW_END)
            # The first piece shows the sheet's width. Without an end in it, a piece goes whole.
            if more and _ROW_END in data:
                kept = _without_plain_rows(data[start:end], survey.width) if end > start else b""
                data, held, whole = data[:start] + kept, data[end:], data[:end]
            else:
                held, whole = b"", data
            text_bytes += self._shared_bytes(whole)
            if text_bytes > MAX_WORKBOOK_EXPANDED_BYTES:
                raise self._too_large(MAX_WORKBOOK_EXPANDED_BYTES)
            parser.feed(data)
            yield from (each for _, each in parser.read_events() if each.tag.endswith("}row"))
            size = min(size * 8, _PIECE_BYTES)
        parser.close()

    def _shared_bytes(self, rows: bytes) -> int:
        """calamine gives each cell its own copy of a shared text, so long ones are added up."""
        if self._shared_lengths is None:
            return 0
        numbers = pl.Series(list(map(int, _SHARED.findall(rows))), dtype=pl.Int64)
        return int(self._shared_lengths.gather(numbers).sum())

    @functools.cached_property
    def _shared_lengths(self) -> pl.Series | None:
        path = self._members.get("xl/sharedstrings.xml")
        items = re.split(rb"<(?:\w+:)?si\b", self._zip.read(path))[1:] if path else []
        lengths = list(map(len, items))
        is_long = max(lengths, default=0) * MAX_SHEET_CELLS > MAX_WORKBOOK_EXPANDED_BYTES
        return pl.Series(lengths) if is_long else None

    def _too_large(self, limit: int) -> BadInput:
        return BadInput(f"{self._name} expands to over {limit:,} bytes. Save it as CSV.")

    def _survey(self, sheet: str) -> _Survey:
        survey, number = _Survey(), -1
        # Programs that cannot calculate save 0 for every formula, and ask Excel to do it.
        zeros: list[tuple[int, int, Entry]] | None = [] if self._is_stale else None
        with self._zip.open(self._members[self._paths[sheet].lower()]) as stream:
            for row in self._odd_rows(stream, survey):
                number, position = int(row.get("r", number + 2)) - 1, -1
                space = row.tag.removesuffix("row")
                value_tag, formula_tag = f"{space}v", f"{space}f"
                for cell in row:
                    letters = cell.get("r", "").rstrip("0123456789")
                    position = _position(letters) if letters else position + 1
                    if not len(cell):
                        continue
                    survey.height, survey.width = number + 1, max(survey.width, position + 1)
                    kind, saved = cell.get("t", "n"), cell.findtext(value_tag)
                    formula = cell.findtext(formula_tag)
                    if kind == "n" and saved and saved[0] == "-" and cell.get("s"):
                        survey.negatives[number].extend((position, float(saved)))
                    if kind == "e":
                        survey.special[number][position] = saved or "#ERROR", Cell.ERROR
                    elif formula is not None:
                        unsaved = f"={formula}", Cell.FORMULA
                        if not saved and kind != "inlineStr" and (saved is None or kind != "str"):
                            survey.special[number][position] = unsaved
                        elif saved != "0":
                            zeros = None
                        elif zeros is not None:
                            zeros.append((number, position, unsaved))
                    elif kind == "n" and saved and len(saved) > 15 and saved.isdecimal():
                        survey.special[number][position] = saved, Cell.NUMBER
                check_extent(self._name, sheet, survey.height, survey.width)
                row.clear()
        for number, position, unsaved_zero in zeros or ():
            survey.special[number][position] = unsaved_zero
        return survey


def _without_plain_rows(data: bytes, width: int) -> bytes:
    """Of each run of rows that hold only plain cells within this width, the last is enough."""
    rows = data.split(_ROW_END)[:-1]
    try:
        texts = pl.Series(rows, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.PolarsError:
        return data
    is_plain = texts.str.contains(_plain_row(width))
    is_kept = ~(is_plain & is_plain.shift(-1, fill_value=False))
    return b"".join(rows[at] + _ROW_END for at in is_kept.arg_true())


@functools.cache
def _plain_row(width: int) -> str:
    names = (f"{a}{b}" for a in ("", *ascii_uppercase) for b in ascii_uppercase)
    filled = rf'<c r="(?:{"|".join(itertools.islice(names, width))})[0-9]+"(?:{_CONTENT})'
    empty = r'<c r="[A-Z]+[0-9]+"(?: s="[0-9]+")?(?: t="n")? ?/>'
    return rf'^<row r="[0-9]+"[^<>]*[^<>/]?>(?:{empty})*{filled}(?:{filled}|{empty})*$'


@functools.cache
def _position(letters: str) -> int:
    return functools.reduce(lambda sum_, letter: sum_ * 26 + int(letter, 36) - 9, letters, 0) - 1
