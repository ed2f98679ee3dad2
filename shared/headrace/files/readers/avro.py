"""Avro, whose columns keep their types and whose records, arrays and maps become JSON.

fastavro decodes each record. The blocks around them are read here, because it unpacks a block
without a bound, passes over its checksum, and takes some cuts for the end of the file.
"""

import base64
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
from fastavro import schemaless_reader
from fastavro.schema import SchemaParseException

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_HELD_BYTES, MAX_ROW_BYTES
from headrace.files.readers.avro_schema import Schema, read_schema
from headrace.files.readers.base import (
    BLOCK_BYTES,
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    cell_kinds,
    check_width,
    text_cells,
)
from headrace.files.readers.compression import DAMAGE, check_expansion, decompressed
from headrace.files.rejects import Form, shown
from headrace.files.values.formats import Cell
from headrace.files.values.parser import DATE_TYPES, NUMBERS

_MAGIC_BYTES, _MARKER_BYTES = 4, 16
_STREAMS = {"bzip2": "bzip2", "xz": "xz", "zstandard": "zstd"}
_CODECS = ("null", "deflate", "snappy", *_STREAMS)
_BY_COLUMN_TYPE = dict.fromkeys(NUMBERS, Cell.NUMBER) | dict.fromkeys(
    (*DATE_TYPES, "TIME"), Cell.DATETIME
)
_BY_VALUE: dict[type, Cell | None] = {
    type(None): None,
    str: Cell.STRING,
    bytes: Cell.STRING,
    int: Cell.NUMBER,
    float: Cell.NUMBER,
    bool: Cell.BOOLEAN,
    dict: Cell.NESTED,
    list: Cell.NESTED,
}
_FAULTS = (*DAMAGE, ValueError, LookupError, TypeError, OverflowError, SchemaParseException)

type _Row = tuple[list[str | None], list[Cell | None]]


def read_avro(stream: BinaryIO, request: Request) -> Sheet:
    with _explained(request.name):
        container = _Container(stream, request.name)
        schema = read_schema(container.metadata["avro.schema"], request)
    check_width(request.name, len(schema.columns))
    stated = {header: kind for header, kind in schema.columns.items() if kind}
    return Sheet(Form(format="avro"), _blocks(container, schema, request), types=stated)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (*_FAULTS, RecursionError) as error:
        why = "it ends too soon" if isinstance(error, EOFError) else shown(str(error))
        raise BadInput(
            f"{name} cannot be read as Avro: {why}. Write it anew, and upload it again."
        ) from None


