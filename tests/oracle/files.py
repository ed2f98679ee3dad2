"""Seeded files of every form. A change here needs new digests: see __main__.py."""

import csv
import io
import json
import random
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from xml.sax.saxutils import escape

import pyarrow as pa
import xlwt
from pyarrow import parquet

from tests.oracle import columns as c
from tests.oracle.columns import Source

_NAMES = ["Amount", "status", "Order Date", "qty", "note", "größe", "ref_no"]


def generated(form, seed, rows=None):
    """A file's name and content, and the settings to read it with."""
    rng = random.Random(f"{form} {seed}")
    extension, identifier, choices, write = FORMS[form]
    rows = rows or rng.choice([6, 45, 250, 250, 600])
    names = rng.sample(_NAMES, rng.randrange(2, 7))
    sources = {"id": identifier} | {name: rng.choice(choices) for name in names}
    table = {name: c.values_of(source, rng, rows) for name, source in sources.items()}
    settings = c.settings_for(sources, rng)
    return f"in.{extension}", write(table, sources, rng, settings["read"]), settings


def _sometimes(rng, lines, faults):
    """Some of the inner lines, each changed by one of the faults."""
    share, chosen = rng.choice([0, 0.01, 0.05]), rng.sample(faults, rng.choice([1, 2, len(faults)]))
    return [
        rng.choice(chosen)(line) if 1 < at < len(lines) - 2 and rng.random() < share else line
        for at, line in enumerate(lines)
    ]


def _csv(delimiter, conventions, table, sources, rng, read):
    quoting = rng.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])

    def line(cells):
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    header = line(table)
    faults = [
        lambda text: text.partition(delimiter)[0],
        lambda text: f"{text}{delimiter}surplus",
        lambda text: f"{text}{delimiter}",
        lambda text: text.replace(delimiter, f'{delimiter}5" ', 1),
        lambda text: "",
        lambda text: header,
    ]
    lines = _sometimes(rng, [header, *map(line, zip(*table.values(), strict=True))], faults)
    read.update(each for each in conventions.items() if rng.random() < 0.3)
    end = rng.choice(["\n", "\n", "\r\n"])
    return (end.join(lines) + rng.choice([end, end, ""])).encode()


_TOKENS = ["-0", "-0.0", "1.50", "1e3", "1E-2", "2.0", "9223372036854775808", "0.1234567891"]
_TOKENS += ['"12"', '"n/a"', '""', "true", "[1, 2.50]", '{"a": 1}', "NaN", "-Infinity", "1e999"]
_TOKENS += ["0.30000000000000004", "12345678901234567890", "01", "1.", "+1", "tru", "'a'", "1 2"]
_STRINGS = ['"\\u00e9"', '"\\ud83d\\ude00"', '"\\ud83d"', '"\\q"', '"a\tb"', '"\\/"', '"\\u0000"']
_NESTED = ['{"a": 1, "a": 2}', "[1e999]", "{}", "[]", "[[1], {}]", "[1,]", '{"a": "\\u00e9 }"}']
_NESTED += ["[" * 101 + "]" * 101, '[ 1.0 , "a b" ]', '["\\ud83d"]', "[NaN]"]


def _as_json(source):
    odd = [json.dumps(text, ensure_ascii=False) for text in source.odd]
    return Source(
        source.types,
        lambda rng: json.dumps(source.usual(rng), ensure_ascii=False),
        [*odd, *_STRINGS, '""', "5", "null", "false"],
    )


_JSON_ID = Source(c.INTEGER[:1], lambda rng: str(c.integer(rng)), _TOKENS)
_JSON = [
    *map(_as_json, [c.PLAIN, c.PLAIN, *c.ISO_TEXTS]),
    *[Source(c.INTEGER, lambda rng: str(c.integer(rng)), _TOKENS)] * 2,
    *[Source(c.DECIMAL, lambda rng: repr(c.amount(rng)), _TOKENS)] * 3,
    Source(c.FLOAT, lambda rng: repr(c.measure(rng)), _TOKENS),
    Source(c.BOOL, lambda rng: rng.choice(["true", "false"]), _TOKENS),
    Source(("JSON", "STRING"), lambda rng: json.dumps([c.word(rng), c.amount(rng)]), _NESTED),
    Source(("JSON", "STRING"), lambda rng: json.dumps({"n": [c.integer(rng)]}), _NESTED + _TOKENS),
]


def _records(table, rng):
    comma, colon = rng.choice([(",", ":"), (", ", ": ")])
    omits_nulls, shuffled_share = rng.random() < 0.4, rng.choice([0, 0, 0, 0.02, 1])
    is_ascii = rng.random() < 0.5
    for values in zip(*table.values(), strict=True):
        members = [
            f"{json.dumps(name, ensure_ascii=is_ascii)}{colon}{value or 'null'}"
            for name, value in zip(table, values, strict=True)
            if value or not omits_nulls
        ]
        if rng.random() < shuffled_share:
            rng.shuffle(members)
        yield f"{{{comma.join(members)}}}"


