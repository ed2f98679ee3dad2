"""XML files."""

import json

import pytest

from headrace.files.readers import xml
from headrace.files.rejects import fixable_file
from tests.files.reading import read, refusal

PARTS = {"records": "stock.part"}
STOCK = """<stock xmlns="urn:a" xmlns:x="urn:x" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
  <header><part id="9"/></header>
  <part id="1" xmlns:y="urn:y"><x:item>bülb &amp; <![CDATA[<co>]]></x:item><units>5</units></part>
  <!-- <part id="8"/> -->
  <x:part id="2"><item/><units i:nil="true"/></x:part>
</stock>
"""
ROWS = [("bülb & <co>", 5, 1), (None, None, 2)]


def stock(*parts):
    return f"<stock>{''.join(f'<part>{part}</part>' for part in parts)}</stock>"


def test_attributes_and_children_become_typed_columns_without_their_namespaces():
    result = read(STOCK, "a.dat", read=PARTS)
    assert result.types == {"item": "STRING", "units": "INT64", "id": "INT64"}
    assert (result.rows, result.lines) == (ROWS, [3, 5])


@pytest.mark.parametrize(
    ("declared", "saved"),
    [
        ("ISO-8859-1", "latin-1"),
        ("UTF-16", "utf-16"),
        ("UTF-16", "utf-16-be"),
        ("utf-16", "utf-8"),
        ("UTF-8", "utf-8-sig"),
        ("GB18030", "gb18030"),
    ],
)
def test_the_encoding_is_the_files_own(declared, saved):
    content = f'<?xml version="1.0" encoding="{declared}"?>\r\n{STOCK}'.encode(saved)
    result = read(content, "a.xml", read=PARTS)
    assert (result.rows, result.lines) == (ROWS, [4, 6])


def test_read_encoding_counts_only_without_a_declaration():
    how = PARTS | {"encoding": "cp1252"}
    assert read(STOCK.encode("cp1252"), read=how).rows == ROWS
    assert read(f'<?xml version="1.0" encoding="utf-8"?>{STOCK}', read=how).rows == ROWS
    assert "is not utf-8 text" in refusal(STOCK.encode("cp1252"), read=PARTS)


def test_one_record_is_a_row_none_is_an_empty_file_and_records_on_one_line_keep_their_order():
    assert read(stock("<a>1</a>"), read=PARTS).rows == [(1,)]
    assert read("<stock/>", read=PARTS).rows == []
    result = read(stock("1", "2"), read=PARTS)
    assert (result.types, result.lines) == ({"part": "INT64"}, [1, 2])


@pytest.mark.parametrize("block", [1, 10**6])
def test_an_element_that_is_sometimes_repeated_or_nested_is_json_in_every_row(monkeypatch, block):
    monkeypatch.setattr(xml, "BLOCK_CELLS", block - 1)
    content = stock("<t>7</t>", "<t>a</t><t>b</t>", '<t unit="kg">5</t>', "<t>c</t>")
    result = read(content, read=PARTS)
    values = ["7", ["a", "b"], {"unit": "kg", "text": "5"}, "c"]
    assert (result.types, [json.loads(t) for (t,) in result.rows]) == ({"t": "JSON"}, values)
    assert read(content, read=PARTS | {"lists": "t"}).rows[0] == ('["7"]',)


@pytest.mark.parametrize("how", [{}, {"records": "part"}, {"records": "stock.parts"}])
@pytest.mark.parametrize("content", [stock("<a>1</a>"), stock("<a/><a/><a/>", "<a>1</a>")])
def test_a_path_that_is_missing_or_wrong_is_refused_with_the_likely_one(content, how):
    assert "such as stock.part." in refusal(content, "a.xml", read=how)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE s [<!ENTITY e "x">]>' + stock("&e;"), "no entity is expanded"),
        ('<!DOCTYPE s [<!ENTITY e SYSTEM "beside.txt">]>' + stock("&e;"), "no entity is expanded"),
        ('<!DOCTYPE s SYSTEM "beside.dtd">' + stock("&e;"), "No entity is expanded"),
        ('<!DOCTYPE s SYSTEM "beside.dtd">' + stock('<a b="&e;"/>'), "No entity is expanded"),
        (stock("1", "2")[:-8], "cut short"),
        (stock("1") + stock("2"), "not valid XML"),
        (stock("<a>" * 200 + "</a>" * 200), "100 levels"),
        (stock("x" * 17_000_000), "16,000,000 bytes"),
        (stock("<a>1</a><A>2</A>"), "differ only in case"),
    ],
    ids=lambda value: value[:30],
)
def test_xml_that_cannot_be_read_safely_is_refused(content, cause):
    assert cause in refusal(content, "a.xml", read=PARTS)


def test_a_header_in_angle_brackets_is_still_csv():
    assert read("<DATE>\t<OPEN>\n2\t3\n").types == {"date": "INT64", "open": "INT64"}


def test_rejected_records_come_back_as_xml_and_a_fix_may_be_csv_or_json_lines():
    how = {"read": PARTS, "max_rejected": 1}
    columns = {"id": {"type": "INT64", "min": 2}, "item": "STRING"}
    [rejects] = read(STOCK, columns=columns, **how).rejects
    exported = fixable_file(rejects.form, [row.original for row in rejects.rows])
    fixes = {
        "a.xml": exported.replace(b'id="1"', b'id="3"'),
        "a.csv": "id,item\n3,bülb & <co>\n",
        "a.jsonl": '{"id": 3, "item": "bülb & <co>"}\n',
    }
    for name, content in fixes.items():
        assert read(content, name, columns=columns, **how).rows == [(3, "bülb & <co>")]
