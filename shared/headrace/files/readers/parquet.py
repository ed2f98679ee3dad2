"""Parquet, whose columns keep their types and whose lists and structs become JSON."""

import base64
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, BinaryIO, cast

import polars as pl
import pyarrow as pa
from pyarrow import compute, parquet, types

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_EXPANDED_BYTES, MAX_ROW_BYTES
from headrace.files.names import SOURCE_LINE
from headrace.files.private import unless_private
from headrace.files.readers.base import (
    BLOCK_BYTES,
    BLOCK_CELLS,
    Block,
    Place,
    Request,
    Sheet,
    check_width,
)
from headrace.files.rejects import Form
from headrace.files.values.bulk import DTYPES
from headrace.files.values.formats import Cell
from headrace.files.values.numbers import DIGITS
from headrace.files.values.parser import DATE_TYPES, NUMBERS

# A file may be of any size, if it is no more than this many times smaller than its rows.
_EXPANSION = 100
# From 1970, the days of the years 1000 to 9998.
_DAYS = -354_000, 2_932_000
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6}
_CELLS = (
    dict.fromkeys(NUMBERS, Cell.NUMBER)
    | dict.fromkeys((*DATE_TYPES, "TIME"), Cell.DATETIME)
    | {"BOOL": Cell.BOOLEAN, "JSON": Cell.NESTED}
)


def open_parquet(stream: BinaryIO, request: Request) -> tuple[parquet.ParquetFile, pa.Schema]:
    with _explained(request.name):
        metadata = parquet.read_metadata(stream)
        file = parquet.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=_shared_texts(metadata),
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
        return file, _as_meant(file, request)


def _shared_texts(metadata: parquet.FileMetaData) -> list[str]:
    """The columns of bytes that are stored as a dictionary. They stay one until measured."""
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    return list(
        {
            chunk.path_in_schema
            for chunk in chunks
            if chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in " ".join(chunk.encodings)
        }
    )


