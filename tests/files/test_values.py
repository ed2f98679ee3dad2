"""A value arrives as it was meant, or not at all."""

from datetime import datetime

import pytest

from headrace.core.errors import BadInput
from headrace.files.readers import base
from tests.files.reading import column_of, read, refusal

pytestmark = pytest.mark.usefixtures("either_path")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["0", "-7", "9223372036854775807"], "INT64"),
        (["1", "007"], "STRING"),
        (["+4930123"], "STRING"),
        (["9223372036854775808"], "STRING"),
        (["1", "0.10", "-12345678901234567.891"], "NUMERIC"),
        (["1,234.50", "7"], "NUMERIC"),
        (["0.30000000000000004", "1e-07", "2"], "FLOAT64"),
        (["0.12345678901234567890123"], "STRING"),
        (["12E3"], "STRING"),
        (["100,200,300"], "STRING"),
        (["1", "NaN"], "STRING"),
        (["TRUE", "false"], "BOOL"),
        (["yes", "no"], "STRING"),
        (["2026-03-01", "28/04/2026", "5 Mar 2026"], "DATE"),
        (["2026-02-30"], "STRING"),
        (["1.2.10"], "STRING"),
        (["20260301"], "INT64"),
        (["2026-03-01", "2026-03-01T10:00:00.5"], "DATETIME"),
        (["2026-03-01T10:00:00Z", "2026-03-01 10:00+05:30"], "TIMESTAMP"),
        (["2026-03-01T10:00:00Z", "2026-03-01T10:00:00"], "STRING"),
        (["2026-03-01T10:00:00.1234567"], "STRING"),
        (["10:30:00"], "TIME"),
        (["", " "], "STRING"),
    ],
)
def test_a_type_is_inferred_only_if_no_value_changes(values, kind):
    result = column_of(values)
    assert result.types["v"] == kind
    if kind == "STRING":
        assert result.column("v") == [value or None for value in values]


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        (["1.5"] * 40 + ["n/a"], "n/a"),
        (["7", "12,50"], "12,50"),
        (["28-Mar-26"], "28-Mar-26"),
        (["2026-03-01", "0000-00-00"], "0000-00-00"),
        (["1", "007"], None),
        (["a", "b", "1"], None),
        (["10.0.0.1", "1.2.10"], None),
    ],
)
def test_a_note_names_the_value_that_kept_a_column_from_its_type(values, odd):
    notes = [note.partition(", though")[0] for note in column_of(values).staging.notes]
    assert notes == ([f'v became STRING because of "{odd}"'] if odd else [])


ACCEPTED = {
    "INT64": {
        "007": 7,
        "+5": 5,
        "5.00": 5,
        "1,234,567": 1234567,
        "(5)": -5,
        "\u22125": -5,
        " ": None,
    },
    "NUMERIC": {".5": "0.5", "1e-9": "0.000000001", "12.50-": "-12.5", "1 234.5": "1234.5"},
    "FLOAT64": {"0.10000000000000001": 0.1, "1E3": 1000.0, "-inf": "-Infinity"},
    "BOOL": {"Y": True, "0": False, "tRue": True},
    "DATE": dict.fromkeys(
        ["2026/3/4", "20260304", "04-Mar-2026", "March 4th, 2026", "2026-03-04 00:00:00"],
        "2026-03-04",
    ),
    "DATETIME": {
        "2026-03-04 1:05 PM": "2026-03-04T13:05:00",
        "9999-12-31T23:59:59.9999990": "9999-12-31T23:59:59.999999",
    },
    "TIMESTAMP": dict.fromkeys(
        ["2026-03-04T15:30:00+0530", "2026-03-04 10:00:00 UTC", "Wed, 04 Mar 2026 05:00:00 -05"],
        "2026-03-04T10:00:00+00:00",
    ),
    "TIME": {"9:05": "09:05:00", "12:00 am": "00:00:00"},
}
REJECTED = {
    "INT64": ["1.7", "9223372036854775808", "1.23E+15", "0x1f", "1_000", "1,234", "٣", "-"],
    "NUMERIC": ["0.0000000001", "1" * 30, "12,50", "$5", "NaN", "1,23.4", "1e999"],
    "BIGNUMERIC": ["0." + "1" * 39],
    "FLOAT64": ["9007199254740993", "1e999", "1e-999", "3.14159265358979323846"],
    "BOOL": ["2", "maybe"],
    "DATE": ["2026-02-30", "0000-01-01", "26-03-04", "2026-03-04 10:00", "45352", "4/3/26"],
    "DATETIME": ["2026-03-04T10:00:00Z", "2026-03-04 23:59:60", "2026-03-04 10:00:00.1234567"],
    "TIMESTAMP": ["2026-03-04 10:00 EST", "0001-01-01T00:00:00+01:00", "1700000000"],
    "TIME": ["24:00:00", "13:00 pm"],
    "JSON": ["{a}", "NaN", '[{""a"":1,""a"":2}]', "[18446744073709551616]", "[" * 101 + "]" * 101],
}


