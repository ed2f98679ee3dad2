"""From a table or a query to the pieces of a file: what `export` and `email` share."""

import io
from collections.abc import Buffer, Mapping
from typing import Annotated, Literal, Self

from msgspec.structs import replace
from pydantic import model_validator

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.reports.formats import Format, Style, check_types, write
from headrace.manifest.renames import STEP_ROWS
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Job, Query, Result
from headrace.spec.base import Mistake, named
from headrace.spec.fields import TableName
from headrace.steps.kept_rows import rows_of
from headrace.steps.queries import QuerySettings
from headrace.tables.jobs import submit

PIECE_BYTES = 16 * 1024 * 1024

Delimiter = Literal[",", ";", "\t", "|"]
SheetName = Annotated[
    str,
    named(
        r"(?!')(?!(?i:history)$)[^\[\]:*?/\\\x00-\x1f{}]{1,31}(?<!')",
        "a sheet's name has up to 31 characters, none of [ ] { } : * ? / \\, and is not History",
    ),
]


class Selection(QuerySettings):
    table: TableName | None = None
    """A table or a view, instead of `query`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.table and (self.query or self.file):
            raise Mistake("give `table` or a query, not both.", "table")
        if self.needs_rows() and not (self.table or self.query or self.file):
            raise ValueError("say which rows, with `table`, `query` or `file`.")
        return self

    def needs_query(self) -> bool:
        return False

    def needs_rows(self) -> bool:
        return True

    def steps_read(self, files: Mapping[str, str]) -> list[str]:
        dataset, _, name = (self.table or "").partition(".")
        return [name] if dataset == STEP_ROWS else super().steps_read(files)

    def selecting(self, context: StepContext) -> Query:
        query = self.bound(context)
        if self.table is None:
            return query
        kept = self.steps_read(context.step.files)
        table = rows_of(context, kept[0]) if kept else context.table(self.table)
        return replace(query, sql=f"SELECT * FROM {table.sql}")


def select(context: StepContext, job_id: str, query: Query) -> Job:
    """Start the query, unless it has been started or its rows could not be written."""

    def checked() -> Query:
        fields = context.services.warehouse.describe(query)
        if fields is None:
            raise BadInput(
                "The SQL of a file must be a single SELECT. Run the rest in a `sql` step."
            )
        check_types(fields)
        return query

    return submit(context, job_id, checked)


def write_pieces(
    context: StepContext, form: Format, sheets: Mapping[str, Result], style: Style
) -> list[ObjectInfo]:
    """Scratch objects that, end to end, are the file. Only one at a time is in memory."""
    spool = _Spool(context)
    write(spool, form, sheets, style)
    spool.cut()
    return spool.pieces


class _Spool(io.RawIOBase):
    def __init__(self, context: StepContext) -> None:
        self._context, self._held = context, bytearray()
        self.pieces: list[ObjectInfo] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self._held += data
        if len(self._held) >= PIECE_BYTES:
            self.cut()
        return memoryview(data).nbytes

    def cut(self) -> None:
        if self._held:
            self.pieces.append(self._context.write_scratch(bytes(self._held)))
            self._held.clear()
