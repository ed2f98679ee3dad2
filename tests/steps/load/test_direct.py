"""Files over direct_above, which BigQuery reads itself."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import requests
from pyarrow import parquet

from headrace.ports.warehouse import Query
from headrace.state.runs import Journal
from headrace.steps.load.checkpoint import Direct, Staged
from headrace.steps.load.direct import leftovers, planning, sampling
from headrace.steps.load.quarantine import rejected_files
from tests.files import reading
from tests.harness.uploads import loading, values

DIRECT = "direct_above: 1"
CSV = (
    "\ufeffId;Zip Code;price;ok;day;at;utc;note\r\n"
    '1;01234;0.10;true;2026-03-01;2026-03-01 10:00:00;2026-03-01T10:00:00+02:00;"a;\n""b"""\r\n'
    ";;;;;;;\r\n"
    "2;-;;false;;;2026-03-01T10:00:00Z; c \r\n"
).encode()
JSONL = b'{"id": 1, "zip": "01", "tags": {"a": [1]}}\n{"zip": "", "id": 2, "price": 1.5}\n'


def as_parquet():
    columns = {
        "id": [1, 2],
        "price": [Decimal("0.10"), None],
        "day": [date(2026, 3, 1), None],
        "utc": [datetime(2026, 3, 1, tzinfo=UTC), None],
    }
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def sample_is_the_first_row(monkeypatch):
    def first_row(source, columns):
        with source.open() as stream:
            start = b"".join(stream.readlines()[:2])
        return sampling.sample(type(source)(source.version, lambda: io.BytesIO(start)), columns)

    monkeypatch.setattr("headrace.steps.load.direct.planning.sample", first_row)


def is_clean(site):
    tables = site.query("SELECT * FROM headrace_staging.INFORMATION_SCHEMA.TABLES")
    return not tables and not list(site.services.objects.list("_state", "staging/"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CSV), ("a.jsonl", JSONL), ("a.parquet", as_parquet())],
    ids=["csv", "json", "parquet"],
)
def test_a_large_file_gives_the_rows_that_a_small_one_does(site, name, content):
    settings = (
        "read: {null_values: ['-']}, columns: {kind: {type: STRING, value: '{{ match.kind }}'}}"
    )
    site.pipeline(
        "p",
        f"""
        trigger: {{upload: {{bucket: landing, match: "{{kind}}/*"}}}}
        steps:
          small: {{load: {{table: raw.small, {settings}}}}}
          large: {{load: {{table: raw.large, {settings}, {DIRECT}}}}}
        """,
    )
    run = site.upload(f"landing/it's/{name}", content)
    large = run.steps["large"]
    assert (run.error, large.rows_read, large.rows_loaded) == (None, 2, 2)
    assert "BigQuery read the files itself" in large.notes[-1]
    assert site.types("raw.large") == site.types("raw.small")
    rows = "SELECT * EXCEPT (_source_line) FROM raw.{} ORDER BY id"
    assert site.query(rows.format("large")) == site.query(rows.format("small"))
    assert is_clean(site)


def test_bigquery_reads_a_copy_of_the_events_generation_once(site, bigquery):
    loading(site, DIRECT)
    site.put("landing/a*.csv", "v\n1\n")
    site.put("landing/a*.csv", "v\n2\n")
    site.drain()
    assert site.upload("landing/a*.csv", "v\n2\n").state == "skipped"
    assert values(site) == [1, 2]
    jobs = f"{bigquery.url}/bigquery/v2/projects/{site.services.deployment.project}/jobs"
    job = requests.get(f"{jobs}/headrace_{site.runs()[-1].id}_s_0_1_read_0").json()
    sent = job["configuration"]["load"]
    assert sent["sourceUris"][0].startswith("gs://_state/staging/")
    assert (sent["allowQuotedNewlines"], int(sent["skipLeadingRows"])) == (True, 1)


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ("007,1.5", 'a.csv (line unknown), column id: "007" would lose its leading 0'),
        ("2,0.1234567891", 'column v: "0.1234567891" has over 9 decimal places'),
        (",1.5", "column id: a key is empty"),
        ("1,2.5", "several rows with the same keys"),
        ("2,1.5,x", "BigQuery could not read a.csv"),
    ],
)
def test_a_bad_value_beyond_the_sample_fails_the_file(site, sample_is_the_first_row, row, error):
    loading(site, f"{DIRECT}, mode: merge, keys: id")
    good = site.upload("landing/a.csv", "id,v\n1,1.5\n")
    assert good.error is None
    assert error in site.upload("landing/a.csv", f"id,v\n1,9.5\n{row}\n").error
    assert values(site) == ["1.5"]
    assert is_clean(site)