_ODD_RECORDS = [
    lambda text: f'{text[:-1]},"id":7}}',
    lambda text: f'{text[:-1]},"ID":7}}',
    lambda text: f'{text[:-1]},"late":"value"}}',
    lambda text: text.replace('"id"', '"Id "'),
    lambda text: f"  {text}\t",
    lambda text: "{}",
    lambda text: "null",
    lambda text: f"[{text}]",
]


def _json_lines(table, sources, rng, read):
    faults = [
        *_ODD_RECORDS,
        lambda text: text[:-5],
        lambda text: f"{text},",
        lambda text: text + text,
        lambda text: f"{text}\r{text}",
        lambda text: text.replace(",", ",\n", 1),
        lambda text: f"\ufeff{text}",
        lambda text: "",
    ]
    end = rng.choice(["\n", "\n", "\r\n"])
    lines = _sometimes(rng, list(_records(table, rng)), faults)
    return (end.join(lines) + rng.choice([end, end, ""])).encode()


def _json_array(table, sources, rng, read):
    records = _sometimes(rng, list(_records(table, rng)), _ODD_RECORDS)
    between = rng.choice([",", ",\n", "\n  ,\n  "])
    return f"[{between.join(records)}]\n".encode()


def _cents(rng):
    return Decimal(f"{c.amount(rng):.2f}")


_FLOATS = [0.0, -0.0, 1e22, 1e-7, 0.1 + 0.2, 5.0, 2.0**53, 1e15, float("nan"), float("inf"), 1e300]
_TIMES = [datetime.fromisoformat(each) for each in ("0001-01-01", "9999-12-31", "2024-03-31 02:30")]
_ARROW = [
    Source(c.TEXT, c.word, [*c.ODD_TEXTS, ""], pa.string()),
    Source(c.TEXT, c.word, c.ODD_TEXTS, pa.dictionary(pa.int32(), pa.string())),
    Source(c.TEXT, c.word, c.ODD_TEXTS, pa.large_string()),
    *(Source(each.types, each.usual, each.odd, pa.string()) for each in c.ISO_TEXTS[1:5]),
    Source(c.INTEGER, c.integer, [0, 1, -1, 2**63 - 1, -(2**63), 2**53 + 1], pa.int64()),
    Source(c.INTEGER, c.integer, [0, 1], pa.int32()),
    Source(c.INTEGER, lambda rng: rng.randrange(9), [2**64 - 1], pa.uint64()),
    Source(c.DECIMAL, _cents, [Decimal(0), Decimal(5)], pa.decimal128(12, 2)),
    Source(c.DECIMAL, _cents, [Decimal("1e-12"), Decimal("1e19")], pa.decimal128(38, 12)),
    Source(c.DECIMAL[:4], c.integer, [10**29, 10**29 - 1], pa.decimal128(38, 0)),
    Source(c.DECIMAL, _cents, [Decimal("1e-10")], pa.decimal256(50, 10)),
    Source(c.FLOAT, c.amount, _FLOATS, pa.float64()),
    Source(c.FLOAT, c.measure, _FLOATS, pa.float64()),
    Source(c.FLOAT, c.amount, _FLOATS[:-1], pa.float32()),
    Source(c.BOOL, lambda rng: rng.random() < 0.5, [], pa.bool_()),
    Source(c.DATE, lambda rng: c.timestamp(rng).date(), [date.min, date.max], pa.date32()),
    Source(c.DATE, lambda rng: rng.randrange(20_000), [3_000_000, -800_000], pa.date32()),
    Source(c.DATETIME, c.timestamp, _TIMES, pa.timestamp("ms")),
    Source(c.DATETIME, c.fine_timestamp, [*_TIMES, 2**58], pa.timestamp("us")),
    Source(c.DATETIME, c.fine_timestamp, [1_700_000_000_123_456_789], pa.timestamp("ns")),
    Source(c.TIMESTAMP, c.fine_timestamp, _TIMES, pa.timestamp("us", "UTC")),
    Source(c.TIMESTAMP, c.timestamp, [], pa.timestamp("ns", "Asia/Jakarta")),
    Source(("TIME", "STRING"), lambda rng: c.fine_timestamp(rng).time(), [time()], pa.time64("us")),
    Source(("BYTES", "STRING"), lambda rng: c.word(rng).encode(), [b""], pa.binary()),
    Source(("JSON", "STRING"), lambda rng: [c.amount(rng)], [[], [None]], pa.list_(pa.float64())),
    Source(
        ("JSON", "STRING"),
        lambda rng: {"at": c.timestamp(rng).replace(tzinfo=UTC), "what": c.word(rng)},
        [{}],
        pa.struct({"at": pa.timestamp("us", "UTC"), "what": pa.string()}),
    ),
]


