"""Parquet, whose columns keep their types and whose lists and structs become JSON."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
from pyarrow import parquet, types

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_EXPANDED_BYTES
from headrace.files.names import SOURCE_LINE
from headrace.files.private import unless_private
from headrace.files.readers.base import BLOCK_BYTES, BLOCK_CELLS, Block, Request, Sheet, check_width
from headrace.files.rejects import Form
from headrace.files.values.formats import Cell
from headrace.files.values.numbers import DIGITS
from headrace.files.values.parser import DATE_TYPES, NUMBERS

_STEP_ROWS = 2_000
_CELLS = (
    dict.fromkeys(NUMBERS, Cell.NUMBER)
    | dict.fromkeys((*DATE_TYPES, "TIME"), Cell.DATETIME)
    | {"BOOL": Cell.BOOLEAN, "JSON": Cell.NESTED}
)


def open_parquet(stream: BinaryIO, request: Request) -> tuple[parquet.ParquetFile, pa.Schema]:
    with _explained(request.name):
        file = parquet.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        return file, _as_meant(file, request)


def read_parquet(stream: BinaryIO, request: Request) -> Sheet:
    file, schema = open_parquet(stream, request)
    check_width(request.name, len(schema))
    stated = {field.name: kind for field in schema if (kind := column_type(field.type))}
    blocks = _blocks(file, schema, stated, request)
    return Sheet(Form(format="parquet"), blocks, types=stated)


def _as_meant(file: parquet.ParquetFile, request: Request) -> pa.Schema:
    """Spark and Hive leave unsaid that their times are in UTC, and that some bytes are text."""
    instants = {column.path for column in file.schema if column.physical_type == "INT96"}

    def meant(field: pa.Field) -> pa.Field:
        if types.is_dictionary(field.type):
            field = field.with_type(field.type.value_type)
        if field.name in instants:
            return field.with_type(pa.timestamp("us", "UTC"))
        is_bytes = column_type(field.type) == "BYTES"
        is_text = is_bytes and request.type_of(field.name) not in (None, "BYTES")
        return field.with_type(pa.string()) if is_text else field

    return pa.schema(map(meant, file.schema_arrow))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise BadInput(
            f"{name} cannot be read as Parquet: {str(error).rstrip('.')}. "
            "Write it anew, and upload it again."
        ) from None


def _blocks(
    file: parquet.ParquetFile, schema: pa.Schema, stated: dict[str, str], request: Request
) -> Iterator[Block]:
    name, headers, metadata = request.name, schema.names, file.metadata
    size = sum(metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    if max(size, metadata.num_rows * len(headers)) > MAX_EXPANDED_BYTES:
        raise BadInput(f"{name} expands to over {MAX_EXPANDED_BYTES:,} bytes. Split it.")
    rows = min(BLOCK_CELLS // max(len(headers), 1), BLOCK_BYTES * metadata.num_rows // max(size, 1))
    kinds = {str(p): _cell(stated.get(h), request.type_of(h)) for p, h in enumerate(headers)}
    batches, first = _batches(file, schema, max(rows, 1), name), 1
    while True:
        with _explained(name):
            batch = next(batches, None)
            if batch is None:
                return
            texts = [_texts(column).alias(str(position)) for position, column in enumerate(batch)]
        lines = pl.int_range(first, first + len(batch), eager=True).alias(SOURCE_LINE)
        cells = pl.DataFrame([*texts, lines])

        def original(line: int, cells: pl.DataFrame = cells, first: int = first) -> str:
            values = zip(headers, cells.row(line - first), kinds.values(), strict=False)
            return f"{{{', '.join(_member(*each) for each in values)}}}"

        yield Block(headers, cells, original, kinds)
        first += len(batch)


def _batches(
    file: parquet.ParquetFile, schema: pa.Schema, rows: int, name: str
) -> Iterator[pa.RecordBatch]:
    """A long text that many rows share is stored once, so only reading shows a batch's size."""
    held: list[pa.RecordBatch] = []
    size = count = 0
    for stored in file.iter_batches(min(rows, _STEP_ROWS), use_threads=False):
        columns = [_checked(*each, name) for each in zip(stored, schema, strict=True)]
        batch = pa.record_batch(columns, schema=schema)
        held.append(batch)
        size, count = size + batch.nbytes, count + len(batch)
        if size >= BLOCK_BYTES or count >= rows:
            yield pa.concat_batches(held)
            held, size, count = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def _checked(column: pa.Array, meant: pa.Field, name: str) -> pa.Array:
    try:
        column = column if column.type == meant.type else column.cast(meant.type)
        column.validate(full=True)
    except pa.ArrowInvalid as error:
        raise BadInput(
            f"{name}, column {meant.name}: a value is no valid {meant.type} "
            f"({unless_private(str(error))}). "
            "Bytes that are not UTF-8 text need a binary column in the file, declared BYTES."
        ) from None
    return column


def _cell(stated: str | None, wanted: str | None) -> Cell:
    # Most programs have only strings in which to write JSON.
    is_json_text = (stated, wanted) == ("STRING", "JSON")
    return Cell.NESTED if is_json_text else _CELLS.get(stated or "", Cell.STRING)


def _member(header: str, text: str | None, kind: Cell) -> str:
    if kind not in (Cell.NUMBER, Cell.BOOLEAN, Cell.NESTED):
        return f"{_json(header)}: {_json(text)}"
    return f"{_json(header)}: {re.sub(r'[\r\n]', ' ', text or 'null')}"


def column_type(kind: pa.DataType) -> str | None:
    if types.is_decimal(kind):
        # Many programs give every decimal 38 digits, however small its values.
        return "NUMERIC" if kind.scale <= DIGITS["NUMERIC"][1] else "BIGNUMERIC"
    if types.is_timestamp(kind):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    tests = {
        "BOOL": types.is_boolean(kind),
        "NUMERIC": types.is_uint64(kind),
        "INT64": types.is_integer(kind),
        "FLOAT64": types.is_floating(kind),
        "DATE": types.is_date(kind),
        "TIME": types.is_time(kind),
        "JSON": types.is_nested(kind) or isinstance(kind, pa.JsonType),
        "BYTES": "binary" in str(kind),
        "STRING": not types.is_null(kind),
    }
    return next((name for name, holds in tests.items() if holds), None)


def _texts(column: pa.Array) -> pl.Series:
    kind = column.type
    if isinstance(kind, pa.JsonType):
        column = column.storage
    elif types.is_nested(kind):
        values = column.to_pylist(maps_as_pydicts="strict")
        return pl.Series([None if v is None else _json(v) for v in values], dtype=pl.String)
    elif types.is_duration(kind):
        return pl.Series(column).dt.to_string("iso")
    elif "binary" in str(kind) or types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType):
        return pl.Series(
            [v if v is None else _plain(v) for v in column.to_pylist()], dtype=pl.String
        )
    elif types.is_timestamp(kind):
        zone = "UTC" if kind.tz else None
        column = column.cast(pa.timestamp(kind.unit, zone))
        if kind.unit == "ns" and not (pl.Series(column).dt.nanosecond() % 1000).sum():
            column = column.cast(pa.timestamp("us", zone))
    return pl.Series(column.cast(pa.string()))


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
    except TypeError:
        return _json(_with_text_keys(value))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _with_text_keys(inner) for key, inner in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _plain(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
