"""However a CSV file was saved, it gives the rows of the clean one or says what is wrong."""

import gzip

import pytest

from headrace.files.readers import base
from headrace.ports.warehouse import Field
from tests.files.reading import read, refusal

CLEAN = "id,item,units\n1,bolt,5\n2,nut,9\n"
ROWS = [(1, "bolt", 5), (2, "nut", 9)]
COLUMNS = {"id": "INT64", "item": "STRING", "units": "INT64"}
TABLE = [Field(name=name, type=kind) for name, kind in COLUMNS.items()]
TITLES = [
    "Stock\n",
    "Stock,,\n,,\n",
    "Stock, March\nRun 42\n\n",
    "Made:,2026-03-01,\nBy:,export,\n",
    '# "draft\n',
]


pytestmark = pytest.mark.usefixtures("either_path")


@pytest.mark.parametrize("settings", [{}, {"columns": COLUMNS}], ids=["inferred", "declared"])
@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n\n", "\n,,\n")),
        "\ufeff" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n \n" + CLEAN + "  \n,,,,,\n , , \n",
        CLEAN.rstrip(),
        CLEAN.replace("units", "units,"),
        "id,item,units\r\n1,bolt,5\n2,nut,9\r",
        "id,item,units\n1,bolt,5,\n2,nut,9,\n",
        '"id","item","units"\n"1","bolt","5"\n"2","nut","9"\n',
        " ID , Item,UNITS \n1,bolt, 5\n 2 ,nut,9\n",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_dialect_gives_the_rows_of_the_clean_file(content, settings):
    result = read(content, "IN.CSV", **settings)
    assert (result.types, result.rows) == (COLUMNS, ROWS)


@pytest.mark.parametrize("known", [{"columns": COLUMNS}, {"table": TABLE}])
@pytest.mark.parametrize("title", TITLES)
@pytest.mark.parametrize("mark", ",;")
def test_known_columns_show_the_header_under_a_title(title, mark, known):
    result = read((title + CLEAN).replace(",", mark), **known)
    assert (result.rows, result.lines[0]) == (ROWS, title.count("\n") + 2)


@pytest.mark.parametrize("title", TITLES)
def test_without_known_columns_a_title_is_refused_with_the_header_row(title):
    assert f"read.header_row: {title.count('\n') + 1}" in refusal(title + CLEAN)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",a\n0,1\n1,2\n", ["column_1", "a"]),
        (",a\nx,y\nz,w\n", ["column_1", "a"]),
        ("name,,city\nann,x,Rome\nbob,y,Oslo\n", ["name", "column_2", "city"]),
        ("a,,b,\n1,,2,\n", ["a", "b"]),
        ("country,2019,2020\nPeru,1,2\n", ["country", "c_2019", "c_2020"]),
        ("item,2026-01,2026-02\nnut,1,2\n", ["item", "c_2026_01", "c_2026_02"]),
        (",0,1\n0,5,6\n", ["column_1", "c_0", "c_1"]),
        ("2019,2020\n1,2\n", ["c_2019", "c_2020"]),
        ("name\na;b\nc\nd\n", ["name"]),
        ("id;note, long\n1;a\n2;b, c, d\n3;e\n", ["id", "note_long"]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", ["id", "tags"]),
    ],
)
def test_an_unusual_first_row_is_still_the_header(content, names):
    assert list(read(content).types) == names


def test_a_known_single_column_is_not_split():
    assert read("name\na;b\nc;d\n", columns={"name": "STRING"}).rows == [("a;b",), ("c;d",)]


def test_two_delimiters_that_fit_alike_are_refused():
    assert "read.delimiter" in refusal("a,b;c\n1,2;3\n")
    assert read("a,b;c\nx,y;3\n", read={"delimiter": ";"}).rows == [("x,y", 3)]


def test_a_value_that_is_a_columns_name_does_not_make_its_row_the_header():
    assert "no header" in refusal("a,bolt,5\nb,item,9\nc,nut,1\n", columns=COLUMNS)


def test_rows_above_a_fuller_header_are_not_taken_for_a_title():
    result = read(f"id,item\n7,pin\n{CLEAN}", columns=COLUMNS, max_rejected=3)
    assert (result.rows, result.staging.rejected) == ([(7, "pin", None)], 3)


