"""Rules, drift, rejected rows and the bad files of a batch."""

import json
from datetime import date

import pytest

from headrace.files import staging
from headrace.files.preview import preview
from headrace.files.readers import base
from headrace.files.rejects import fixable_file
from headrace.files.reports.excel import Exact, write_text
from headrace.files.reports.values import plain
from headrace.files.settings import FileSettings
from headrace.ports.warehouse import Field
from headrace.state.runs import Journal
from headrace.steps.load.quarantine import rejected_files
from tests.files.reading import (
    as_parquet,
    column_of,
    formula,
    loading,
    read,
    refusal,
    source,
    table_rows,
    workbook,
)
from tests.harness import uploads

COLUMNS = {"id": "INT64", "v": "INT64"}


@pytest.mark.parametrize(
    ("column", "good", "bad", "word"),
    [
        ({"type": "STRING", "required": True}, ["a"], [""], "required"),
        ({"type": "NUMERIC", "min": 0.1}, ["0.10", ""], ["0.099"], "min"),
        ({"type": "FLOAT64", "min": 0}, ["0"], ["NaN"], "min"),
        ({"type": "DATE", "max": "2026-03-01"}, ["1 Mar 2026"], ["2026-03-02"], "max"),
        ({"type": "INT64", "allowed": [1, 2]}, ["01", ""], ["3"], "allowed"),
        ({"type": "STRING", "allowed": ["a"]}, ["a"], ["A", "a "], "allowed"),
        ({"type": "STRING", "pattern": "a|[0-9]+"}, ["12", ""], ["12x", "ab", "1\n"], "pattern"),
    ],
)
def test_a_row_that_breaks_a_rule_is_quarantined_with_the_reason(column, good, bad, word):
    result = column_of(good + bad, column, max_rejected="100%")
    assert len(result.rows) == len(good)
    assert [fault[1:3] for fault in result.faults] == [("v", value or None) for value in bad]
    assert all(word in fault[3] for fault in result.faults)


def test_a_row_with_several_faults_counts_once():
    result = read("id,v\nx,y\n,1\n1,1\n", columns=COLUMNS, keys=["id"], max_rejected=2)
    assert [fault[:2] for fault in result.faults] == [(2, "id"), (2, "v"), (3, "id")]
    assert (result.staging.rows, result.staging.rejected) == (1, 2)


@pytest.mark.parametrize(("enough", "too_little"), [(2, 1), ("2%", "1.9%")])
def test_max_rejected_is_the_most_that_a_file_may_lose(enough, too_little):
    content = "id,v\n" + "x,1\n" * 2 + "1,1\n" * 98
    assert read(content, columns=COLUMNS, max_rejected=enough).staging.rejected == 2
    assert "2 of its 100 rows" in refusal(content, columns=COLUMNS, max_rejected=too_little)


def test_new_columns_are_added_ignored_or_refused():
    content = "id,v,extra\n1,2,x\n"
    assert read(content, columns=COLUMNS, new_columns="add").rows == [(1, 2, "x")]
    assert "extra" in read(content, columns=COLUMNS).staging.notes[0]
    assert "extra" in refusal(content, columns=COLUMNS, new_columns="fail")


def test_a_missing_column_is_null_unless_it_is_required():
    assert read("id\n1\n", columns=COLUMNS).rows == [(1, None)]
    required = {"id": "INT64", "v": {"type": "INT64", "required": True}}
    assert "no column v" in refusal("id\n1\n", columns=required, max_rejected="100%")


def test_aliases_tell_apart_headers_that_would_collide():
    columns = {
        "usd": {"type": "INT64", "aliases": ["Margin $", "Margin (USD)"]},
        "pct": {"type": "INT64", "aliases": "Margin %"},
    }
    assert read("margin %,MARGIN $\n8,40\n", columns=columns).rows == [(40, 8)]
    assert read("margin_usd\n40\n", columns=columns).rows == [(40, None)]
    assert "both become" in refusal("usd,Margin $\n1,2\n", columns=columns)


