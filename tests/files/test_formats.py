"""What is particular to JSON, Parquet and Excel, and the limits of each format."""

import gzip
import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
import xlsxwriter
import xlwt

from headrace.files.readers import base
from tests.files.reading import as_parquet, formula, loading, read, refusal, table_rows, workbook

RECORDS = [{"id": 1, "item": "é]"}, {"Item": "nut", "ID": 2}, {"id": 3}]
LINES = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in RECORDS)


@pytest.mark.parametrize("size", [40, 4096])
@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS, ensure_ascii=False),
        LINES.replace("\n", "\n\ufeff"),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_json_gives_the_same_rows_however_it_is_laid_out(monkeypatch, content, size):
    monkeypatch.setattr(base, "BLOCK_BYTES", size)
    result = read(content, "in.JSON")
    assert result.rows == [(1, "é]"), (2, "nut"), (3, None)]
    assert result.lines == sorted(set(result.lines))


@pytest.mark.usefixtures("either_path")
def test_json_keeps_its_own_types_and_every_digit():
    result = read(
        '{"zip":"10001","n":12345678901234567.89,"id":123456789012345678901,"s":"","m":1,"j":"a"}\n'
        '{"day":"2026-03-01","m":"x","j":{"k":[1.10,null]}}\n',
        "in.jsonl",
        read={"decimal": ","},
    )
    assert list(result.types.values()) == [
        "STRING",
        "NUMERIC",
        "STRING",
        "STRING",
        "STRING",
        "JSON",
        "DATE",
    ]
    assert result.rows[0][:5] == (
        "10001",
        Decimal("12345678901234567.89"),
        "1234567890" * 2 + "1",
        "",
        "1",
    )
    assert result.column("j") == ['"a"', '{"k":[1.10,null]}']


@pytest.mark.parametrize(
    "line",
    ['{"id": 9', "[9]", '{"id":9,"id":8}', '{"id":9,"ID":8}', '{"item":"\\ud800"}', "[" * 100_000],
    ids=lambda line: line[:20],
)
@pytest.mark.parametrize("template", ["{bad}\n{good}", "{good}{bad}\n"])
def test_a_bad_json_line_is_quarantined(line, template):
    result = read(template.format(bad=line, good=LINES), "in.jsonl", max_rejected=1)
    assert (len(result.rows), [fault[2] for fault in result.faults]) == (3, [line])


@pytest.mark.parametrize(
    "content", ['[{"a":1},\n{"a":', '[{"a":1}', '[{"a":1}{"a":2}]', '[{"a":1}] x']
)
def test_a_broken_json_array_fails_its_file(content):
    assert "not valid JSON" in refusal(content, "in.json", max_rejected="100%")


def test_parquet_keeps_its_types_and_its_lists_arrive_whole(site):
    row = {
        "code": "007",
        "day_text": "2026-03-01",
        "n": 2**63 - 1,
        "x": 1.0,
        "money": Decimal("0.10"),
        "fine": Decimal("0.000000000001"),
        "raw": b"\xff\0",
        "day": date(1, 1, 1),
        "clock": time(1, 2, 3, 4),
        "instant": datetime(2026, 3, 1, tzinfo=UTC),
        "tags": [["a", None], []],
        "owner": {"name": "é", "since": date(2026, 3, 1)},
    }
    loading(site, {})
    content = as_parquet({name: [value, None] for name, value in row.items()})
    assert site.upload("landing/a.parquet", content).error is None
    assert " ".join(site.types("raw.t").values()) == (
        "STRING STRING INT64 FLOAT64 NUMERIC BIGNUMERIC BYTES DATE TIME TIMESTAMP JSON JSON"
    )
    assert table_rows(site) == [
        row
        | {"money": "0.1", "fine": "0.000000000001", "raw": "/wA=", "day": "0001-01-01"}
        | {"clock": "01:02:03.000004", "instant": "2026-03-01T00:00:00+00:00"}
        | {"owner": {"name": "é", "since": "2026-03-01"}},
        dict.fromkeys(row),
    ]