def _parquet(table, sources, rng, read):
    arrays = {name: pa.array(values, sources[name].storage) for name, values in table.items()}
    parquet.write_table(
        pa.table(arrays),
        content := io.BytesIO(),
        row_group_size=rng.choice([100, 100_000]),
        use_dictionary=rng.random() < 0.7,
        store_schema=rng.random() < 0.7,
    )
    return content.getvalue()


def _serial(rng):
    return (c.timestamp(rng) - datetime.fromisoformat("1899-12-30")) / timedelta(days=1)


# A cell of a sheet is a number, a text, a boolean, or its type and content as XML.
_CELLS = ["n/a", " ", "12", True, 0, 0.1 + 0.2, 1e22, 1e-7, -0.0, 2.0**53, 1234.5600000000002]
_CELLS += [("e", "<v>#N/A</v>"), ("e", "<f>1/0</f><v>#DIV/0!</v>"), ("n", "<f>A1+1</f>")]
_CELLS += [("n", "<f>A1&amp;1</f><v>0</v>"), ("n", "<f>A1</f><v>7</v>"), ("n", "<v></v>")]
_CELLS += [("str", "<f>A1</f><v>a &lt; b</v>"), ("str", "<f>A1</f><v></v>"), ("n", "")]
_CELLS += [("n", "<v>12345678901234567</v>"), ("n", "<v>5081.6899999999996</v>")]
_CELLS += [("n", "<v>1.5E-3</v>"), ("n", '<f t="shared" si="0"/><v>3</v>'), ("n", "<v>5.0</v>")]
_CELLS += [("inlineStr", "<is><r><t>rich </t></r><r><rPr><b/></rPr><t>text</t></r></is>")]
_CELLS += [("d", "<v>2024-03-04T10:00:00</v>"), ("d", "<v>2024-03-04</v>")]
_DAYS = [
    *_CELLS,
    "2024-02-30",
    "2024-03-04",
    0.5,
    1,
    59,
    60,
    61,
    -1.5,
    2_958_465,
    3e6,
    45000.9999999,
]
_NUMBER_FORMATS = ["General", "#,##0.00;[Red]-#,##0.00", '0 "days"', "yyyy-mm-dd", "d/m/yy h:mm"]
_NUMBER_FORMATS += ["h:mm:ss", "[h]:mm:ss"]
_SHEET = [
    *[Source(c.TEXT, c.word, [*c.ODD_TEXTS, *_CELLS], 0)] * 2,
    *(Source(each.types, each.usual, [*each.odd, 5], 0) for each in c.EUROPEAN_TEXTS[1:4]),
    Source(c.INTEGER, c.integer, _CELLS, 0),
    Source(c.INTEGER, c.integer, _CELLS, 2),
    *[Source(c.DECIMAL, c.amount, _CELLS, 1)] * 2,
    Source(c.FLOAT, c.measure, _CELLS, 0),
    Source(c.BOOL, lambda rng: rng.random() < 0.5, _CELLS, 0),
    Source(c.DATE, lambda rng: int(_serial(rng)), _DAYS, 0),
    *[Source(c.DATE, lambda rng: int(_serial(rng)), _DAYS, 3)] * 2,
    *[Source(c.DATETIME, _serial, _DAYS, 4)] * 2,
    Source(c.DATETIME, lambda rng: 45_000 + rng.random(), _DAYS, 4),
    Source(("TIME", "STRING"), lambda rng: _serial(rng) % 1, _DAYS, 5),
    Source(("STRING", "TIME"), lambda rng: _serial(rng) % 3, _DAYS, 6),
]
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def _sheet_rows(table, rng):
    rows = [list(table), *map(list, zip(*table.values(), strict=True))]
    faults = [lambda row: [], lambda row: rows[0], lambda row: [*row, "aside"], lambda row: [" "]]
    footer = rng.choice([[], [], [], [["Total", 5]]])
    return [*[[]] * rng.choice([0, 0, 2]), *_sometimes(rng, rows, faults), *footer]