def test_a_type_that_no_longer_fits_is_an_error():
    table = [Field(name="ID", type="INT64")]
    assert "alter the table's column id" in refusal("id\n1.5\n", table=table)
    assert "leading 0" in refusal("id\n007\n", table=table)
    assert "never changes" in refusal("id\n1\n", table=table, columns={"id": "STRING"})


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"max_rejected": 0.5}, "such as 1%"),
        ({"read": {"date_format": "DD/MM/YYYY"}}, "is not a format"),
        ({"read": {"date_format": "%d/%M/%Y"}}, "%M is the minute"),
        ({"read": {"date_format": "%d/%m/%Y %H:%M %p"}}, "afternoons"),
        ({"read": {"null_values": [None]}}, "Put quotes"),
        (
            {
                "read": {"timezone": "Europe/Rome"},
                "columns": {"a": {"type": "TIMESTAMP", "min": "2026-03-29 02:30"}},
            },
            "clocks change",
        ),
        ({"read": {"null_values": [-99.90]}}, "Put quotes"),
        ({"columns": {"a": {"type": "STRING", "value": 1.10}}}, "Put quotes"),
        ({"read": {"decimal": ",", "thousands": ","}}, "same as"),
        ({"columns": {"a": {"type": "INT64", "min": "x"}}}, "not a valid INT64"),
        ({"columns": {"a": {"type": "STRING", "max": 5}}}, "not to STRING"),
        ({"columns": {"a": {"type": "STRING", "pattern": "("}}}, "regular expression"),
        ({"columns": {"a": {"type": "DATE", "value": "{{ match.day }}"}}}, "match.day"),
        ({"columns": {"a": {"type": "DATE", "value": "soon"}}}, "not a valid DATE"),
    ],
)
def test_a_setting_that_cannot_work_is_found_by_validation(site, setting, words):
    with pytest.raises(AssertionError):
        loading(site, setting)
    assert words in "".join(site.problems())


def test_each_file_fills_in_its_own_values(site):
    day = {"type": "DATE", "value": "{{ match.day }}"}
    step = {"table": "raw.t", "from": "in/{day}/*", "columns": {"day": day}}
    site.pipeline("p", json.dumps({"steps": {"s": {"load": step}}}))
    site.put("in/2026-03-01/a.csv", "id\n1\n")
    site.put("in/2026-03-02/a.jsonl", '{"id": 2}')
    assert site.run("p").error is None
    assert table_rows(site) == [{"day": "2026-03-01", "id": 1}, {"day": "2026-03-02", "id": 2}]
    site.put("in/later/a.csv", "id\n3\n")
    assert 'later/a.csv: the `value` of column day, "later"' in site.run("p").error


@pytest.mark.parametrize(
    ("name", "content", "how"),
    [
        (
            "a.csv",
            "Tête\n\nid;v\n1;1\n2;é\n".encode("utf-16"),
            {"header_row": 3, "encoding": "utf-16"},
        ),
        ("a.json", '[{"id": 1, "v": 1},\n{"id": 2,\n "v": "é"}]', {}),
        ("a.xlsx", workbook(("S", [["T"], ["id", "v"], [1, 1], [2, "é"]])), {"header_row": 2}),
        ("a.parquet", as_parquet({"id": [1, 2], "v": ["1", "é"]}), {}),
    ],
    ids=["csv", "json", "xlsx", "parquet"],
)
def test_the_file_of_rejected_rows_is_read_by_the_same_settings(name, content, how):
    [rejects] = read(content, name, columns=COLUMNS, read=how, max_rejected=1).rejects
    again = fixable_file(rejects.form, [row.original for row in rejects.rows])
    assert read(again, name, columns=COLUMNS | {"v": "STRING"}, read=how).rows == [(2, "é")]