class _Container:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name
        self._bytes(_MAGIC_BYTES)
        self.metadata: dict[str, bytes] = {}
        while count := self._long():
            if count < 0:
                self._long()
            for _ in range(abs(count)):
                key = self._bytes(self._long()).decode()
                self.metadata[key] = self._bytes(self._long())
            if stream.tell() > MAX_ROW_BYTES:
                raise ValueError("its header has no end")
        self._marker = self._bytes(_MARKER_BYTES)
        self._codec = self.metadata.get("avro.codec", b"null").decode()
        if self._codec not in _CODECS:
            raise BadInput(
                f"{name} is Avro with the codec {self._codec:.30}. "
                f"Write it with one of: {', '.join(_CODECS)}."
            )

    def records(self, schema: Schema) -> Iterator[Any]:
        size = 0
        while first := self._stream.read(1):
            count = self._long(first)
            data = self._unpacked(self._bytes(self._long()))
            check_expansion(self._name, size := size + len(data), self._stream.tell())
            if self._bytes(_MARKER_BYTES) != self._marker or not 0 <= count <= len(data):
                raise ValueError("a block is damaged")
            block = io.BytesIO(data)
            for _ in range(count):
                yield schemaless_reader(block, schema.parsed)
            if block.read(1):
                raise ValueError("a block holds more than its records")

    def _long(self, first: bytes = b"") -> int:
        value = 0
        for shift in range(0, 70, 7):
            [byte], first = first or self._bytes(1), b""
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (value >> 1) ^ -(value & 1)
        raise ValueError("a length is damaged")

    def _bytes(self, count: int) -> bytes:
        self._check_size(count)
        if count < 0 or len(data := self._stream.read(count)) < count:
            raise EOFError
        return data

    def _unpacked(self, data: bytes) -> bytes | bytearray:
        if self._codec == "null":
            return data
        if self._codec == "snappy":
            return self._from_snappy(data)
        if self._codec == "deflate":
            whole = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, MAX_HELD_BYTES + 1)
            self._check_size(len(whole))
            return whole
        pieces = bytearray()
        for piece in decompressed(io.BytesIO(data), _STREAMS[self._codec]):
            pieces += piece
            self._check_size(len(pieces))
        return pieces

    def _from_snappy(self, data: bytes) -> bytes:
        """Its size comes first, in groups of seven bits, and its checksum last."""
        size = 0
        for position, byte in enumerate(data[:5]):
            size |= (byte & 0x7F) << 7 * position
            if byte < 0x80:
                break
        self._check_size(size)
        whole: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
        if zlib.crc32(whole) != int.from_bytes(data[-4:]):
            raise ValueError("a block has the wrong checksum")
        return whole

    def _check_size(self, size: int) -> None:
        if size > MAX_HELD_BYTES:
            raise BadInput(
                f"{self._name} has an Avro block of over {MAX_HELD_BYTES:,} bytes, or is damaged. "
                "Write it with a smaller sync interval."
            )


def _blocks(container: _Container, schema: Schema, request: Request) -> Iterator[Block]:
    headers = list(schema.columns)
    kinds = [_cell(stated, request.type_of(header)) for header, stated in schema.columns.items()]
    rows, size, first = list[_Row](), 0, 1
    with _explained(request.name):
        for record in container.records(schema):
            values = record.values() if schema.is_record else [record]
            texts = [v if v is None or type(v) is str else _text(v) for v in values]
            cells = [kind or _BY_VALUE[type(v)] for kind, v in zip(kinds, values, strict=True)]
            rows.append((texts, cells))
            # Of the text, since one byte in the file may stand for a long symbol or key.
            size += (length := sum(map(len, filter(None, texts))))
            if length > MAX_ROW_BYTES:
                raise BadInput(
                    f"{request.name} record {first + len(rows) - 1} is over "
                    f"{MAX_ROW_BYTES:,} bytes long."
                )
            if size * 4 > BLOCK_BYTES or len(rows) * len(headers) * 4 > BLOCK_CELLS:
                yield _block(headers, rows, first)
                rows, size, first = [], 0, first + len(rows)
    if rows:
        yield _block(headers, rows, first)


def _cell(stated: str | None, wanted: str | None) -> Cell | None:
    """None where each value tells."""
    # Most programs have only strings in which to write JSON.
    if (stated, wanted) == ("STRING", "JSON"):
        return Cell.NESTED
    return _BY_COLUMN_TYPE.get(stated or "")


def _block(headers: Sequence[str], rows: list[_Row], first: int) -> Block:
    texts, kinds = (list(zip(*part, strict=True)) for part in zip(*rows, strict=True))
    cells, by_position = text_cells(texts, range(first, first + len(rows))), cell_kinds(kinds)

    def original(line: int) -> str:
        members = []
        for position, header in enumerate(headers):
            text, kind = cells[line - first, position], by_position.get(str(position))
            kind = kind if kind is None or isinstance(kind, Cell) else kind[line - first]
            is_bare = text and kind in (Cell.NUMBER, Cell.BOOLEAN, Cell.NESTED)
            value = re.sub(r"[\r\n]", " ", text) if is_bare else _json(text)
            members.append(f"{_json(header)}: {value}")
        return f"{{{', '.join(members)}}}"

    return Block(headers, cells, original, by_position)


def _text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    return _base64(value) if isinstance(value, bytes) else _json(value)


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_base64).encode