@pytest.mark.parametrize(
    "content",
    ["1,bolt,5\n2,nut,9\n", "1,a\n2,b\n", "a,5.5,\nb,6,x\n", "a;28.03.2026\nb;29.03.2026\n"],
)
def test_a_first_row_of_data_is_not_lost_as_a_header(content):
    assert "read.header: false" in refusal(content)


def test_a_file_without_a_header_fills_the_declared_columns_in_order():
    assert read("1,bolt,5\n2,nut,9\n", columns=COLUMNS, read={"header": False}).rows == ROWS


@pytest.mark.parametrize("value", [" padded ", '12" pipe', "x^", "\ufeffa", "a\0b", "#1", "NULL"])
def test_text_arrives_as_it_is(value):
    assert read(f"v,n\n{value},1\n").rows == [(value, 1)]


def test_lines_count_quoted_line_breaks_and_empty_rows():
    result = read('a,b\n1,"x\r\ny\nz"\n,\n2,""\n3,"q""q"\n')
    assert result.rows == [(1, "x\r\ny\nz"), (2, None), (3, 'q"q')]
    assert result.lines == [2, 6, 7]


@pytest.mark.parametrize(
    "row",
    [
        "3,washer",
        "3,a,b,4",
        "3,a,4,",
        '3,"a"b,4',
        "id,item,units",
        "\ufeffid,item,units",
        '\ufeff"id","item","units"',
    ],
)
def test_a_malformed_row_is_quarantined_whole(row):
    result = read(f"id,item,units\n1,bolt,5\n{row}\n2,nut,9\n", max_rejected=1)
    assert result.rows == ROWS
    assert [fault[:3] for fault in result.faults] == [(3, None, row)]


@pytest.mark.parametrize("rest", ["", '3,"x",1\n'])
def test_a_quote_that_swallows_rows_fails_the_file_whatever_is_tolerated(rest):
    message = refusal(f'id,item,units\n1,"bolt,5\n2,nut,9\n{rest}', max_rejected="100%")
    assert "line 2: a quote" in message


@pytest.mark.parametrize("total", ["Total,,14", "TOTAL:,x,14"])
def test_a_total_is_neither_loaded_nor_dropped_until_a_setting_says(total):
    assert "read.footer_rows" in refusal(f"{CLEAN}{total}\n")
    assert len(read(f"{CLEAN}{total}\n", read={"footer_rows": 0}).rows) == 3
    assert read(f"{CLEAN}{total}\n\nPage 1\n", read={"footer_rows": 2}).rows == ROWS


@pytest.mark.parametrize("notes", ["Source: stores,,\n\nPage 1,,\n", "Source: stores\nPage 1\n"])
def test_notes_below_a_total_do_not_hide_it(notes):
    content = f"{CLEAN}Total,,14\n{notes}"
    result = read(content, max_rejected=3)
    assert (result.rows, "read.footer_rows: 3" in result.faults[0][3]) == (ROWS, True)
    assert read(content, read={"footer_rows": 3}).rows == ROWS


def test_a_category_named_total_is_data():
    assert len(read("sex,people\nFemale,1\nMale,2\nTotal,3\n").rows) == 3


def test_a_space_after_every_delimiter_is_no_part_of_the_values():
    content = 'id, name, zip\n1,"Doe, Ann", 02139\n2, " Bob", 10001\n'
    assert read(content).rows == [(1, "Doe, Ann", "02139"), (2, " Bob", "10001")]


def test_other_ways_of_quoting_are_settings():
    assert read('a,b\n"x \\"y\\"",1\n', read={"escape": "\\"}).rows == [('x "y"', 1)]
    assert read('a\tb\n"x\t1\n', read={"quote": ""}).rows == [('"x', 1)]