def read_parquet(stream: BinaryIO, request: Request) -> Sheet:
    file, schema = open_parquet(stream, request)
    check_width(request.name, len(schema))
    stated = {field.name: kind for field in schema if (kind := column_type(field.type))}
    limit = max(MAX_EXPANDED_BYTES, stream.seek(0, io.SEEK_END) * _EXPANSION)
    blocks = _blocks(file, schema, stated, request, limit)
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
    file: parquet.ParquetFile,
    schema: pa.Schema,
    stated: dict[str, str],
    request: Request,
    limit: int,
) -> Iterator[Block]:
    name, headers, metadata = request.name, schema.names, file.metadata
    size = sum(metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    _check_size(name, max(size, metadata.num_rows * len(headers)), limit)
    rows = min(BLOCK_CELLS // max(len(headers), 1), BLOCK_BYTES * metadata.num_rows // max(size, 1))
    kinds = {str(p): _cell(stated.get(h), request.type_of(h)) for p, h in enumerate(headers)}
    with _explained(name):
        first, decoded = request.start.line if request.start else 1, 0
        for stored in _batches(file, max(rows, 1), first - 1):
            # A long text that many rows share is stored once, so only reading shows the size.
            decoded += (size := decoded_size(stored.columns))
            _check_size(name, decoded, limit)
            for batch in _bounded(stored, size, name):
                columns = [
                    _in_utc(_checked(*each, name)) for each in zip(batch, schema, strict=True)
                ]
                yield _block(headers, columns, kinds, first)
                first += len(batch)


def _batches(file: parquet.ParquetFile, rows: int, skipped: int) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        if skipped >= (height := file.metadata.row_group(group).num_rows):
            skipped -= height
            continue
        for batch in file.iter_batches(rows, [group], use_threads=False):
            if skipped < len(batch):
                yield batch[skipped:]
            skipped = max(skipped - len(batch), 0)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise BadInput(f"{name} expands to over {limit:,} bytes. Split it.")


def _bounded(batch: pa.RecordBatch, size: int, name: str) -> Iterator[pa.RecordBatch]:
    if len(batch) == 1 and size > MAX_ROW_BYTES:
        raise BadInput(f"{name} has a row that is over {MAX_ROW_BYTES:,} bytes long.")
    if len(batch) == 1 or size <= 2 * BLOCK_BYTES:
        yield batch
        return
    for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
        yield from _bounded(half, decoded_size(half.columns), name)


def decoded_size(columns: Sequence[pa.Array]) -> int:
    size = 0
    for column in columns:
        if types.is_dictionary(kind := column.type):
            lengths = compute.binary_length(column.dictionary).take(column.indices)
            size += compute.sum(lengths).as_py() or 0
        elif types.is_map(kind):
            pairs = pa.list_(pa.struct([kind.key_field, kind.item_field]))
            size += decoded_size([column.cast(pairs)])
        elif types.is_struct(kind):
            size += decoded_size(column.flatten())
        else:
            size += decoded_size([column.flatten()]) if types.is_nested(kind) else column.nbytes
    return size


def _block(
    headers: Sequence[str], columns: Sequence[pa.Array], kinds: Mapping[str, Cell], first: int
) -> Block:
    def texts(position: str, rows: pl.Series | None) -> pl.Series:
        column = columns[int(position)]
        return _texts(column if rows is None else column.take(rows.to_arrow())).alias(position)

    def originals(lines: Sequence[int]) -> list[str]:
        rows = pl.Series(lines, dtype=pl.Int64) - first
        members = []
        for (position, kind), header in zip(kinds.items(), headers, strict=True):
            key = f"{_json(header)}: "
            members.append([key + _value(text, kind) for text in texts(position, rows).to_list()])
        return [f"{{{', '.join(row)}}}" for row in zip(*members, strict=True)]

    cells = [
        (_texts(column) if (typed := _typed(column)) is None else typed).alias(position)
        for position, column in zip(kinds, columns, strict=True)
    ]
    height = len(columns[0]) if columns else 0
    frame = pl.DataFrame(
        [*cells, pl.int_range(first, first + height, eager=True).alias(SOURCE_LINE)]
    )
    return Block(
        headers,
        frame,
        lambda line: originals([line])[0],
        kinds,
        place=Place(0, first),
        texts=texts,
        originals=originals,
    )


def _typed(column: pa.Array) -> pl.Series | None:
    """As the table holds it, if no value needs a closer look."""
    kind, name = column.type, column_type(column.type)
    if types.is_decimal128(kind) and 0 <= kind.scale <= DIGITS["NUMERIC"][1]:
        values = pl.Series(column).cast(DTYPES["NUMERIC"], strict=False)
        return values if values.null_count() == column.null_count else None
    if name in ("INT64", "BOOL") or types.is_float64(kind):
        return pl.Series(column).cast(DTYPES[str(name)])
    if types.is_date32(kind) or (types.is_timestamp(kind) and kind.unit != "ns"):
        per_day = 1 if name == "DATE" else _PER_DAY[kind.unit]
        counts = pl.Series(column.view(pa.int32() if name == "DATE" else pa.int64()))
        first, last = (days * per_day for days in _DAYS)
        low, high = (cast(int, end or 0) for end in (counts.min(), counts.max()))
        if first <= low <= high < last:
            factor = 1 if name == "DATE" else _PER_DAY["us"] // per_day
            return (counts * factor).cast(DTYPES[str(name)])
    return None


def _checked(column: pa.Array, meant: pa.Field, name: str) -> pa.Array:
    try:
        if types.is_dictionary(column.type) and column_type(meant.type) == "STRING":
            # Each text is checked once, however many rows share it.
            texts = _checked(column.dictionary, meant, name)
            return pa.DictionaryArray.from_arrays(column.indices, texts)
        column = column if column.type == meant.type else column.cast(meant.type)
        if not types.is_primitive(column.type) or types.is_temporal(column.type):
            column.validate(full=True)
    except pa.ArrowInvalid as error:
        raise BadInput(
            f"{name}, column {meant.name}: a value is no valid {meant.type} "
            f"({unless_private(str(error))}). "
            "Bytes that are not UTF-8 text need a binary column in the file, declared BYTES."
        ) from None
    return column


def _in_utc(column: pa.Array) -> pa.Array:
    """And in microseconds, if it has nanoseconds and needs none."""
    if not types.is_timestamp(kind := column.type):
        return column
    is_coarser = kind.unit == "ns" and not (pl.Series(column.view(pa.int64())) % 1000).sum()
    return column.cast(pa.timestamp("us" if is_coarser else kind.unit, "UTC" if kind.tz else None))


def _cell(stated: str | None, wanted: str | None) -> Cell:
    # Most programs have only strings in which to write JSON.
    is_json_text = (stated, wanted) == ("STRING", "JSON")
    return Cell.NESTED if is_json_text else _CELLS.get(stated or "", Cell.STRING)


def _value(text: str | None, kind: Cell) -> str:
    if kind not in (Cell.NUMBER, Cell.BOOLEAN, Cell.NESTED):
        return encode_basestring(text) if text is not None else "null"
    return re.sub(r"[\r\n]", " ", text) if text and kind is Cell.NESTED else text or "null"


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
    if types.is_dictionary(kind):
        return _texts(column.dictionary).gather(pl.Series(column.indices))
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
