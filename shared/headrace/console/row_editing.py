"""Rejected rows as the fields of a form, and the file that the edited fields make."""

import csv
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from headrace.core.errors import UsageError
from headrace.files.rejects import Form, RejectedRow, fixable_file, fixable_name
from headrace.ports.services import Services
from headrace.state.archive import open_upload
from headrace.steps.load.quarantine import RejectedFile

MAX_ROWS, _MAX_FIELDS = 200, 10_000
# A file of which nothing was loaded is put together anew, in memory.
_MAX_WHOLE_BYTES = 50_000_000


@dataclass(frozen=True)
class EditableRow:
    rejected: RejectedRow
    # One for each header. A row that cannot be split so has one, with all its text.
    cells: list[str]
    is_split: bool


class Editor:
    def __init__(self, file: RejectedFile, form: Form) -> None:
        self._file, self._form = file, form
        self.headers = self._headers()
        self.rows = [self._editable(row) for row in file.rows]

    @classmethod
    def of(cls, file: RejectedFile) -> "Editor | None":
        """None where the rows have to be handed back in a file."""
        form = file.form
        if not (form and 0 < len(file.rows) <= MAX_ROWS) or form.is_private or file.members:
            return None
        is_text = form.format in ("csv", "json", "fixed") and not form.is_packed
        if file.refusal and not (is_text and file.file.size <= _MAX_WHOLE_BYTES):
            return None
        editor = cls(file, form)
        return editor if sum(len(row.cells) for row in editor.rows) <= _MAX_FIELDS else None

    def edited(self, services: Services, fields: Mapping[str, str]) -> tuple[str, bytes]:
        """The name and content of the fix."""
        texts = [self._text(number, row, fields) for number, row in enumerate(self.rows)]
        if texts == [row.rejected.original for row in self.rows]:
            raise UsageError("No row was changed. Correct one, and try again.")
        name = fixable_name(self._form, self._file.file.name)
        try:
            if self._file.refusal:
                return name, self._whole(services, texts)
            return name, fixable_file(self._form, texts)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise UsageError(
                f"The file's encoding, {error.encoding}, has no {character}."
            ) from None

    def _headers(self) -> list[str]:
        form = self._form
        if form.format == "excel" and form.header_row:
            return [str(header or "") for header in json.loads(form.heading)]
        lines = form.heading.lstrip("\ufeff").splitlines()
        return self._split(lines[-1]) if form.format == "csv" and lines else []

    def _editable(self, row: RejectedRow) -> EditableRow:
        cells = []
        if self._form.format == "excel":
            cells = [entry[0] if entry else "" for entry in json.loads(row.original)]
            return EditableRow(row, cells + [""] * (len(self.headers) - len(cells)), is_split=True)
        if self._form.format == "csv":
            cells = self._split(row.original)
        # Only a row that would be written back just as it was read.
        if cells and len(cells) == len(self.headers) and self._joined(cells) == row.original:
            return EditableRow(row, cells, is_split=True)
        return EditableRow(row, [row.original], is_split=False)

    def _text(self, number: int, row: EditableRow, fields: Mapping[str, str]) -> str:
        cells = [
            old if _lines(new := fields.get(f"cell:{number}:{n}", old)) == _lines(old) else new
            for n, old in enumerate(row.cells)
        ]
        if cells == row.cells:
            return row.rejected.original
        if self._form.format != "excel":
            return self._joined(cells) if row.is_split else _lines(cells[0])
        entries = json.loads(row.rejected.original) + [None] * len(cells)
        changes = zip(row.cells, cells, entries, strict=False)
        return json.dumps([e if a == b else [b, "TEXT"] if b else None for a, b, e in changes])

    def _split(self, text: str) -> list[str]:
        try:
            return next(csv.reader([text], delimiter=self._form.delimiter or ",", strict=True), [])
        except (csv.Error, TypeError):
            return []

    def _joined(self, cells: list[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=self._form.delimiter or ",").writerow(cells)
        return line.getvalue().removesuffix("\r\n")

    def _whole(self, services: Services, texts: list[str]) -> bytes:
        with open_upload(services, self._file.file) as stream:
            content = stream.read().decode(self._form.encoding, "surrogateescape")
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", content)
        starts, parts, done = [0, 0, *accumulate(map(len, lines))], [], 0
        for row, text in sorted(zip(self._file.rows, texts, strict=True), key=lambda r: r[0].line):
            if text != row.original:
                start = content.find(row.original, starts[min(row.line, len(lines))])
                if not done <= start < starts[min(row.line, len(lines)) + 1]:
                    raise UsageError(
                        f"Line {row.line} cannot be put back into the file from here. Download "
                        "the file, correct it, and hand it back."
                    )
                parts += [content[done:start], text]
                done = start + len(row.original)
        return "".join([*parts, content[done:]]).encode(self._form.encoding, "surrogateescape")


def _lines(text: str) -> str:
    """A browser sends every line break as CRLF."""
    return re.sub(r"\r\n?", "\n", text)