def test_a_backslash_that_escapes_nothing_is_kept():
    content = 'a,b,c\n"C:\\temp\\\\",x\\,\\n,\\N\n'
    result = read(content, read={"escape": "\\", "null_values": "\\N"})
    assert result.rows == [("C:\\temp\\", "x,\\n", None)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_another_encoding_is_refused_until_it_is_declared(encoding):
    content = "id,town\n1,Köln\n".encode(encoding)
    assert "read.encoding" in refusal(content)
    assert read(content, read={"encoding": encoding}).rows == [(1, "Köln")]


def test_a_file_marked_as_utf8_is_not_read_as_something_else():
    assert "UTF-8" in refusal("\ufeffid,town\n1,Köln\n", read={"encoding": "cp1252"})


@pytest.mark.parametrize("content", ["", "\ufeff", "\n\n", ",,\n", "id,item\n", "id,item"])
def test_a_file_without_rows_has_none(content):
    assert read(content).rows == []


@pytest.mark.parametrize("size", [37, 64, 101])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_where_the_blocks_end_changes_nothing(monkeypatch, size, end):
    rows = [(n, f'é"{end}' * (n % 4) + "x") for n in range(40)]
    quoted = [f'{n},"{value.replace('"', '""')}"' for n, value in rows]
    content = end.join(["n,v", *quoted[:20], "bad", *quoted[20:]])
    whole = read(content, max_rejected=1)
    monkeypatch.setattr(base, "BLOCK_BYTES", size)
    split = read(content, max_rejected=1)
    assert (split.rows, split.lines, split.faults) == (rows, whole.lines, whole.faults)


ODD_DELIMITERS = [
    "^",
    "::",
    "\x01",
    "\x1f",
    "~",
    ":",
    "~|~",
    "|~|",
    "^|^",
    "\t|\t",
    "¦",
    "$$",
    "@@",
]


@pytest.mark.parametrize("mark", [*ODD_DELIMITERS, "||"])
def test_any_delimiter_works_when_it_is_given(mark):
    content = f'{CLEAN}3,"a,b",\n4,pin\n'.replace(",", mark)
    result = read(content, read={"delimiter": mark}, max_rejected=1)
    assert result.rows == [*ROWS, (3, f"a{mark}b", None)]
    assert [fault[:3] for fault in result.faults] == [(5, None, f"4{mark}pin")]


@pytest.mark.parametrize("written", ["\\x01", "\\u0001", "\\001"])
def test_a_control_character_may_be_written_as_an_escape(written):
    assert read(CLEAN.replace(",", "\x01"), read={"delimiter": written}).rows == ROWS


@pytest.mark.parametrize("settings", [{}, {"columns": COLUMNS}], ids=["inferred", "declared"])
@pytest.mark.parametrize(
    "content", [CLEAN, f"Stock\n{CLEAN}", CLEAN.replace("bolt", '"b"').replace("nut", "a\0 b")]
)
@pytest.mark.parametrize("mark", ODD_DELIMITERS)
def test_an_odd_delimiter_that_is_not_given_is_named(mark, content, settings):
    written = {"\x01": "\\x01", "\x1f": "\\x1f"}.get(mark, mark.replace("\t", "\\t"))
    content = content.replace(",", mark).replace("\0", ",")
    assert f'set read.delimiter: "{written}"' in refusal(content, **settings)


def test_a_doubled_delimiter_does_not_shift_the_declared_columns():
    message = refusal("1||bolt||5\n2||nut||9\n", columns=COLUMNS, read={"header": False})
    assert 'read.delimiter: "||"' in message


@pytest.mark.parametrize(
    "content",
    [
        "name\nstd::map\nstd::set\nstd::list\n",
        "hh:mm\n10:30\n11:45\n",
        "area m^2\n5\n7\n",
        "first-last\nann-lee\nbob-ray\n",
        "e@mail\nann@example.com\nbob@example.com\n",
        "order #\n#1\nA2\nA3\n",
        "path\na^1\nb^2\nc^3\n",
    ],
)
def test_a_true_single_column_loads(content):
    assert len(read(content).types) == 1


def test_a_known_single_column_is_never_refused_for_its_delimiter():
    assert read("a^b\n1^2\n", columns={"a_b": "STRING"}).rows == [("1^2",)]
    assert read("a^b\n1^2\n", table=[Field(name="a_b", type="STRING")]).rows == [("1^2",)]
    assert len(read("a^b\n1^2\n", columns={"v": "STRING"}, read={"header": False}).rows) == 2


def test_repeated_headers_are_numbered_only_on_request():
    content = "Tag,tag,Tag_2,TAG\na,b,c,d\n"
    assert "read.repeated_headers: number" in refusal(content)
    result = read(content, read={"repeated_headers": "number"})
    assert (list(result.types), result.rows) == (["tag", "tag_3", "tag_2", "tag_4"], [(*"abcd",)])
