"""Units beside numbers, digits that a type cannot keep, and the range of BIGNUMERIC."""

import msgspec
import pytest
from pydantic import ValidationError

from headrace.files.conversion import Convention
from headrace.files.settings import FileSettings
from headrace.files.typed import Conventions
from headrace.ports.warehouse import Field
from tests.files.reading import column_of, loading, read, refusal, table_rows, workbook

pytestmark = pytest.mark.usefixtures("either_path")

LARGEST = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"


@pytest.mark.parametrize("unit", ["$", "€", "%", "kg", "R$"])
def test_a_unit_may_stand_on_either_side_or_be_absent(unit):
    positive = ["@1,204.50", "1204.5@", "@ 1204.5", "1,204.5\u00a0@", "1204.5", " +@1204.5 "]
    negative = ["-@3.1", "@-3.1", "(@3.10)", "@(3.10)", "(3.10 @)", "3.1-@", "3.1@-", "-3.1 @"]
    bad = ["£5", "5 lb", "@", "@5@", "1@000", "-@-5", "@@5", "US@5", "@ -"]
    texts = [text.replace("@", unit) for text in (*positive, *negative, *bad)]
    result = column_of(texts, {"type": "NUMERIC", "unit": unit}, max_rejected=len(bad))
    assert result.column("v") == ["1204.5"] * len(positive) + ["-3.1"] * len(negative)


def test_a_unit_leaves_the_decimal_mark_to_the_files_convention():
    euros = {"type": "NUMERIC", "unit": "€"}
    assert column_of(["1.200 €", "7,10 €"], euros, ";").column("v") == ["1200", "7.1"]
    assert "ambiguous" in refusal("n;v\n1;1.200 €\n", columns={"v": euros})
    assert column_of(["Rs.500"], {"type": "NUMERIC", "unit": "Rs"}, max_rejected=1).rows == []


def test_a_workbooks_number_is_not_taken_for_the_percentage_that_it_shows():
    columns = {"v": {"type": "NUMERIC", "unit": "%"}}
    assert "12% as 0.12" in refusal(workbook(("s", [["v"], [0.12]])), columns=columns)
    assert read(workbook(("s", [["v"], ["12%"]])), columns=columns).column("v") == ["12"]


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        (["$1,204.50", "($3.10)", "0"], "$"),
        (["1"] * 40 + ["2%"], "%"),
        (["5 kg", "7.5kg"], "kg"),
        (["$5", "€5"], None),
        (["A1", "A2"], None),
        (["5 Elm", "7 Elm"], None),
    ],
)
def test_amounts_stay_text_and_a_note_names_the_setting(values, unit):
    result = column_of(values)
    assert result.column("v") == values
    assert [f'unit: "{unit}"' in note for note in result.staging.notes] == [True] * bool(unit)


@pytest.mark.parametrize(
    ("column", "text", "truncated", "rounded"),
    [
        ({"type": "NUMERIC"}, "0.1234567895", "0.123456789", "0.12345679"),
        ({"type": "NUMERIC"}, "-9.9999999995", "-9.999999999", "-10"),
        ({"type": "NUMERIC"}, "9" * 29 + ".9999999999", "9" * 29 + ".999999999", None),
        ({"type": "BIGNUMERIC"}, "-0." + "0" * 38 + "5", "0", "-0." + "0" * 37 + "1"),
        ({"type": "TIME"}, "10:00:00.1234565", "10:00:00.123456", "10:00:00.123457"),
        ({"type": "TIME"}, "23:59:59.9999999", "23:59:59.999999", None),
        ({"type": "DATETIME"}, "9999-12-31 23:59:59.9999999", "9999-12-31T23:59:59.999999", None),
        (
            {"type": "TIMESTAMP"},
            "1969-12-31T23:59:59.999999501Z",
            "1969-12-31T23:59:59.999999+00:00",
            "1970-01-01T00:00:00+00:00",
        ),
        (
            {"type": "TIMESTAMP"},
            "2026-03-01 10:00:00.1234564 +01:00",
            "2026-03-01T09:00:00.123456+00:00",
            "2026-03-01T09:00:00.123456+00:00",
        ),
        (
            {"type": "DATETIME", "formats": "%d.%m.%Y %H.%M.%S.%f"},
            "01.03.2026 10.00.00.123456789",
            "2026-03-01T10:00:00.123456",
            "2026-03-01T10:00:00.123457",
        ),
        (
            {"type": "TIMESTAMP", "formats": "epoch_milliseconds"},
            "1000.0005",
            "1970-01-01T00:00:01+00:00",
            "1970-01-01T00:00:01.000001+00:00",
        ),
    ],
)
def test_excess_digits_are_lost_only_as_the_column_says(column, text, truncated, rounded):
    for how, expected in {"refuse": None, "truncate": truncated, "round": rounded}.items():
        result = column_of([text], column | {"excess_digits": how}, max_rejected=1)
        found = result.frame["v"].to_list() if result.rows else [None]
        found = [f"{v:f}".rstrip("0").rstrip(".") if hasattr(v, "quantize") else v for v in found]
        assert [v.isoformat() if hasattr(v, "isoformat") else v for v in found] == [expected]


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ({"type": "NUMERIC"}, "1.5" + "0" * 50),
        ({"type": "TIME"}, "10:00:00.123456000"),
        ({"type": "DATETIME", "formats": "%d/%m/%Y %H:%M:%S.%f"}, "01/03/2026 10:00:00.1234560"),
    ],
)
def test_trailing_zeros_are_never_excess(column, text):
    assert len(column_of([text], column).rows) == 1