@pytest.mark.usefixtures("either_path")
def test_parquet_nanoseconds_are_not_cut():
    timestamps = pa.array([1_000, 1_001], pa.timestamp("ns", "Asia/Jakarta"))
    result = read(as_parquet({"at": timestamps}), "in.parquet", max_rejected=1)
    assert result.column("at") == ["1970-01-01T00:00:00.000001+00:00"]
    assert "microseconds" in result.faults[0][3]


def test_parquet_of_older_programs_is_read_as_they_meant_it():
    timestamp = datetime(9999, 12, 31, tzinfo=UTC)
    columns = {"at": [timestamp], "town": ["Köln".encode()], "doc": ['{"a": 1}']}
    content = as_parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    result = read(
        content, "in.parquet", columns={"town": "STRING", "doc": "JSON"}, new_columns="add"
    )
    assert result.rows == [("Köln", '{"a": 1}', timestamp)]


@pytest.mark.parametrize("kind", [pa.binary(), pa.string()], ids=str)
def test_parquet_bytes_that_are_no_text_are_refused_as_text(kind):
    content = as_parquet({"a": pa.array([b"\xff"]).view(kind)})
    assert "column a" in refusal(content, "in.parquet", columns={"a": "STRING"})


def test_parquet_categories_arrive_as_their_values():
    values = [f"kind {n % 3}" for n in range(5000)]
    content = as_parquet({"v": pa.array(values).dictionary_encode()}, row_group_size=3000)
    assert read(content, "in.parquet").column("v") == values


def test_a_parquet_map_may_have_any_keys():
    maps = pa.array([[[(date(2026, 3, 1), 1)]]], pa.list_(pa.map_(pa.date32(), pa.int8())))
    assert read(as_parquet({"m": maps}), "in.parquet").rows == [('[{"2026-03-01":1}]',)]


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("date_1904", [False, True])
def test_excel_cells_keep_their_meaning_whatever_the_text_settings(date_1904):
    rows = [
        [],
        [None, "n", "price", "day", "at", "ok", "zip"],
        [None, 5.0, 1.234, date(2026, 3, 4), datetime(2026, 3, 4, 10, 30), True, "01234"],  # noqa: DTZ001
        [None, "6", "2,5", "05.03.2026", date(2026, 3, 5), "false", 98765],
    ]
    content = workbook(("Sheet1", rows), date_1904=date_1904)
    result = read(content, "in.XLSX", read={"decimal": ",", "date_format": "%d.%m.%Y"})
    assert {name: result.column(name) for name in result.types} == {
        "n": [5, 6],
        "price": ["1.234", "2.5"],
        "day": ["2026-03-04", "2026-03-05"],
        "at": ["2026-03-04T10:30:00", "2026-03-05T00:00:00"],
        "ok": [True, False],
        "zip": ["01234", "98765"],
    }
    assert result.lines == [3, 4]


@pytest.mark.usefixtures("either_path")
def test_an_excel_error_is_never_null_or_text_unless_declared_a_marker():
    content = workbook(("S", [["n", "v"], [1, formula("#N/A")], [2, formula(7)], [3, formula(0)]]))
    result = read(content, "in.xlsx", max_rejected=1)
    assert (result.rows, result.faults[0][:3]) == ([(2, 7), (3, 0)], (2, "v", "#N/A"))
    assert "#N/A" in refusal(content, "in.xlsx", columns={"v": "STRING"})
    assert read(content, "in.xlsx", read={"null_values": ["#N/A"]}).rows[0] == (1, None)


def test_the_zeros_that_a_program_saves_for_formulas_are_not_values():
    content = workbook(("S", [["n", "v"], [1, formula()], [2, formula()]]))
    assert "formula without a saved value" in refusal(content, "in.xlsx")


