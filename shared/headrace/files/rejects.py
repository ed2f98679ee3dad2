"""Rows that were not loaded, and the file in which a user can fix them."""

import gzip
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from headrace.files.private import unless_private
from headrace.manifest.plan import Record
from headrace.ports.objects import ObjectInfo

_SHOWN_CHARACTERS = 200
_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!")
_BINARY = ("parquet", "avro")
FOOTER = "Footer: keep this row"


def at_line(line: int) -> str:
    return f"line {line}" if line else "(line unknown)"


class Fault(NamedTuple):
    # 0 in a file that BigQuery read, which does not count lines.
    line: int
    # None if the whole row is at fault, whose text is then the value.
    column: str | None
    value: str | None
    reason: str
    # The file that the line is in, where a list of faults covers a whole archive.
    member: str | None = None

    def __str__(self) -> str:
        where = f"{self.member} {at_line(self.line)}" if self.member else at_line(self.line)
        if self.column:
            return f"{where}, column {self.column}: {self.reason}"
        reads = "" if self.value is None else f" It reads {shown(self.value)}."
        return f"{where}: {self.reason}{reads}"

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value or key != "member"}


def shown(value: str) -> str:
    more = "..." if len(value) > _SHOWN_CHARACTERS else ""
    return unless_private(f'"{value[:_SHOWN_CHARACTERS]}{more}"')


class Form(Record, frozen=True, kw_only=True):
    """How a file is written: enough to write another that the same settings read alike."""

    format: Literal["csv", "json", "excel", "parquet", "avro", "xml", "fixed"]
    is_packed: bool = False
    # What it is packed with. The first release knew only gzip, and did not say.
    packing: str = "gzip"
    # Its path in a zip archive.
    member: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    is_first_sheet: bool = False
    is_1904: bool = False
    header_row: int = 0
    footer_rows: int = 0
    # For CSV, the text down to the header. For Excel, the headers as JSON.
    heading: str = ""
    # For XML, the end tags of what `heading` opens.
    ending: str = ""
    # Neither its heading nor its rejected rows are stored. `rejects` reads them from the file.
    is_private: bool = False


class RejectedRow(Record, frozen=True, kw_only=True):
    line: int
    # Column, value and reason.
    faults: list[tuple[str | None, str | None, str]]
    # As its reader gave it, for `fixable_file`.
    original: str
    member: str | None = None


class Rejects(Record, frozen=True, kw_only=True):
    """Some or all of what was rejected of one file. It is stored, so fields may only be added."""

    file: ObjectInfo
    form: Form | None = None
    rows: Sequence[RejectedRow] = ()
    # Why none of the file was loaded.
    refusal: str | None = None


def faults_of(rows: Iterable[RejectedRow]) -> Iterator[Fault]:
    return (Fault(row.line, *fault, row.member) for row in rows for fault in row.faults)


def fixable_file(form: Form, originals: Sequence[str]) -> bytes:
    """A file of these rows alone. Parquet and Avro cannot be edited, and come as JSON Lines."""
    if form.format == "excel":
        footer = [json.dumps([[FOOTER, "TEXT"]])] * form.footer_rows
        data = _workbook(form, [*originals, *footer])
    else:
        heading = form.heading if form.heading.endswith(("\n", "\r")) else f"{form.heading}\n"
        rows = [*originals, *[FOOTER] * form.footer_rows]
        text = (heading if form.heading else "") + "".join(f"{row}\n" for row in rows)
        text += form.ending
        data = text.encode(form.encoding)
    return gzip.compress(data, mtime=0) if _stays_packed(form) else data


def fixable_name(form: Form, name: str) -> str:
    """Under its own name, a file matches the trigger and gives every `value` again."""
    name = (form.member or name).rpartition("/")[2]
    if form.is_packed and not _stays_packed(form):
        name = without_packing(name)
    return f"{name}.jsonl" if form.format in _BINARY else name


def fixable_archive(members: Mapping[str, bytes]) -> bytes:
    """Members may differ in their headers and formats, so their rows cannot share a file."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in members.items():
            # A member's name may hold anything, and must not lead out of a folder.
            inside = "/".join(part if part.strip(".") else "_" for part in path.split("/"))
            archive.writestr(zipfile.ZipInfo(inside), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def without_packing(name: str) -> str:
    return re.sub(r"(?i)(?<=.)\.(gz|gzip|bz2|xz|zstd?)$", "", name)


def _stays_packed(form: Form) -> bool:
    return form.is_packed and form.packing == "gzip" and form.format not in _BINARY


def _workbook(form: Form, originals: Sequence[str]) -> bytes:
    import xlsxwriter

    from headrace.files.reports.excel import Exact, write_text

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "date_1904": form.is_1904}) as book:
        sheet = book.add_worksheet(form.sheet)
        for position, header in enumerate(json.loads(form.heading) if form.header_row else ()):
            write_text(sheet, form.header_row - 1, position, header)
        for row, original in enumerate(originals, form.header_row):
            for position, entry in enumerate(json.loads(original)):
                match entry:
                    case [text, "NUMBER"] if _is_sheet_number(text):
                        sheet.write_number(row, position, Exact(text))
                    case [text, "ERROR" | "FORMULA"]:
                        # Still an error, so that it cannot load as text unless it is fixed.
                        error = text if text in _ERRORS else "#VALUE!"
                        sheet.write_formula(row, position, f"={error}", None, error)
                    case [text, _]:
                        write_text(sheet, row, position, text)
    return data.getvalue()


def _is_sheet_number(text: str) -> bool:
    """Excel would cut a longer whole number when the file is saved again."""
    return math.isfinite(float(text)) and not (text.isdigit() and len(text) > 15)
