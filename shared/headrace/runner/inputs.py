"""What a function is given: tables with BigQuery's types, and the run's files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.runner.folder import Folder

_TYPES = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "BOOL": pa.bool_(),
    "BYTES": pa.binary(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class File:
    """One that started the run, as it was then."""

    bucket: str
    name: str
    uri: str
    _folder: Folder = field(repr=False)
    _copy: str = field(repr=False)

    def open(self) -> AbstractContextManager[BinaryIO]:
        return self._folder.open(self._copy)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def rows_in(folder: Folder, prefix: str, fields: Sequence[Mapping[str, Any]]) -> Any:
    """A RecordBatchReader, which holds one batch at a time."""
    schema = pa.schema(map(_field, fields))

    def batches() -> Iterator[Any]:
        for name in folder.names(prefix):
            with folder.open(name) as stream:
                for batch in pq.ParquetFile(stream, pre_buffer=False).iter_batches():
                    # Parquet does not say which of BigQuery's timestamps have a time zone.
                    yield batch.cast(schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _field(column: Mapping[str, Any]) -> Any:
    kind = _TYPES.get(column["type"], pa.string())
    if column["type"] == "STRUCT":
        kind = pa.struct(map(_field, column["fields"]))
    return pa.field(column["name"], pa.list_(kind) if column.get("mode") == "REPEATED" else kind)