@pytest.mark.parametrize(
    ("settings", "content", "error"),
    [
        ("read: {encoding: cp1252}", "v\n1\n", "it is not UTF-8"),
        ("read: {decimal: ','}", "v\n1\n", "read.decimal"),
        ("read: {header_row: 2}", b"\nv\n1\n", "an empty line"),
        ("columns: {v: {type: INT64, min: 5}}", "v\n1\n", 'line 2, column v: "1" is below'),
        ("max_rejected: 9", "v,w\n1,2\n3\n", "cannot set such a row aside"),
        ("", "v, w\n1, a\n2, b\n", "a space after every delimiter"),
        pytest.param("", "v,w,x\n" + "a,b,1\n" * 20_000 + "Total,,9\n", "footer_rows", id="total"),
        ("", '[{"v": 1}]', "JSON array"),
    ],
)
def test_what_bigquery_would_read_otherwise_is_refused_at_once(site, settings, content, error):
    loading(site, f"{DIRECT}, {settings}")
    assert error in site.upload("landing/a.csv", content).error


def test_a_number_that_a_float_would_round_fails_the_file(site, sample_is_the_first_row):
    loading(site, f"{DIRECT}, columns: {{v: FLOAT64}}")
    run = site.upload("landing/a.csv", "v\n1\n9007199254740993\n")
    assert '"9007199254740993" would be rounded by a FLOAT64' in run.error
    assert (run.steps["s"].rows_rejected, site.table("raw.t")) == (2, None)
    assert is_clean(site)


def test_bad_rows_are_quarantined_as_a_share_of_the_whole_file(site):
    loading(site, f"{DIRECT}, columns: {{id: INT64, v: INT64}}, max_rejected: 25%, mode: replace")
    assert "max_rejected is 25%" in site.upload("landing/a.csv", "id,v\n1,1\n2,2\n3,x\n").error
    run = site.upload("landing/a.csv", "id,v\n1,1\n1,1\n2,(2)\n3,x\n")
    step = run.steps["s"]
    assert (step.rows_read, step.rows_loaded, step.rows_rejected) == (4, 3, 1)
    assert values(site, "v, _source_line") == [(-2, None), (1, None), (1, None)]
    assert is_clean(site)


def test_rejected_rows_come_back_in_the_files_dialect(site):
    loading(site, f"{DIRECT}, columns: {{id: INT64, v: NUMERIC}}, max_rejected: 1")
    run = site.upload("landing/a.csv", 'id;v;note\n1;12,50;\n2;1.234;\n3;x;"a;""b"\n')
    assert values(site) == ["12.5", "1234"]
    [file] = rejected_files(Journal(site.services, run.id))
    assert file.to_fix(Journal(site.services, run.id)) == ("a.csv", b'id;v;note\n3;x;"a;""b"\n')


def test_plain_rows_stay_in_bigquery_and_too_many_others_fail_the_file(site, monkeypatch):
    monkeypatch.setattr(leftovers, "MAX_LEFTOVERS", 0)
    row = {
        "INT64": "-5.0",
        "NUMERIC": "19.99",
        "BIGNUMERIC": "0.000000000001",
        "FLOAT64": "0.30000000000000004",
        "BOOL": "Yes",
        "DATE": "2026-03-01",
        "DATETIME": "2026-03-01T10:00:00.5",
        "TIMESTAMP": "2026-03-29 03:00:00",
        "TIME": "10:00:00",
        "JSON": [67.174118, 1687473876.057356],
        "BYTES": "YQ==",
    }
    settings = {"columns": dict(zip(row, row, strict=True)), "direct_above": 1}
    reading.loading(site, {**settings, "read": {"timezone": "Europe/Berlin"}})
    assert site.upload("landing/a.jsonl", json.dumps(row)).error is None
    error = site.upload("landing/b.jsonl", json.dumps(row | {"INT64": "(5)"})).error
    assert "b.jsonl has rows such as" in error
    assert is_clean(site)


def test_a_key_that_first_appears_late_is_never_dropped_silently(site, sample_is_the_first_row):
    content = '{"v": 1}\n{"v": 2}\n{"v": 3, "a.b": 1}\n'
    loading(site, DIRECT, match="*")
    assert "column a_b first appears after the start" in site.upload("landing/a", content).error
    loading(site, f"{DIRECT}, columns: {{v: INT64}}", match="*")
    assert any("new columns: a_b" in n for n in site.upload("landing/a", content).steps["s"].notes)
    assert values(site) == [1, 2, 3]


@pytest.mark.parametrize(
    ("array", "value", "obstacle"),
    [
        (pa.array([1000], pa.time64("ns")), "00:00:00.000001", "nanoseconds"),
        (pa.array([1000], pa.timestamp("ns")), "1970-01-01T00:00:00.000001", "nanoseconds"),
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615", "unsigned"),
        (pa.array([[1]]), [1], "nested"),
    ],
)
def test_parquet_that_bigquery_cannot_load_is_read_by_the_function(site, array, value, obstacle):
    loading(site, DIRECT, match="*")
    run = site.upload("landing/a.parquet", reading.as_parquet({"v": array}))
    assert obstacle in run.steps["s"].notes[0]
    assert reading.table_rows(site) == [{"v": value}]


