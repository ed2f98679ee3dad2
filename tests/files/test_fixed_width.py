"""Fixed-width text."""

import pytest

from headrace.files.readers import base
from headrace.files.rejects import fixable_file
from tests.files.reading import read, refusal

COLUMNS = {"id": "INT64", "item": "STRING", "units": "INT64"}
BARE = {"columns": COLUMNS, "read": {"header": False, "widths": [4, 10, 3]}}
RECORDS = "0001bölt      005\n0002nut, big  009\n"
ROWS = [(1, "bölt", 5), (2, "nut, big", 9)]
TABLE = "id  item      units\n--- --------- -----\n1   bölt          5\n2   nut, big      9\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "  \n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "cp037"])
def test_fields_are_cut_by_characters_and_lose_their_padding(ending, encoding):
    content = RECORDS.replace("\n", ending).encode(encoding)
    assert read(content, columns=COLUMNS, read=BARE["read"] | {"encoding": encoding}).rows == ROWS


def test_a_header_names_the_columns_and_its_rule_and_a_closing_count_are_left_out():
    result = read(f"{TABLE}\n(2 rows affected)\n", read={"widths": [4, 10, 5]})
    assert (result.types, result.rows, result.lines) == (COLUMNS, ROWS, [3, 4])
    assert "header is longer" in refusal(TABLE, read={"widths": [4, 10]})


def test_a_line_may_lack_its_last_spaces():
    assert read(f"{RECORDS}0003pin\n0004", **BARE).rows[2:] == [(3, "pin", None), (4, None, None)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0003pin       0071\n", "has 18 characters"),
        ("0003pin       00\n", "cut short"),
        ("0003pi", "cut short"),
        ("0003pïn      007\n", "counted in bytes"),
    ],
)
def test_a_line_that_does_not_fit_the_widths_is_rejected(line, cause):
    result = read(RECORDS + line, max_rejected=1, **BARE)
    [(number, _, _, reason)] = result.faults
    assert (result.rows, number) == (ROWS, 3)
    assert cause in reason


def test_lines_are_counted_across_blocks(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_BYTES", 100)
    result = read("".join(f"{n:04}bolt      001\r\n\r\n" for n in range(50)), **BARE)
    assert (result.column("id"), result.lines) == (list(range(50)), list(range(1, 100, 2)))


def test_a_trailer_is_cut_by_the_same_widths():
    how = BARE["read"] | {"trailer": {"rows": 2, "sums": {"units": 3}}}
    assert read(f"{RECORDS}T   0000000002014\n", columns=COLUMNS, read=how).rows == ROWS
    assert "trailer" in refusal(f"{RECORDS}T   0000000003014\n", columns=COLUMNS, read=how)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        f"Stock report\n\n{TABLE}\n(2 rows affected)\n",
        "0001bolt      005\n0002nut       009\n",
        "0001bolt      005\n0002long screw009\n",
        "id item qty\n01 bolt 005\n02 nuts 009\n",
    ],
)
@pytest.mark.parametrize(
    "how", [{}, {"columns": COLUMNS}, {"columns": COLUMNS, "read": {"header": False}}]
)
def test_aligned_text_without_widths_is_refused_by_that_name(content, how):
    assert "read.widths" in refusal(content, "a.txt", **how)


@pytest.mark.parametrize(
    "content",
    [
        "full name\nAlma  Ray\nBernadette Smith\n",
        "first name\nAlice Smith\nBobby Jones\n",
        "seen\nJan  5 10:00\nJan  6 11:00\n",
    ],
)
def test_one_column_with_spaces_in_it_still_loads(content):
    assert len(read(content).rows) == 2


def test_a_declared_single_column_is_never_refused():
    content = RECORDS.replace(",", " ")
    assert len(read(content, columns={"line": "STRING"}, read={"header": False}).rows) == 2


def test_rejected_lines_come_back_as_they_were_and_a_fix_may_be_csv_or_json_lines():
    [rejects] = read(RECORDS.replace("009", "nil"), max_rejected=1, **BARE).rejects
    exported = fixable_file(rejects.form, [row.original for row in rejects.rows])
    fixes = {
        "a.txt": exported.replace(b"nil", b"009"),
        "b.txt": 'id,item,units\n2,"nut, big",9\n',
        "a.csv": "2;nut, big;9\n",
        "c.txt": '{"id": 2, "item": "nut, big", "units": 9}\n',
    }
    for name, content in fixes.items():
        assert read(content, name, **BARE).rows == ROWS[1:]
