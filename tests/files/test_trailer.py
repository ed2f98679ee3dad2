"""A trailer proves that a file is whole, and a closing notice never becomes a row."""

import pytest
from pydantic import ValidationError

from headrace.files.readers import base
from headrace.files.settings import FileSettings
from tests.files.reading import loading, read, refusal, workbook

HEAD = "kind|account|amount\nD|north|10.25\nD|south|5.25\n"
CHECKED = {"trailer": {"rows": 2, "sums": {"amount": 3}}}
PLANS = "region,plan\nnorth,basic\nsouth,plus\n"


@pytest.mark.parametrize(
    "ending",
    [
        "T|2|15.50\n",
        "T|000002|+0000015.500",
        "T|2|15.5|20260301|END\r\n\r\n",
        '"T"|"2"| 15.50 \n\x1a',
        "\nT|2|15.50\n(3 rows affected)\n",
    ],
)
def test_a_trailer_that_agrees_is_no_row(ending, either_path):
    result = read(HEAD + ending, read=CHECKED)
    assert result.column("amount") == ["10.25", "5.25"]
    assert result.staging.notes == [
        "in.csv agrees with its trailer: 2 rows; the sum of amount, 15.50."
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f"{HEAD}T|3|15.50\n", "says 3 rows, and the file has 2"),
        (f"{HEAD}T|2|22.00\n", "is 22.00, and the rows add up to 15.50"),
        (f"{HEAD}T|2|15.501\n", "is 15.501, and"),
        (f"{HEAD}D|west|x\nT|3|16.5\n", "without 1 row in which"),
        (f"{HEAD}T|2\n", "missing"),
        (HEAD, "missing"),
        ("kind|account|amount\n", "no trailer"),
        ("", "no trailer"),
        ('{"kind": "D", "amount": 1}\n', "no trailer"),
    ],
)
def test_a_trailer_that_disagrees_or_is_missing_fails_the_file(content, said, either_path):
    message = refusal(content, read=CHECKED, max_rejected="100%")
    assert said in message
    assert "trailer" in message


def test_a_rejected_row_counts_and_so_do_digits_that_are_cut():
    amount = {"type": "NUMERIC", "excess_digits": "round", "max": 10, "unit": "$"}
    content = f"{HEAD}D|west|$0.0000000004\nT|3|$15.5000000004\n"
    result = read(content, read=CHECKED, columns={"amount": amount}, max_rejected=1)
    assert result.column("amount") == ["5.25", "0"]


@pytest.mark.parametrize("kind", ["FLOAT64", "STRING", "BIGNUMERIC"])
def test_a_sum_is_exact_whatever_the_columns_type(kind, either_path):
    content = "k,amount\n" + "D,0.1\n" * 3 + "D,-7\nT,4,-6.7\n"
    assert len(read(content, read=CHECKED, columns={"amount": kind}).rows) == 4


@pytest.mark.parametrize("size", [30, 47, 1000])
def test_a_sum_follows_a_decimal_comma_that_shows_late(monkeypatch, size, either_path):
    monkeypatch.setattr(base, "BLOCK_BYTES", size)
    content = "k;amount\n" + "D;1.200\n" * 20 + "D;0,5\nT;21;24.000,50\n"
    assert read(content, read=CHECKED).column("amount")[-2:] == ["1200", "0.5"]


@pytest.mark.parametrize(("rows", "trailer"), [("", "T|0"), ("D|a|1\n", "T|1")])
@pytest.mark.parametrize("header", ["", "kind|account|amount\n"])
def test_a_trailer_says_nothing_about_the_columns(header, rows, trailer):
    columns = {"kind": "STRING", "account": "STRING", "amount": "INT64"}
    settings = {"header": bool(header), "trailer": {"rows": 2}}
    assert len(read(header + rows + trailer, read=settings, columns=columns).rows) == bool(rows)


def test_rows_that_are_numbered_from_zero_do_not_pass_for_a_trailer():
    assert "no trailer" in refusal("n,v\n0,a\n1,b\n2,c\n", read={"trailer": {"rows": 1}})


