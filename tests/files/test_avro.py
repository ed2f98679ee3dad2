"""Avro, written by fastavro as any other program would write it."""

import io
import json
import zlib
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from headrace.files.readers import avro
from headrace.files.rejects import fixable_file
from tests.files.reading import loading, read, refusal

NOON = datetime(2026, 3, 1, 12, 0, 0, 120000, UTC)
NOON_MICROS = int(NOON.timestamp()) * 10**6 + 120_000


def as_avro(types, rows, **options):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = {"type": "record", "name": "Row", "namespace": "a.b", "fields": fields}
    data = io.BytesIO()
    fastavro.writer(data, schema, [dict(zip(types, row, strict=True)) for row in rows], **options)
    return data.getvalue()


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


@pytest.fixture
def snappy(monkeypatch):
    """fastavro would need one more library for it."""

    def write(encoder, block, level):
        packed = pa.compress(block, "snappy", asbytes=True) + zlib.crc32(block).to_bytes(4)
        encoder.write_long(len(packed))
        encoder._fo.write(packed)

    from fastavro import _write_py

    monkeypatch.setitem(_write_py.BLOCK_WRITERS, "snappy", write)
    monkeypatch.setattr(fastavro, "writer", _write_py.writer)


MONEY = logical("fixed", "decimal", name="Money", size=16, precision=38, scale=9)
WIDE = Decimal("-12345678901234567890123456789.123456789")
VALUES = [
    ("boolean", False, "BOOL", False),
    ("long", -(2**63), "INT64", -(2**63)),
    ("float", 1.1, "FLOAT64", 1.1),
    ("double", 2.0, "FLOAT64", 2.0),
    ("string", "007", "STRING", "007"),
    ("string", "2026-03-01", "STRING", "2026-03-01"),
    ("string", "", "STRING", ""),
    ("bytes", b"\xff\x00", "BYTES", "/wA="),
    ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B", "STRING", "B"),
    (
        logical("bytes", "decimal", precision=5, scale=2),
        Decimal("-0.10"),
        "NUMERIC",
        Decimal("-0.1"),
    ),
    (logical("bytes", "decimal", precision=2, scale=2), b"\x30\x39", "NUMERIC", Decimal("123.45")),
    (MONEY, WIDE, "NUMERIC", WIDE),
    (logical("int", "date"), date(1, 1, 1), "DATE", date(1, 1, 1)),
    (logical("int", "time-millis"), 1_500, "TIME", time(0, 0, 1, 500000)),
    (logical("long", "time-micros"), time(23, 59, 59, 1), "TIME", time(23, 59, 59, 1)),
    (logical("long", "timestamp-millis"), NOON, "TIMESTAMP", NOON),
    (logical("long", "timestamp-nanos"), NOON_MICROS * 1000, "TIMESTAMP", NOON),
    (logical("long", "local-timestamp-micros"), NOON_MICROS, "DATETIME", NOON.replace(tzinfo=None)),
    (
        logical("long", "timestamp-micros"),
        -1,
        "TIMESTAMP",
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
    ),
    (logical("long", "unheard-of"), 5, "INT64", 5),
]


@pytest.mark.parametrize(("kind", "written", "column", "value"), VALUES)
def test_a_value_keeps_its_type_also_in_a_union_with_null(kind, written, column, value):
    result = read(as_avro({"v": ["null", kind]}, [[written], [None]]), read={"decimal": ","})
    assert (result.types, result.rows) == ({"v": column}, [(value,), (None,)])


def test_nested_values_become_json_and_named_types_may_be_used_again():
    fields = [{"name": "on", "type": logical("int", "date")}, {"name": "sum", "type": MONEY}]
    types = {
        "one": {"type": "record", "name": "Inner", "fields": fields},
        "many": {"type": "map", "values": {"type": "array", "items": "a.b.Inner"}},
        "again": "Money",
        "either": ["int", logical("long", "timestamp-millis")],
    }
    inner = {"on": date(2026, 3, 1), "sum": Decimal("1.5")}
    [row] = read(as_avro(types, [[inner, {"k": [inner]}, Decimal(2), NOON]])).rows
    plain = {"on": "2026-03-01", "sum": "1.500000000"}
    assert (json.loads(row[0]), json.loads(row[1]), *row[2:]) == (plain, {"k": [plain]}, 2, NOON)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_every_codec_is_read_across_blocks(codec, snappy, monkeypatch):
    monkeypatch.setattr(avro, "BLOCK_BYTES", 1000)
    rows = [(n, f"v{n}") for n in range(300)]
    content = as_avro({"id": "int", "v": "string"}, rows, codec=codec, sync_interval=200)
    result = read(content)
    assert (result.rows, result.lines) == (rows, list(range(1, 301)))
    monkeypatch.setattr(avro, "MAX_HELD_BYTES", 1000)
    assert "Avro block of over" in refusal(as_avro({"v": "string"}, [["x" * 1001]], codec=codec))


def test_a_cut_is_refused_unless_it_falls_just_between_blocks():
    marker = b"0123456789abcdef"
    rows = [[n] for n in range(140)]
    content = as_avro({"id": "int"}, rows, sync_interval=80, sync_marker=marker)
    for length in range(4, len(content)):
        if not content[:length].endswith(marker):
            assert "Avro" in refusal(content[:length])


def test_a_changed_byte_is_found_by_the_checksum_of_snappy(snappy):
    content = as_avro({"v": "string"}, [["some value"]], codec="snappy")
    assert "checksum" in refusal(content.replace(b"some", b"same"))


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [(["null", "Row"], None, "contains itself"), ({"type": "array", "items": "null"}, [], "empty")],
)
def test_a_schema_whose_values_have_no_bound_is_refused(kind, value, cause):
    assert cause in refusal(as_avro({"v": kind}, [[value]]))


def test_a_value_that_no_column_can_hold_rejects_its_row_which_comes_back_as_json():
    types = {"day": logical("int", "date"), "at": logical("long", "timestamp-nanos")}
    types |= {"n": MONEY, "j": {"type": "array", "items": "double"}}
    rows = [
        [0, 0, WIDE, []],
        [10**7, 0, WIDE, [1.5]],
        [0, 1, WIDE, []],
        [0, 0, WIDE, [float("nan")]],
    ]
    how = {
        "max_rejected": 3,
        "columns": {"day": "DATE", "at": "TIMESTAMP", "n": "NUMERIC", "j": "JSON"},
    }
    result = read(as_avro(types, rows), **how)
    assert [fault[:2] for fault in result.faults] == [(2, "day"), (3, "at"), (4, "j")]
    [rejects] = result.rejects
    exported = fixable_file(rejects.form, [rejects.rows[0].original])
    fixed = exported.replace(b"864000000000 seconds after 1970", b"2026-03-01")
    [row] = read(fixed, "a.avro", **how).rows
    assert (row[0], *row[2:]) == (date(2026, 3, 1), WIDE, "[1.5]")


def test_avro_is_not_left_to_bigquery(site):
    loading(site, {"direct_above": 1})
    assert "but it is Avro" in site.upload("landing/a.avro", as_avro({"v": "int"}, [[1]])).error