def test_the_other_cells_of_a_rejected_excel_row_come_back_as_they_were():
    cells = ["x", formula("#N/A"), Exact(0.1 + 0.2), lambda *at: write_text(*at, "<r>&</r>")]
    content = workbook(("S", [["id", "gap", "sum", "text"], cells]))
    how = {"read": {"null_values": "#N/A"}, "new_columns": "add"}
    [rejects] = read(content, "a.xlsx", columns={"id": "INT64"}, max_rejected=1, **how).rejects
    again = fixable_file(rejects.form, [row.original for row in rejects.rows])
    assert read(again, "a.xlsx", **how).rows == [("x", None, 0.1 + 0.2, "<r>&</r>")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,9/30/26", "sort at as text"), ("1,", "sort at as text"), ("1.23E+15,1", "id is FLOAT64")],
)
def test_a_merge_refuses_inferred_types_by_which_the_wrong_row_could_win(site, row, cause):
    loading(site, {"mode": "merge", "keys": "id", "order_by": "at"})
    run = site.upload("landing/a.csv", f"id,at\n{row}\n")
    assert cause in run.error
    assert (run.steps["s"].rows_read, run.steps["s"].rows_rejected) == (1, 1)


@pytest.mark.parametrize(
    ("kind", "marker"), [("STRING", "gone"), ("BOOL", {"column": "gone", "values": ["Y"]})]
)
def test_a_deletion_counts_however_its_marker_is_written(site, kind, marker):
    columns = {"id": "INT64", "gone": kind}
    loading(site, {"mode": "merge", "keys": "id", "delete_marker": marker, "columns": columns})
    site.upload("landing/a.csv", "id,gone\n1,Y\n2,TRUE \n3,1\n4,N\n5,\n")
    assert site.tuples("SELECT id FROM raw.t ORDER BY id") == [(4,), (5,)]


@pytest.mark.parametrize("load", [{"mode": "replace", "max_rejected": 1}, {}])
def test_a_load_lists_its_rows_and_asks_for_the_whole_file_only_if_it_failed(site, load):
    loading(site, {"columns": COLUMNS, **load})
    run = site.upload("landing/a.csv", "id,v\n1,1\n2,x\n")
    [file] = rejected_files(journal := Journal(site.services, run.id))
    assert [fault[:3] for fault in file.faults()] == [(3, "v", "x")]
    assert (file.to_fix(journal) is None) == (run.state == "failed")
    step = run.steps["s"]
    assert f"headrace rejects {run.id}" in step.notes[-1]
    assert step.rows_read == 2 == step.rows_loaded + step.rows_rejected + step.rows_superseded


def test_a_file_of_bad_rows_alone_never_empties_a_table(site):
    loading(site, {"columns": COLUMNS, "mode": "replace", "max_rejected": 9, "allow_empty": True})
    assert "no good rows" in site.upload("landing/a.csv", "id,v\nx,x\n").error


def test_rejected_rows_are_shown_fixed_and_loaded(site, headrace):
    loading(site, {"columns": COLUMNS, "max_rejected": 2}, match="day/*.csv")
    run = site.upload("landing/day/a.csv", "id,v\n1,1\n2,two\n3\n")
    shown = headrace("rejects", run.id)
    assert shown.stdout.splitlines()[1].split()[:4] == ["gs://landing/day/a.csv", "3", "v", "two"]
    path = headrace.root / "rejects" / run.id / "day" / "a.csv"
    assert f"headrace fix {run.id} rejects/{run.id}/day/a.csv" in shown.stderr
    assert path.read_text() == "id,v\n2,two\n3\n"
    path.write_text("id,v\n2,2\n3,3\n")
    assert [r["line"] for r in json.loads(headrace("rejects", run.id, "--json").stdout)] == [3, 4]
    site.fix(run, path)
    assert site.tuples("SELECT id, v FROM raw.t ORDER BY id") == [(1, 1), (2, 2), (3, 3)]