def test_a_sheet_may_have_a_trailer():
    rows = [["kind", "account", "amount"], ["D", "a", 0.1], ["D", "b", 0.2], ["T", 2, 0.1 + 0.2]]
    assert len(read(workbook(("s", rows)), read=CHECKED).rows) == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"read": {"trailer": {}}},
        {"read": {"trailer": {"rows": 0}}},
        {"read": {"trailer": {"rows": 1}, "footer_rows": 1}},
        {"read": CHECKED, "columns": {"total": "NUMERIC"}},
        {"read": CHECKED, "columns": {"amount": "DATE"}},
    ],
)
def test_a_trailer_that_cannot_be_checked_is_a_mistake_in_the_settings(settings):
    with pytest.raises(ValidationError):
        FileSettings.model_validate(settings)


@pytest.mark.parametrize("head", [PLANS, "region\nnorth\nsouth\n"])
@pytest.mark.parametrize(
    "ending",
    [
        "\x1a",
        "\x1a\x1a\r\n",
        "(2 rows affected)\n",
        "\n(2 row(s) affected)\n\nCompletion time: 2026-03-01T10:00:00.1234567+01:00\n",
        "(2 rows)\n\x1a",
        "\n2 rows selected.\n",
        "2 rows in set (0.01 sec)\n",
    ],
)
def test_what_is_certainly_no_data_is_left_out(head, ending, either_path):
    result = read(head + ending)
    assert result.column("region") == ["north", "south"]
    assert bool(result.staging.notes) == ("row" in ending)


@pytest.mark.parametrize("size", range(14, 24))
@pytest.mark.parametrize("content", ["n\n1\n2\n3\n4\n5\n6\x1a", "n\n1\n2\n3\n4\n5\n6\n\x1a\r\n"])
def test_the_end_of_file_mark_is_found_wherever_a_block_ends(monkeypatch, size, content):
    monkeypatch.setattr(base, "BLOCK_BYTES", size)
    assert read(content).column("n") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("(3 rows affected)\n", 1),
        ("Copyright (c) 2026 Example, Inc.\n", 1),
        ("\nFor internal use only, do not forward\n", 1),
        ("\nStrictly confidential, please delete.\n", 1),
        ("Generated on March 3, 2026\n", 1),
        ("\nSource: sales, all regions\nPage 1\n", 2),
        ("*** End of report ***\n", 1),
        ("All figures are before tax\n", 1),
    ],
)
def test_a_likely_notice_is_refused_with_the_setting_that_drops_it(ending, rows, either_path):
    assert f"Set read.footer_rows: {rows} " in refusal(PLANS + ending)
    assert len(read(PLANS + ending, read={"footer_rows": rows}).rows) == 2


@pytest.mark.parametrize(
    "content",
    [
        f"{PLANS}\nwest,basic\n",
        f"{PLANS}\nNew South Wales,plus\n",
        f"{PLANS}Isle of the Dead,plus\n",
        f"{PLANS}Copyright 2026,plus\nwest,basic\n",
        "id,note\n1,ok\n2,fine\n\n3,Please leave it at the front desk.\n",
        "event,n\nExported by Ann,1\nExported by Bob,2\nExported by Cy,3\n",
    ],
)
def test_a_last_row_of_data_is_no_notice(content):
    assert len(read(content).rows) == len(content.replace("\n\n", "\n").splitlines()) - 1


@pytest.mark.parametrize(
    ("content", "settings", "said"),
    [
        (f"{HEAD}T|2|15.50\n", {"read": CHECKED}, "read.trailer"),
        (f"{PLANS}\x1a", {}, "0x1A"),
        ("region\nnorth\n(1 row affected)\n", {}, "closing notice"),
        ("region\n" + "north\n" * 20_000 + "(20000 rows affected)\n", {}, "closing notice"),
        (PLANS.replace(",", "::"), {"read": {"delimiter": "::"}}, "delimiter"),
        ("v\n$5\n", {"columns": {"v": {"type": "INT64", "unit": "$"}}}, "`unit`"),
    ],
    ids=["trailer", "0x1A", "count", "count far down", "long delimiter", "unit"],
)
def test_a_direct_load_refuses_what_bigquery_would_read_otherwise(site, content, settings, said):
    loading(site, {**settings, "direct_above": 1})
    error = site.upload("landing/a.csv", content).error
    assert said in error
    assert "direct_above" in error