@pytest.mark.parametrize("kind", ACCEPTED)
def test_a_declared_type_takes_every_format_that_has_one_meaning(kind):
    assert column_of(ACCEPTED[kind], kind).column("v") == list(ACCEPTED[kind].values())


@pytest.mark.parametrize("kind", REJECTED)
def test_nothing_is_rounded_cut_or_guessed_to_fit_a_type(kind):
    result = column_of(REJECTED[kind], kind, max_rejected="100%")
    assert result.rows == []
    assert [fault[2] for fault in result.faults] == [v.replace('""', '"') for v in REJECTED[kind]]


@pytest.mark.parametrize("kind", [None, "DATE"])
def test_one_value_settles_day_and_month_for_its_column(kind):
    assert column_of(["03/04/2026", "28/04/2026"], kind).column("v")[0] == "2026-04-03"
    assert column_of(["03/04/2026", "4/28/2026"], kind).column("v")[0] == "2026-03-04"


@pytest.mark.parametrize("columns", [{}, {"d": "DATE"}])
def test_ambiguous_dates_fail_the_file_whatever_is_tolerated(columns):
    message = refusal("d\n2026-01-01\n03/04/2026\n", columns=columns, max_rejected="100%")
    assert "line 3, column d" in message
    assert 'read.date_format to "%d/%m/%Y" or "%m/%d/%Y"' in message


@pytest.mark.parametrize("how", [{}, {"date_format": "%m/%d/%Y"}])
@pytest.mark.parametrize("clock", ["", " 10:30", " 10:30:59"])
def test_the_order_of_day_and_month_holds_in_every_block(monkeypatch, clock, how):
    monkeypatch.setattr(base, "BLOCK_BYTES", 300)
    days = [n % 28 + 1 for n in range(60)]
    values = [f"03/{day:02d}/2026{clock}" for day in days]
    result = column_of([*values, "02/30/2026"], "DATETIME", read=how, max_rejected=1)
    assert result.rows == [
        (n, datetime.fromisoformat(f"2026-03-{day:02d}{clock}")) for n, day in enumerate(days)
    ]
    if not how:
        with pytest.raises(BadInput, match="disagree"):
            column_of([*values[12:], f"28/03/2026{clock}"], "DATETIME", max_rejected=1)


def test_a_column_with_both_orders_of_day_and_month_is_not_trusted():
    content = "d\n28/04/2026\n04/29/2026\n03/04/2026\n"
    assert "disagree" in refusal(content, columns={"d": "DATE"}, max_rejected=1)
    assert read(content).types == {"d": "STRING"}


@pytest.mark.parametrize("columns", [{}, {"v": "NUMERIC"}, {"v": "INT64"}, {"v": "FLOAT64"}])
@pytest.mark.parametrize("value", ["1.234", "1,234"])
def test_three_places_in_a_semicolon_file_are_ambiguous(columns, value):
    assert "read.decimal" in refusal(f"n;v\n1;{value}\n2;5\n", columns=columns)


