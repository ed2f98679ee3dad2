"""What a table declares of a column, and what BigQuery's JSON and TIME hold."""

import io

import pyarrow as pa
import pytest
from pyarrow import parquet

from headrace.files.columns import Columns
from headrace.files.readers import open_sheet
from headrace.files.settings import FileSettings
from headrace.files.staging import to_parquet
from headrace.ports.warehouse import Field
from tests.files.reading import (
    as_parquet,
    column_of,
    loading,
    refusal,
    source,
    table_rows,
    workbook,
)


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        (
            {"type": "NUMERIC", "precision": 5, "scale": 2},
            ["999.99", "-999.99", "1.000", "0"],
            ["1.005", "-0.001", "1000", "-1e3"],
        ),
        ({"type": "NUMERIC", "precision": 2, "scale": 0}, ["99", "5.0"], ["0.5", "100"]),
        ({"type": "NUMERIC", "precision": 9, "scale": 9}, ["0.999999999"], ["1"]),
        ({"type": "NUMERIC", "precision": 31, "scale": 2}, ["9" * 29 + ".99"], ["9" * 29 + ".999"]),
        (
            {"type": "BIGNUMERIC", "precision": 14, "scale": 12},
            ["99.000000000001"],
            ["0.0000000000001", "100"],
        ),
        ({"type": "BIGNUMERIC", "precision": 70, "scale": 38}, ["9" * 20], []),
        ({"type": "STRING", "max_length": 3}, ["äöü", "日本語", "a"], ["abcd", "abc "]),
        ({"type": "BYTES", "max_length": 2}, ["YQ==", "YWI="], ["YWJj", "YWJjZA=="]),
    ],
)
def test_a_value_beyond_what_the_table_declares_is_rejected(limits, good, bad, either_path):
    result = column_of([*good, "", *bad], table=[Field(name="v", **limits)], max_rejected=9)
    assert [fault[2] for fault in result.faults] == bad
    assert all(f"the table's {limits['type']}(" in fault[3] for fault in result.faults)


@pytest.mark.parametrize("direct_above", ["5GB", 1])
def test_a_constant_beyond_what_the_table_declares_is_not_rounded(site, direct_above):
    site.query("CREATE SCHEMA raw; CREATE TABLE raw.t (id INT64, v NUMERIC(5, 2))")
    columns = {"v": {"type": "NUMERIC", "value": "{{ match.v }}"}}
    loading(site, {"columns": columns, "direct_above": direct_above}, match="{v}/*")
    assert '"1.005" has more decimal places' in site.upload("landing/1.005/a", "id\n1\n").error
    assert site.upload("landing/1.05/a", "id\n2\n").error is None
    assert table_rows(site) == [{"id": 2, "v": "1.05"}]


def test_json_keeps_ordinary_decimals_and_rejects_what_it_would_round(site):
    good = ["0.1", "19.99", "67.174118", "67.17411800000001", "1e20", "18446744073709551615"]
    bad = ["0.10000000000000001", "12345678901234567.89", "18446744073709551616", "1e-999"]
    faults = column_of([f"[{number}]" for number in bad], "JSON", max_rejected=9).faults
    assert ["Declare the column STRING" in fault[3] for fault in faults] == [True] * len(bad)
    loading(site, {"columns": {"v": "JSON"}, "max_rejected": len(bad)})
    run = site.upload("landing/a.jsonl", "".join(f'{{"v": [{n}]}}\n' for n in [*good, *bad]))
    assert run.error is None
    assert [float(row["v"][0]) for row in table_rows(site)] == list(map(float, good))


def test_a_time_is_staged_without_nanoseconds_and_loads_whole(site):
    content, parts = "v\n10:30:00\n23:59:59.000001\n", []
    to_parquet([source("a.csv", content)], FileSettings(), keep=lambda part: parts.append(part))
    assert "[ns" not in str(parquet.read_schema(io.BytesIO(parts[0].read())))
    loading(site, {})
    assert site.upload("landing/a.csv", content).error is None
    assert site.types("raw.t") == {"v": "TIME"}
    assert table_rows(site) == [{"v": "10:30:00"}, {"v": "23:59:59.000001"}]


def shared_text(length, rows):
    return pa.DictionaryArray.from_arrays(pa.array([0] * rows, pa.int32()), ["a" * length])


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_text_that_many_parquet_rows_share_is_read_a_few_rows_at_a_time(is_nested):
    column = shared_text(1_000_000, 40)
    column = pa.ListArray.from_arrays(range(41), column) if is_nested else column
    content = as_parquet({"v": column}, store_schema=False, dictionary_pagesize_limit=10**7)
    request = Columns(FileSettings(), (), ()).request("a.parquet")
    with open_sheet(source("a.parquet", content), request) as sheet:
        heights = [block.cells.height for block in sheet.blocks]
    assert (sum(heights), max(heights) <= 8) == (40, True)


def test_a_small_file_of_one_long_text_in_very_many_rows_is_refused():
    column = shared_text(1_000_000, 100_000)
    assert "expands to over" in refusal(as_parquet({"v": column}, compression="zstd"), "a.parquet")
    book = workbook(("S", [["a" * 32_000] * 20] * 2_000))
    assert "expands to over" in refusal(book, "a.xlsx")
