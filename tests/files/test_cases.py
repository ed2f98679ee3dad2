"""Awkward files with their right results, and real ones, from upload to table."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from headrace.cli.inspect import as_report
from headrace.core.errors import BadInput
from headrace.files.names import column_name
from headrace.files.preview import preview
from headrace.files.settings import FileSettings
from tests.files.reading import loading, read, source, table_rows
from tests.harness.files import public_data

CASES = sorted(Path(__file__).with_name("cases").glob("*/case.json"))
COVID = {
    "columns": {
        "report_date": {"type": "DATE", "value": "{{ match.day }}", "formats": "%m-%d-%Y"},
        "province_state": "STRING",
        "country_region": {"type": "STRING", "required": True},
        "last_update": {"type": "TIMESTAMP", "formats": ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"]},
        "latitude": {"type": "FLOAT64", "aliases": "Lat"},
        "longitude": {"type": "FLOAT64", "aliases": "Long_"},
        "confirmed": "INT64",
        "deaths": "INT64",
    },
    "new_columns": "add",
}


def expected_of(name):
    return json.loads(public_data("expected.json").read_text())[name]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_an_awkward_file_gives_its_right_result(site, path):
    case, [file] = json.loads(path.read_text()), path.parent.glob("input.*")
    loading(site, case["load"])
    run = site.upload(f"landing/{file.name}", file)
    step, foretold = run.steps["s"], inspected(file, case["load"])
    if "error" in case or ("or_error" in case and run.error):
        cause = case.get("error") or case["or_error"]
        assert cause in run.error.lower()
        assert site.table("raw.t") is None
        # Only the load meets the limits of the embedded BigQuery.
        assert cause == "embedded" or cause in str(foretold.get("error") or foretold["rejects"])
        return
    assert (run.error, step.rows_rejected) == (None, case["rejected"])
    assert step.rows_read == step.rows_loaded + step.rows_rejected + step.rows_superseded
    types = site.types("raw.t")
    numeric = [name for name, kind in types.items() if kind.endswith("NUMERIC")]

    def comparable(rows):
        return [row | {name: Decimal(row[name]) for name in numeric} for row in rows]

    loaded = comparable(table_rows(site))
    assert loaded == comparable(case["rows"])
    assert foretold["columns"] == types
    assert (foretold["rows_read"], foretold["rows_rejected"]) == (step.rows_read, case["rejected"])
    shown = comparable(foretold["rows"])
    # A merge keeps only the last row of each key.
    assert all(row in shown for row in loaded) if step.rows_superseded else shown == loaded


def inspected(file, load):
    """What `headrace inspect --json` says with the settings of this load step."""
    settings = FileSettings(**{k: v for k, v in load.items() if k in FileSettings.model_fields})
    try:
        result = preview(
            source(file.name, file.read_bytes()), settings, keys=load.get("keys", ()), limit=1000
        )
    except BadInput as error:
        return {"error": str(error).lower()}
    return as_report(result)


def test_every_file_of_csv_spectrum_is_read_right():
    files = sorted(public_data("csv_spectrum").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        expected = json.loads(file.with_suffix(".json").read_text())
        result = read(file.read_bytes(), columns=dict.fromkeys(expected[0], "STRING"))
        assert result.rows == [tuple(v or None for v in row.values()) for row in expected], file


@pytest.mark.parametrize("name", ["xlsx/test_skip_lines.xlsx", "xlsx/inventory-table.xlsx"])
def test_real_workbooks_give_their_counts_and_sums(site, name):
    expected = expected_of(name)
    loading(site, {"read": {"header_row": expected["header_row"]}})
    assert site.upload("landing/a.xlsx", public_data(name)).error is None
    sums = ", ".join(f"SUM(`{column_name(column)}`)" for column in expected["sums"])
    [(rows, *found)] = site.tuples(f"SELECT COUNT(*), {sums} FROM raw.t")
    assert rows == expected["rows"]
    assert [Decimal(str(each)) for each in found] == list(map(Decimal, expected["sums"].values()))


@pytest.mark.parametrize("order", ["012", "120", "210"])
def test_a_feed_that_drifts_lands_in_one_table_in_any_order(site, order):
    files = sorted(public_data("covid_daily").glob("*.csv"))
    loading(site, COVID, match="{day}.csv")
    for file in (files[int(place)] for place in order):
        assert site.upload(f"landing/{file.name}", file).error is None
    found = site.tuples(
        "SELECT FORMAT_DATE('%m-%d-%Y', report_date), COUNT(last_update), SUM(confirmed), "
        "SUM(deaths) FROM raw.t GROUP BY 1 ORDER BY 1"
    )
    expected = {file.stem: expected_of(f"covid_daily/{file.name}") for file in files}
    assert found == [
        (day, each["rows"], *map(int, each["sums"].values())) for day, each in expected.items()
    ]