def _xlsx(table, sources, rng, read):
    """By hand, because programs write the same sheet in many ways."""
    is_inline, has_references, margin = rng.random() < 0.3, rng.random() < 0.85, rng.random() < 0.2
    styles, shared = [source.storage for source in sources.values()], {}
    order, gap = rng.choice([1, 1, 1, -1]), rng.choice(["", "", "", "\n  "])

    def text(value):
        return f'<t xml:space="preserve">{escape(value)}</t>'

    def cell(number, position, value):
        match value:
            case None:
                return "" if has_references else "<c/>"
            case str() if is_inline:
                kind, content = "inlineStr", f"<is>{text(value)}</is>"
            case str():
                kind, content = "s", f"<v>{shared.setdefault(value, len(shared))}</v>"
            case bool():
                kind, content = "b", f"<v>{value:d}</v>"
            case tuple():
                kind, content = value
            case _:
                kind, content = "n", f"<v>{value!r}</v>"
        style = styles[position] if position < len(styles) else 0
        attributes = [f' r="{chr(65 + margin + position)}{number}"'] * has_references
        attributes += [f' s="{style}"'] * bool(style) + [f' t="{kind}"'] * (kind != "n")
        return f"{gap}<c{''.join(attributes[::order])}" + (f">{content}</c>" if content else "/>")

    rows = "".join(
        f"""{gap}<row{f' r="{number}"' * has_references}>"""
        f"{''.join(cell(number, *each) for each in enumerate(row))}</row>"
        for number, row in enumerate(_sheet_rows(table, rng), 1)
        if row or not has_references
    )
    sheet = f'<worksheet xmlns="{_MAIN}"><sheetData>{rows}</sheetData></worksheet>'
    if rng.random() < 0.1:
        sheet = sheet.replace("<", "<x:").replace("<x:/", "</x:").replace("xmlns", "xmlns:x")
    formats = dict(enumerate((escape(each, {'"': "&quot;"}) for each in _NUMBER_FORMATS), 164))
    parts = {
        "workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}">'
        f'<workbookPr date1904="{rng.random() < 0.1:d}"/>'
        '<sheets><sheet name="Orders" sheetId="1" r:id="a"/></sheets>'
        f'<calcPr fullCalcOnLoad="{rng.randrange(2)}"/></workbook>',
        "_rels/workbook.xml.rels": _links("worksheet", "worksheets/sheet1.xml"),
        "worksheets/sheet1.xml": sheet,
        "sharedStrings.xml": f'<sst xmlns="{_MAIN}">'
        + "".join(f"<si>{text(each)}</si>" for each in shared)
        + "</sst>",
        "styles.xml": f'<styleSheet xmlns="{_MAIN}"><numFmts>'
        + "".join(f'<numFmt numFmtId="{n}" formatCode="{code}"/>' for n, code in formats.items())
        + "</numFmts><cellXfs>"
        + "".join(f'<xf numFmtId="{n}"/>' for n in formats)
        + "</cellXfs></styleSheet>",
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("_rels/.rels", _links("officeDocument", "xl/workbook.xml"))
        for path, xml in parts.items():
            archive.writestr(f"xl/{path}", xml)
    return content.getvalue()


def _links(kind, target):
    return (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="a" Type="{_LINKS}/{kind}" Target="{target}"/></Relationships>'
    )


def _xls(table, sources, rng, read):
    sheet = (book := xlwt.Workbook()).add_sheet("Orders")
    formats = [_NUMBER_FORMATS[source.storage] for source in sources.values()]
    styles = [xlwt.easyxf(num_format_str=each) for each in (*formats, "General")]
    for number, row in enumerate(_sheet_rows(table, rng)):
        for position, value in enumerate(row):
            if isinstance(value, tuple):
                sheet.row(number).set_cell_error(position, "#N/A!")
            elif value is not None:
                sheet.write(number, position, value, styles[position])
    book.save(content := io.BytesIO())
    return content.getvalue()


_TEXT_ID = Source(c.INTEGER[:1], lambda rng: str(c.integer(rng)), ["n/a"])
_SHEET_ID = Source(c.INTEGER[:1], c.integer, ["n/a"], 0)
_EUROPEAN = {"decimal": ",", "thousands": ".", "date_format": "%d.%m.%Y"}
_AMERICAN = {"decimal": ".", "thousands": ",", "date_format": "%m/%d/%Y"}
# The extension, the column id, what the other columns may be, and the writer.
FORMS = {
    "iso": ("csv", _TEXT_ID, c.ISO_TEXTS, partial(_csv, ",", {})),
    "european": ("csv", _TEXT_ID, c.EUROPEAN_TEXTS, partial(_csv, ";", _EUROPEAN)),
    "american": ("csv", _TEXT_ID, c.AMERICAN_TEXTS, partial(_csv, ",", _AMERICAN)),
    "jsonl": ("jsonl", _JSON_ID, _JSON, _json_lines),
    "json": ("json", _JSON_ID, _JSON, _json_array),
    "parquet": ("parquet", Source(c.INTEGER[:1], c.integer, [], pa.int64()), _ARROW, _parquet),
    "xlsx": ("xlsx", _SHEET_ID, _SHEET, _xlsx),
    "xls": ("xls", _SHEET_ID, _SHEET, _xls),
}