def test_a_sheet_is_chosen_by_name_or_by_its_columns():
    content = workbook(("Empty", []), ("Notes", [["read me"]]), ("Data", [["n", "v"], [1, 2]]))
    assert read(content, "in.xlsx", read={"sheet": "data"}).rows == [(1, 2)]
    assert read(content, "in.xlsx", columns={"n": "INT64", "v": "INT64"}).rows == [(1, 2)]
    assert '"Data" was read' in read(content, "in.xlsx").staging.notes[0]
    assert "Empty, Notes, Data" in refusal(content, "in.xlsx", read={"sheet": "Orders"})


def test_xls_has_dates_whole_numbers_and_errors_too():
    book, data = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("S")
    for place, value in enumerate(["n", "day"]):
        sheet.write(0, place, value)
    sheet.write(1, 0, 5.0)
    sheet.write(1, 1, date(2026, 3, 4), xlwt.easyxf(num_format_str="yyyy-mm-dd"))
    sheet.row(2).set_cell_error(0, "#DIV/0!")
    book.save(data)
    result = read(data.getvalue(), "in.xls", max_rejected=1)
    assert (result.rows, result.faults[0][:3]) == ([(5, date(2026, 3, 4))], (3, "n", "#DIV/0!"))


@pytest.mark.parametrize(
    ("number", "style", "text"),
    [
        (1.5, "[h]:mm", "36:00:00"),
        (-0.25, "[h]:mm", "-06:00:00"),
        (-0.25, "hh:mm", "-0.25"),
        (-5, "yyyy-mm-dd", "-5"),
    ],
)
def test_a_number_that_is_no_day_or_time_does_not_become_one(number, style, text):
    old, new, book = io.BytesIO(), io.BytesIO(), xlwt.Workbook()
    book.add_sheet("S").write(0, 0, number, xlwt.easyxf(num_format_str=style))
    book.save(old)
    with xlsxwriter.Workbook(new) as book:
        book.add_worksheet().write(0, 0, number, book.add_format({"num_format": style}))
    for data in (old, new):
        result = read(data.getvalue(), "in.xls", columns={"v": "STRING"}, read={"header": False})
        assert result.rows == [(text,)]


def test_a_year_or_a_month_is_not_taken_for_a_day_number():
    content = workbook(("S", [["day"], [2026], [202603], [46082]]))
    result = read(content, "in.xlsx", columns={"day": "DATE"}, max_rejected=2)
    assert result.column("day") == ["2026-03-01"]


FAR_CELL = [["n"], [lambda sheet, *_: sheet.write("XFD1048576", 1)]]
UNREADABLE = {
    "cut.csv.gz": (lambda: gzip.compress(b"a,b\n1,2\n")[:-6], "damaged gzip"),
    "cut.xlsx": (lambda: workbook(("S", [["a"]]))[:-50], "as a workbook"),
    "cut.parquet": (lambda: as_parquet({"a": [1]})[:-5], "as Parquet"),
    "text.xlsx": (lambda: b"a,b\n", "named like a workbook"),
    "page.xls": (lambda: b"<html><table>", "HTML"),
    "scan.csv": (lambda: b"%PDF-1.7\n", "PDF"),
    "wide.csv": (lambda: ",".join(f"c{n}" for n in range(10_000)), "9,990 columns"),
    "wide.json": (lambda: json.dumps(dict.fromkeys(map(str, range(10_000)))), "9,990 columns"),
    "name.csv": (lambda: "a" * 301 + "\n1\n", "300 characters"),
    "long.csv": (lambda: "a\n" + "x" * 25_000_000, "16,000,000 bytes"),
    "deep.json": (lambda: '[{"a":' + "[" * 200 + "]" * 200 + "}]", "100 levels"),
    "far.xlsx": (lambda: workbook(("S", FAR_CELL)), "12,000,000 cells"),
    "bomb.csv.gz": (lambda: gzip.compress(b"a\n") + _bomb(), "expands"),
}


def _bomb():
    return gzip.compress((b"b" * 99_999 + b"\n") * 100) * 8


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_is_damaged_foreign_or_past_a_limit_is_refused_by_name_and_cause(name):
    make, cause = UNREADABLE[name]
    message = refusal(make(), name)
    assert name in message
    assert cause in message