@pytest.mark.parametrize("kind", ["NUMERIC", "BIGNUMERIC"])
def test_excess_digits_are_those_past_the_scale_of_the_tables_column(kind):
    table = [Field(name="v", type=kind, precision=5, scale=2)]
    values = ["1.005", "-1.0049", "2.5", "999.995"]
    result = column_of(
        values, {"type": kind, "excess_digits": "round"}, table=table, max_rejected=1
    )
    assert result.column("v") == ["1.01", "-1", "2.5"]
    assert "excess_digits" in column_of(values, kind, table=table, max_rejected=3).faults[0][3]


@pytest.mark.parametrize(
    "column",
    [
        {"type": "STRING", "unit": "$"},
        {"type": "INT64", "unit": "0"},
        {"type": "INT64", "unit": ""},
        {"type": "DATE", "excess_digits": "round"},
    ],
)
def test_a_setting_that_could_have_no_effect_is_a_mistake(column):
    with pytest.raises(ValidationError):
        FileSettings.model_validate({"columns": {"v": column}})


def test_bignumeric_takes_the_full_range_of_bigquery():
    good = [LARGEST, f"-{LARGEST[:-1]}8", "0." + "0" * 37 + "1", "100", "0"]
    bad = [f"{LARGEST[:-1]}8", "1e39", "0." + "0" * 38 + "1"]
    result = column_of([*good, "-0.0", "1.50", *bad], "BIGNUMERIC", max_rejected=3)
    assert result.column("v") == [*good, "0", "1.5"]


def test_rules_compare_a_bignumeric_as_a_number():
    values = ["-100", "-9.51", "-9.50", "-9.4", "0", "9", "10.0", "10.01", "1e30"]
    bounded = {"type": "BIGNUMERIC", "min": "-9.5", "max": 10}
    assert column_of(values, bounded, max_rejected=4).column("v") == [
        "-9.5",
        "-9.4",
        "0",
        "9",
        "10",
    ]
    listed = {"type": "BIGNUMERIC", "allowed": ["-9.5", 10]}
    assert column_of(values, listed, max_rejected=7).column("v") == ["-9.5", "10"]


@pytest.mark.parametrize("direct_above", ["5GB", 1])
def test_the_embedded_bigquery_says_that_only_it_cannot_hold_a_value(site, direct_above):
    loading(site, {"columns": {"v": "BIGNUMERIC"}, "direct_above": direct_above})
    for wide in ("1" * 21, "0." + "1" * 19):
        assert "embedded" in site.upload("landing/a.csv", f"v\n{wide}\n").error
    assert site.upload("landing/a.csv", f"v\n{'1' * 20}.{'1' * 18}\n").error is None
    assert table_rows(site) == [{"v": f"{'1' * 20}.{'1' * 18}"}]


def test_a_files_conventions_can_be_stored_as_json():
    conventions = {"day": {"date": Convention(choice=1, doubt=(2, "03/04/2026"))}}
    assert msgspec.json.decode(msgspec.json.encode(conventions), type=Conventions) == conventions
