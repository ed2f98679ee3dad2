"""Gathering typed rows into Parquet parts of a bounded size."""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import polars as pl

from headrace.files.names import PROVENANCE, RUN_ID, SOURCE_URI, UPLOADED_AT
from headrace.files.values.bulk import DTYPES
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field

PART_BYTES = 6_000_000
# What a cell costs beyond its value, and a column of a frame beyond its cells.
_CELL_BYTES, _COLUMN_BYTES = 8, 400


@dataclass
class Written:
    # Those that `keep` gave the parts.
    names: list[str] = field(default_factory=list)
    files: set[ObjectInfo] = field(default_factory=set)
    fields: list[Field] | None = None
    # What has been written is wrong, so that the files must be read again.
    is_spoilt: bool = False


class Parts:
    """Each part is written while the next is gathered. BigQuery needs all to have one schema."""

    def __init__(
        self,
        written: Written,
        keep: Callable[[pl.DataFrame], str],
        pool: ThreadPoolExecutor,
        run_id: str,
    ) -> None:
        self._written, self._keep, self._pool, self._run_id = written, keep, pool, run_id
        self._waiting: list[tuple[ObjectInfo, pl.DataFrame]] = []
        self._writing: Future[str] | None = None
        self._size = 0

    def add(self, file: ObjectInfo, rows: pl.DataFrame, fields: Callable[[], list[Field]]) -> None:
        if self._written.is_spoilt or rows.is_empty():
            return
        if self._size > PART_BYTES:
            self._start_writing(fields())
        self._waiting.append((file, rows))
        width = len(self._written.fields or ()) or rows.width
        self._size += int(rows.estimated_size()) + width * (
            rows.height * _CELL_BYTES + _COLUMN_BYTES
        )

    def withdraw(self, file: ObjectInfo) -> None:
        self._waiting = [(other, rows) for other, rows in self._waiting if other != file]
        self._written.is_spoilt |= file in self._written.files

    def flush(self, fields: list[Field]) -> None:
        self._start_writing(fields)
        self._wait()

    def _start_writing(self, fields: list[Field]) -> None:
        written, waiting = self._written, self._waiting
        self._wait()
        self._waiting, self._size = [], 0
        written.is_spoilt |= written.fields not in (None, fields)
        if waiting and not written.is_spoilt:
            written.fields = fields
            written.files.update(file for file, _ in waiting)
            self._writing = self._pool.submit(self._write, waiting, fields)

    def _wait(self) -> None:
        if self._writing:
            self._written.names.append(self._writing.result())
            self._writing = None

    def _write(
        self, waiting: list[tuple[ObjectInfo, pl.DataFrame]], fields: Sequence[Field]
    ) -> str:
        rows = pl.concat([rows for _, rows in waiting], how="diagonal", rechunk=len(waiting) > 100)
        files = pl.DataFrame(
            [(file.uri, file.created, self._run_id, each.height) for file, each in waiting],
            schema={
                # As categories they are written once a part, instead of once a row.
                SOURCE_URI: pl.Enum(list(dict.fromkeys(file.uri for file, _ in waiting))),
                UPLOADED_AT: DTYPES["TIMESTAMP"],
                RUN_ID: pl.Enum([self._run_id]),
                "rows": pl.Int64,
            },
            orient="row",
        )
        if len({file for file, _ in waiting}) == 1:
            rows = rows.hstack([each.new_from_index(0, rows.height) for each in files.drop("rows")])
        else:
            positions = pl.select(pl.int_range(files.height).repeat_by(files["rows"]).explode())
            rows = rows.hstack(files.drop("rows")[positions.to_series()])
        present = set(rows.columns)
        columns = (as_staged(field, field.name in present) for field in (*fields, *PROVENANCE))
        return self._keep(rows.select(columns))


def write_part(rows: pl.DataFrame) -> io.BytesIO:
    part = io.BytesIO()
    rows.write_parquet(part, compression="snappy", statistics=False)
    part.seek(0)
    return part


def as_staged(field: Field, is_present: bool) -> pl.Expr:
    column = (
        pl.col(field.name) if is_present else pl.lit(None, DTYPES[field.type]).alias(field.name)
    )
    if field.type == "TIME":
        return column.dt.to_string("%H:%M:%S%.6f").str.strip_suffix(".000000")
    return column
