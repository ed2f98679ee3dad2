"""From an Avro schema to column types, and to readers that give each logical value as exact text.

fastavro's own would round a decimal to its stated precision, leave nanoseconds as a number, and
fail a whole file for one date out of range.
"""

import json
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from fastavro import parse_schema
from fastavro.read import LOGICAL_READERS

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_NESTING
from headrace.files.readers.base import Request
from headrace.files.readers.parquet import column_type

_EPOCH = datetime.fromisoformat("1970-01-01")
_DAY_SECONDS = 86_400
_MAX_FIELDS = 100_000
_MAX_SCALE = 1_000
_PLAIN = {
    "boolean": "BOOL",
    "int": "INT64",
    "long": "INT64",
    "float": "FLOAT64",
    "double": "FLOAT64",
    "bytes": "BYTES",
    "fixed": "BYTES",
    "string": "STRING",
    "enum": "STRING",
    "null": None,
}


@dataclass(frozen=True)
class Schema:
    parsed: Any
    # From header to column type. None where the values must tell.
    columns: dict[str, str | None]
    is_record: bool


class _Type(NamedTuple):
    # As fastavro is to read it.
    schema: Any
    column: str | None
    # How many fields one value has in all, and whether it takes no byte.
    fields: int = 1
    is_empty: bool = False


def read_schema(written: bytes, request: Request) -> Schema:
    schema, walk = json.loads(written), _Walk(request)
    is_record = isinstance(schema, dict) and schema["type"] == "record"
    found = walk.type_of(schema, "", 0)
    # A file of strings, say, is one column.
    columns = walk.columns if is_record else {"value": found.column}
    return Schema(parse_schema(found.schema), columns, is_record)


class _Walk:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.columns: dict[str, str | None] = {}
        # None while it is being defined.
        self._named: dict[str, _Type | None] = {}

    def type_of(self, schema: Any, space: str, depth: int, *, as_text: bool = False) -> _Type:
        """`space` is the namespace around it. With `as_text`, its bytes are UTF-8."""
        if depth > MAX_NESTING:
            raise self._refusal(f"is nested over {MAX_NESTING} levels deep")
        inner = partial(self.type_of, depth=depth + 1)
        if isinstance(schema, list):
            branches = [inner(each, space, as_text=as_text) for each in schema]
            columns = {branch.column for branch in branches} - {None}
            column = columns.pop() if len(columns) == 1 else None
            return _Type([b.schema for b in branches], column, max(b.fields for b in branches))
        schema = {"type": schema} if isinstance(schema, str) else schema
        kind = schema["type"]
        if not isinstance(kind, str):
            return inner(kind, space, as_text=as_text)
        if kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            items = inner(schema[key], space)
            if items.is_empty and kind == "array":
                raise self._refusal("has an array of values that are always empty")
            return _Type({"type": kind, key: items.schema}, "JSON", items.fields)
        if kind in ("record", "error", "enum", "fixed"):
            name = _full_name(schema["name"], schema.get("namespace", space))
            self._named[name] = None
            found = _simple(schema) if kind in _PLAIN else self._record(schema, name, depth)
            self._named[name] = found._replace(schema=name)
            return found._replace(schema=found.schema | {"name": name, "namespace": ""})
        if kind in _PLAIN:
            return _simple(schema, as_text=as_text)
        if named := self._named[_full_name(kind, space)]:
            return named
        raise self._refusal("has a record that contains itself")

    def _record(self, schema: dict[str, Any], name: str, depth: int) -> _Type:
        types: dict[str, _Type] = {}
        for field in schema["fields"]:
            wanted = None if depth else self._request.type_of(field["name"])
            as_text = wanted not in (None, "BYTES")
            found = self.type_of(field["type"], name.rpartition(".")[0], depth + 1, as_text=as_text)
            if types.setdefault(field["name"], found) is not found:
                raise self._refusal(f"has the field {field['name']} twice")
        if (count := 1 + sum(each.fields for each in types.values())) > _MAX_FIELDS:
            raise self._refusal(f"has over {_MAX_FIELDS:,} fields")
        if not depth:
            self.columns = {header: each.column for header, each in types.items()}
        fields = [{"name": header, "type": each.schema} for header, each in types.items()]
        is_empty = all(each.is_empty for each in types.values())
        return _Type({"type": "record", "fields": fields}, "JSON", count, is_empty)

    def _refusal(self, what: str) -> BadInput:
        return BadInput(
            f"{self._request.name}: its Avro schema {what}. Write it with a simpler one."
        )