@pytest.mark.parametrize("kind", [None, "NUMERIC"])
def test_other_values_or_a_setting_settle_the_decimal_mark(kind):
    assert column_of(["1.234", "12,50"], kind, ";").column("v") == ["1234", "12.5"]
    assert column_of(["1.234", "12.50"], kind, ";").column("v") == ["1.234", "12.5"]
    assert column_of(["1,234"], kind, read={"decimal": ","}).column("v") == ["1.234"]
    assert column_of(["1,234", "0.5"], kind, read={"thousands": ","}).column("v") == ["1234", "0.5"]


def test_decimal_commas_beside_it_make_three_places_ambiguous_in_any_file():
    assert "column qty" in refusal("qty\tprice\n1.200\t7,10\n3\t0,75\n")
    assert read("qty\tprice\n1.200\t7.10\n").column("qty") == ["1.2"]


def test_a_decimal_comma_in_a_comma_file_names_its_setting():
    message = refusal('id,amount\n1,"12,50"\n', columns={"amount": "NUMERIC"})
    assert 'in.csv line 2, column amount: "12,50" is not a valid NUMERIC' in message
    assert 'read.decimal: ","' in message


def test_formats_are_tried_in_order_and_a_four_digit_year_has_four_digits():
    column = {"type": "DATETIME", "formats": ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M", "%Y%m%d"]}
    result = column_of(["01/22/2020 17:00", "3/22/20 23:45", "2020111"], column, max_rejected=1)
    assert result.column("v") == ["2020-01-22T17:00:00", "2020-03-22T23:45:00"]


def test_a_time_may_follow_the_date_format():
    result = column_of(["03.04.2026 10:00", "04.04.2026"], read={"date_format": "%d.%m.%Y"})
    assert result.column("v") == ["2026-04-03T10:00:00", "2026-04-04T00:00:00"]


@pytest.mark.parametrize("zone", ["Z", " UTC", "+00:00"])
def test_a_format_that_names_utc_is_not_read_as_local_time(zone):
    column = {"type": "TIMESTAMP", "formats": f"%d/%m/%Y %H:%M{zone}"}
    result = column_of([f"01/03/2026 10:00{zone}"], column, read={"timezone": "Asia/Tokyo"})
    assert result.column("v") == ["2026-03-01T10:00:00+00:00"]


def test_epoch_numbers_need_their_unit():
    column = {"type": "TIMESTAMP", "formats": "epoch_milliseconds"}
    assert column_of(["1700000000500"], column).column("v") == ["2023-11-14T22:13:20.500000+00:00"]


def test_local_times_are_converted_unless_the_clocks_make_them_ambiguous():
    values = [f"2026-{day} 02:30:00" for day in ("07-01", "03-29", "10-25")]
    result = column_of(values, "TIMESTAMP", read={"timezone": "Europe/Berlin"}, max_rejected=2)
    assert result.column("v") == ["2026-07-01T00:30:00+00:00"]


def test_only_an_empty_field_or_a_declared_marker_is_null():
    assert column_of(["NA", "null", "-", ""]).column("v") == ["NA", "null", "-", None]
    assert column_of(["5", "-", " - "], read={"null_values": "-"}).column("v") == [5, None, None]


@pytest.mark.parametrize(
    ("early", "late", "kind", "first", "passes"),
    [
        ("1", "2", "INT64", 1, 1),
        ("", "2", "INT64", None, 2),
        (" ", "2", "INT64", None, 2),
        ("1", "2.5", "NUMERIC", "1", 2),
        ("1.50", "x", "STRING", "1.50", 2),
        ("03/04/2026", "28/04/2026", "DATE", "2026-04-03", 1),
        ("03/04/2026", "04/28/2026", "DATE", "2026-03-04", 2),
    ],
)
def test_a_late_value_counts_and_only_a_refuted_guess_costs_another_pass(
    monkeypatch, early, late, kind, first, passes
):
    monkeypatch.setattr(base, "BLOCK_BYTES", 600)
    monkeypatch.setattr("headrace.files.parts.PART_BYTES", 1000)
    result = column_of([early] * 300 + [late])
    assert len(result.staging.parts) > 1
    assert (result.types["v"], result.column("v")[:300]) == (kind, [first] * 300)
    assert result.opened == passes