def test_inspect_prints_a_columns_block_that_loads_the_file(site, headrace):
    headrace.write({"a.csv": "Id;Größe;No\n007;1,5;2026-03-01\n8\n".encode("cp1252")})
    assert "read.encoding" in headrace("inspect", "a.csv", status=1).stderr
    shown = headrace("inspect", "a.csv", "--read", "encoding=cp1252").stdout
    assert 'delimiter ";"' in shown
    assert "line 3: the row has 1 field" in shown
    block = shown[shown.index("columns:") :]
    assert block == 'columns:\n  id: STRING\n  größe: NUMERIC\n  "no": DATE\n'


def test_a_preview_leaves_out_the_values_that_only_an_upload_can_fill_in():
    day = {"type": "DATE", "value": "{{ match.day }}", "required": True}
    settings = FileSettings(columns={"day": day, "v": "NUMERIC", "j": "JSON"})
    content = b'{"v": 100, "j": [1]}\n{"v": 0}\n{"v": "x"}'
    result = preview(source("a.jsonl", content), settings, keys=["day"])
    assert plain(result.rows) == [{"v": "100", "j": [1]}, {"v": "0", "j": None}]
    assert [fault[:3] for fault in result.faults] == [(3, "v", "x")]


def test_a_bad_file_of_a_batch_leaves_no_trace_in_the_others(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_BYTES", 100)
    monkeypatch.setattr("headrace.files.parts.PART_BYTES", 1000)
    bad = "id,extra\n" + "text,1\n" * 100 + "ragged\n"
    result = read({"a.csv": "id\n1\n", "b.csv": bad, "c.csv": b"\xff", "d.csv": "Title\nid\n2\n"})
    assert (result.types, result.rows) == ({"id": "INT64"}, [(1,), (2,)])
    assert [file.name for file in result.staging.refused] == ["b.csv", "c.csv"]
    assert result.staging.rejected == 101


@pytest.mark.parametrize(
    ("batch", "mode", "loaded"),
    [
        ("window: 1d", "append", [1, 3]),
        ("window: 1d", "replace", [3]),
        ("marker: _SUCCESS", "append", [1, 3]),
        ("marker: _SUCCESS", "replace", None),
    ],
)
def test_a_batch_loads_without_its_bad_file_unless_it_replaces_as_a_whole(
    site, batch, mode, loaded
):
    uploads.loading(site, f"mode: {mode}, columns: {{v: INT64}}", batch=batch)
    for name, value in [("a.csv", 1), ("b.csv", 3), ("c.csv", "x"), ("_SUCCESS", "")]:
        site.put(f"landing/d/{name}", f"v\n{value}\n")
    site.drain()
    [run] = site.runs()
    [file] = rejected_files(Journal(site.services, run.id))
    assert 'c.csv line 2, column v: "x"' in file.refusal
    if loaded:
        assert (run.state, uploads.values(site)) == ("succeeded", loaded)
        assert run.steps["s"].notes[0].startswith("Set aside: d/c.csv line 2")
    else:
        assert (run.state, site.table("raw.t")) == ("failed", None)


def test_a_batch_of_bad_files_alone_fails():
    assert "Each of the 2 files" in refusal({"a.csv": b"\xff", "b.csv": b"\xff"})


def test_many_small_files_share_one_part_and_are_read_once():
    files = {f"{n:03d}.csv": f"id,day\n{n},2026-03-01\n" for n in range(100)}
    result = read(files)
    assert result.rows == [(n, date(2026, 3, 1)) for n in range(100)]
    assert result.frame["_source_uri"].to_list() == [f"gs://b/{name}" for name in files]
    assert (len(result.staging.parts), result.opened) == (1, 100)


def test_a_failed_file_keeps_only_its_first_rejected_rows(monkeypatch):
    monkeypatch.setattr(staging, "KEPT_OF_FAILED", 3)
    result = read({"a.csv": "id,v\n1,1\n", "b.csv": "id,v\n" + "x,1\n" * 9}, columns=COLUMNS)
    assert [fault[0] for fault in result.faults] == [2, 3, 4]