def _full_name(name: str, space: str | None) -> str:
    return f"{space}.{name}" if space and "." not in name else name


def _simple(schema: dict[str, Any], *, as_text: bool = False) -> _Type:
    kind, logical = schema["type"], schema.get("logicalType")
    bare: dict[str, Any] = {
        key: schema[key] for key in ("type", "symbols", "size") if key in schema
    }
    is_empty = kind == "null" or schema.get("size") == 0
    if (kind, logical) not in _LOGICAL:
        logical = "text" if as_text and kind == "bytes" else "shortest"
    if (kind, logical) not in _LOGICAL:
        return _Type(bare if len(bare) > 1 else kind, _PLAIN[kind], is_empty=is_empty)
    column = _LOGICAL[kind, logical][0]
    if logical == "decimal":
        bare["scale"] = scale = int(schema.get("scale", 0))
        if abs(scale) > _MAX_SCALE:
            raise ValueError(f"a decimal has the scale {scale}")
        column = column_type(pa.decimal256(min(int(schema["precision"]), 76), scale)) or column
    return _Type(bare | {"logicalType": f"headrace-{logical}"}, column, is_empty=is_empty)


def _decimal(data: bytes, schema: dict[str, Any], _: object) -> str:
    return f"{Decimal(f'{int.from_bytes(data, signed=True)}E{-schema["scale"]}'):f}"


def _date(days: int, *_: object) -> str:
    return _timestamp(0, "", days * _DAY_SECONDS).removesuffix("T00:00:00")


def _timestamp(digits: int, zone: str, count: int, *_: object) -> str:
    seconds, fraction = divmod(count, 10**digits)
    try:
        text = (_EPOCH + timedelta(seconds=seconds)).isoformat()
    except OverflowError:
        return f"{seconds} seconds after 1970"
    return f"{text}.{fraction:0{digits}d}".rstrip("0") + zone if fraction else text + zone


def _time(digits: int, count: int, *_: object) -> str:
    seconds = count // 10**digits
    if not 0 <= seconds < _DAY_SECONDS:
        return f"{seconds} seconds after midnight"
    return _timestamp(digits, "", count).partition("T")[2]


def _shortest(number: float, *_: object) -> float:
    """The 1.1 that was written as 32 bits, and not 1.100000023841858."""
    stored = struct.pack("f", number)
    shorter = (float(f"{number:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if struct.pack("f", each) == stored), number)


_UNITS = {"millis": 3, "micros": 6, "nanos": 9}
_LOGICAL: dict[tuple[str, Any], tuple[str, Callable[..., Any]]] = {
    ("bytes", "decimal"): ("NUMERIC", _decimal),
    ("fixed", "decimal"): ("NUMERIC", _decimal),
    ("fixed", "uuid"): ("STRING", lambda data, *_: str(uuid.UUID(bytes=data))),
    ("int", "date"): ("DATE", _date),
    ("int", "time-millis"): ("TIME", partial(_time, 3)),
    ("long", "time-micros"): ("TIME", partial(_time, 6)),
    **{
        ("long", f"{local}timestamp-{unit}"): (column, partial(_timestamp, digits, zone))
        for local, column, zone in [("", "TIMESTAMP", "Z"), ("local-", "DATETIME", "")]
        for unit, digits in _UNITS.items()
    },
    # How BigQuery exports a DATETIME.
    ("string", "datetime"): ("DATETIME", lambda text, *_: text),
    # These two are no logical types of Avro's.
    ("bytes", "text"): ("STRING", lambda data, *_: data.decode()),
    ("float", "shortest"): ("FLOAT64", _shortest),
}
# Under names of our own, so that no other user of fastavro in this process is affected.
LOGICAL_READERS.update(
    {f"{kind}-headrace-{logical}": reader for (kind, logical), (_, reader) in _LOGICAL.items()}
)