class Submitted(BaseException):
    pass


def first_query(site, monkeypatch, headers):
    """Of a load of one file for each header. No job runs."""

    def fill(context, direct, staging):
        raise Submitted(direct.query)

    monkeypatch.setattr("headrace.steps.load.step.fill", fill)
    columns = "columns: {day: {type: STRING, value: '{{ match.day }}'}}"
    step = f"{{load: {{table: raw.t, from: 'landing/{{day}}', {DIRECT}, {columns}}}}}"
    site.pipeline("p", f"steps: {{s: {step}}}")
    for number, names in enumerate(headers):
        site.put(f"landing/{number}", f"{','.join(names)}\n{','.join('1' * len(names))}\n")
    return site.run("p")


def test_many_wide_files_stay_within_the_limits_of_a_query(site, monkeypatch):
    with pytest.raises(Submitted) as raised:
        first_query(site, monkeypatch, [[f"c{n}" for n in range(300)]] * 100)
    [query] = raised.value.args
    assert len(query.sql) < 200_000
    assert len(query.parameters) < 10


def test_a_query_that_would_be_too_long_is_refused_before_any_job(site, monkeypatch):
    run = first_query(site, monkeypatch, [[f"c{n}" for n in range(5000)]])
    assert "a longer query than BigQuery takes" in run.error


def test_files_of_several_layouts_and_formats_merge_in_one_load(site):
    columns = "columns: {day: {type: DATE, value: '{{ match.day }}'}}"
    settings = f"{DIRECT}, {columns}, new_columns: add, mode: merge, keys: id"
    site.pipeline("p", f"steps: {{s: {{load: {{table: raw.t, from: 'in/{{day}}', {settings}}}}}}}")
    site.put("in/2026-03-01", "id,v,at\n1,1e-3,10:00:00\n2,1e-3,10:00:00\n")
    site.put("in/2026-03-02", "at,v,id\n9:05,2,2\n")
    site.put("in/2026-03-03", '{"id": 3, "v": 3}')
    site.put("in/2026-03-04", reading.as_parquet({"id": [4], "v": [4]}))
    assert site.run("p").error is None
    days = [(n, f"2026-03-0{n}", n if n > 1 else 0.001) for n in range(1, 5)]
    assert values(site, "id, day, v") == days


def test_a_load_that_was_planned_without_leftovers_finishes_and_rounds_no_json(site, monkeypatch):
    """Its checkpoint has one query, which gives TIME its type and leaves JSON unchecked."""
    plan = planning.plan

    def earlier_plan(*arguments):
        direct = plan(*arguments)
        own = "'u' _source_uri, 1 _source_line, CURRENT_TIMESTAMP() _uploaded_at, 'r' _run_id"
        columns = f"CAST(field_0 AS TIME) t, REPLACE(field_1, '9', '{'9' * 30}') v, {own}"
        return Direct(
            files=direct.files,
            query=Query(sql=f"SELECT {columns} FROM {direct.files[0].table.sql}"),
            staged=Staged(parts=(), fields=direct.staged.fields, rows=0),
        )

    monkeypatch.setattr(planning, "plan", earlier_plan)
    loading(site, f"{DIRECT}, columns: {{t: TIME, v: JSON}}")
    assert site.upload("landing/a.csv", "t,v\n10:00:00,[1]\n").error is None
    assert "cannot round-trip" in site.upload("landing/b.csv", "t,v\n10:00:00,[9]\n").error
    assert reading.table_rows(site) == [{"t": "10:00:00", "v": [1]}]


@pytest.mark.parametrize(
    ("read", "content"),
    [
        ("{header: false}", "\ufeff1,2026-03-01\n2,2 Mar 2026\n"),
        ("{quote: '', delimiter: '|'}", "Title\nid|at\n1|2026-03-01\n2|2 Mar 2026\n"),
        ("{}", '\ufeff{"id": 1, "at": "2026-03-01"}\r\n\r\n{"id": 2, "at": "2 Mar 2026"}\r\n'),
    ],
)
def test_a_history_takes_a_large_file_in_any_dialect(site, read, content):
    columns = "columns: {id: INT64, at: TIMESTAMP}, mode: history, keys: id, order_by: at"
    loading(site, f"{DIRECT}, {columns}, read: {read}", match="*")
    assert site.upload("landing/a", content).error is None
    assert values(site, "id, EXTRACT(DAY FROM `at`)") == [(1, 1), (2, 2)]


def test_an_empty_file_beside_a_large_one_adds_nothing(site):
    site.pipeline("p", f"steps: {{s: {{load: {{table: raw.t, from: 'in/*', {DIRECT}}}}}}}")
    for name, content in {"a.csv": "v\n1\n", "b.csv": "", "c.csv": "v\n", "d.json": ""}.items():
        site.put(f"in/{name}", content)
    assert site.run("p").error is None
    assert values(site) == [1]
