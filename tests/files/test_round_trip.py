"""Any table, written in any format and dialect, is read back equal."""

import csv
import gzip
import io
import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from unittest import mock

import polars as pl
import pyarrow as pa
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from headrace.files import typed
from headrace.files.conversion import Convention
from headrace.files.readers import base, delimited
from headrace.files.values import bulk
from headrace.files.values.formats import Cell, Comma, Known, ValueFormat
from headrace.files.values.parser import INFERRED, Parser
from headrace.ports.warehouse import Query
from tests.files.reading import loading, read, workbook

ZONES = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
DATE_TYPES = st.datetimes(
    datetime.fromisoformat("0002-01-01"), datetime.fromisoformat("9998-12-31")
)
AWKWARD = st.sampled_from([*",;|\t\"'\\\r\n =#é\u2028😀01-", "\r\n", "null"])
VALUES = {
    "STRING": st.lists(AWKWARD | st.characters(categories="LNP"), min_size=1).map("".join),
    "INT64": st.integers(-(2**63), 2**63 - 1),
    "NUMERIC": st.decimals("-1e20", "1e20", places=9) | st.decimals(-9999, 9999, places=3),
    "FLOAT64": st.floats(allow_nan=False, allow_infinity=False),
    "BOOL": st.booleans(),
    "DATE": st.dates(),
    "DATETIME": DATE_TYPES,
    "TIMESTAMP": st.builds(
        lambda timestamp, zone: timestamp.replace(tzinfo=zone), DATE_TYPES, ZONES
    ),
    "TIME": st.times(),
}
ARROW = {kind: pl.Series(dtype=bulk.DTYPES[kind]).to_arrow().type for kind in VALUES}


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=6))
    rows = draw(
        st.lists(st.tuples(*(VALUES[k] | st.none() for k in kinds)), min_size=1, max_size=8)
    )
    # The number keeps a row of nulls from being an empty row.
    columns = {"n": "INT64"} | {f"c{place}": kind for place, kind in enumerate(kinds)}
    return columns, [(number, *row) for number, row in enumerate(rows)]


def as_text(value, decimal="."):
    if isinstance(value, Decimal | float):
        return (f"{value:f}" if isinstance(value, Decimal) else repr(value)).replace(".", decimal)
    return "" if value is None else str(value)


def as_csv(draw, names, kinds, rows):
    out, delimiter = io.StringIO(), draw(st.sampled_from(",;\t|"))
    decimal, encoding = draw(st.sampled_from(".,")), draw(st.sampled_from(ENCODINGS))
    end, quoting = draw(st.sampled_from(["\n", "\r\n", "\r"])), draw(st.sampled_from([0, 1]))
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([names, *([as_text(value, decimal) for value in row] for row in rows)])
    return "in.txt", out.getvalue().encode(encoding), {"decimal": decimal, "encoding": encoding}


def as_json(draw, names, kinds, rows):
    def member(name, value):
        if isinstance(value, Decimal):
            return f'"{name}": {value}'
        return f'"{name}": {json.dumps(value, default=str, ensure_ascii=is_ascii)}'

    is_ascii = draw(st.booleans())
    records = [f"{{{', '.join(map(member, names, row))}}}" for row in rows]
    layouts = ["\n".join(records), f"[{','.join(records)}]", f"[\n{',\n'.join(records)}\n]"]
    return "in.json", draw(st.sampled_from(layouts)).encode(), {}


def as_parquet(draw, names, kinds, rows):
    arrays = map(pa.array, zip(*rows, strict=True), (ARROW[kind] for kind in kinds))
    data = io.BytesIO()
    parquet.write_table(pa.table(list(arrays), names), data, draw(st.integers(1, 5)))
    return "in.parquet", data.getvalue(), {}


def sheet_cell(value):
    """As a cell of its own type if a workbook can hold it exactly, and otherwise as text."""
    is_number = isinstance(value, int | float | Decimal)
    is_exact = is_number and Decimal(f"{float(value):.15g}") == Decimal(str(value * 1))
    is_day = type(value) is date and value.year > 1904
    if is_exact and abs(value) < 10**14:
        return float(value) if isinstance(value, Decimal) else value
    return value if is_day or value is None else as_text(value)


def as_xlsx(draw, names, kinds, rows):
    cells = [names, *([sheet_cell(value) for value in row] for row in rows)]
    return "in.xlsx", workbook(("S", cells), date_1904=draw(st.booleans())), {}


def as_xls(draw, names, kinds, rows):
    book, data = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("S")
    styles = {True: xlwt.easyxf(num_format_str="yyyy-mm-dd"), False: xlwt.easyxf()}
    for r, row in enumerate([names, *rows]):
        for c, value in enumerate(map(sheet_cell, row)):
            sheet.write(r, c, value, styles[isinstance(value, date)])
    book.save(data)
    return "in.xls", data.getvalue(), {}


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]
WRITERS = [as_csv, as_csv, as_csv, as_json, as_json, as_parquet, as_xlsx, as_xls]


@st.composite
def files(draw):
    columns, rows = draw(tables())
    order = draw(st.permutations(range(len(columns))))
    names = [draw(st.sampled_from([name, name.upper()])) for name in columns]
    names, kinds, *shuffled = ([r[p] for p in order] for r in (names, [*columns.values()], *rows))
    name, content, how = draw(st.sampled_from(WRITERS))(draw, names, kinds, shuffled)
    if draw(st.booleans()):
        name, content = f"{name}.gz", gzip.compress(content)
    return name, content, {"columns": columns, "read": how}, rows


@settings(max_examples=150)
@given(files(), st.sampled_from([0, 10**6]), st.sampled_from([150, 10**6]))
def test_any_table_in_any_format_is_read_back_equal(file, bulk_from, block_bytes):
    name, content, load, rows = file
    with (
        mock.patch.object(delimited, "_BULK_FROM_BYTES", bulk_from),
        mock.patch.object(typed, "_BULK_FROM_ROWS", bulk_from),
        mock.patch.object(base, "BLOCK_BYTES", block_bytes),
    ):
        assert read(content, name, **load).rows == rows


def test_any_table_loads_back_equal_from_bigquery(site):
    @settings(max_examples=4, phases=["generate"])
    @given(files())
    def loads_back(file):
        name, content, load, rows = file
        loading(site, load)
        assert site.upload(f"landing/{name}", content).error is None
        query = Query(sql=f"SELECT {', '.join(load['columns'])} FROM raw.t ORDER BY n")
        assert [tuple(row.values()) for row in site.services.warehouse.rows(query)] == rows
        site.query("DROP TABLE raw.t")

    loads_back()


NEARLY = st.one_of(
    st.from_regex(r"[-+]?[0-9]{0,20}([.,][0-9]{0,11})?(e-?[0-9])?", fullmatch=True),
    st.from_regex(
        r"[0129][09][0-9]{2}-[01][0-9]-[0-3][0-9]"
        r"([T ][0-2][0-9]:[0-6][0-9](:[0-6][0-9](\.[0-9]{1,8})?)?(Z|[+-][0-2][0-9](:?[0-6]0)?)?)?",
        fullmatch=True,
    ),
    st.from_regex(r"[0-2][0-9]:[0-6][0-9]:[0-6][0-9](\.[0-9]{1,8})?", fullmatch=True),
    st.from_regex(
        r"[0-3][0-9]/[01][0-9]/20[0-9]{2}( [0-2][0-9]:[0-6][0-9](:[0-6][0-9])?)?", fullmatch=True
    ),
    st.floats().map(repr),
    st.from_regex(r"\$?-?[0-9]{1,3}([,. ][0-9]{3}){0,2}([.,][0-9]{1,4})?( \$)?", fullmatch=True),
    st.from_regex(
        r"[01]?[0-9]/[0-3]?[0-9]/20[0-9]{2}( [01]?[0-9]:[0-6][0-9](:[0-6][0-9])? [AP]M)?",
        fullmatch=True,
    ),
)
KNOWN = [Known(None, False), Known(None, True), Known(0, False), Known(1, False), Known(1, True)]
VARIANTS = [
    ValueFormat(),
    ValueFormat(decimal=","),
    ValueFormat(comma=Comma.USUAL),
    ValueFormat(comma=Comma.USUAL, thousands=" "),
    ValueFormat(decimal=",", thousands="."),
    ValueFormat(unit="$"),
    ValueFormat(keeps_zeros=True),
    ValueFormat(timezone="America/Sao_Paulo"),
    ValueFormat(formats=("%Y-%d-%m",)),
    ValueFormat(formats=("%d/%m/%Y",)),
]


@settings(max_examples=12)
@given(st.lists(NEARLY, min_size=20, max_size=20), st.sampled_from(VARIANTS), st.booleans())
def test_the_fast_path_never_accepts_or_changes_what_the_parser_would_not(
    texts, value_format, strict
):
    for kind in INFERRED:
        parser, column = Parser(kind, value_format, Cell.TEXT, strict), pl.Series("v", texts)
        for known in KNOWN:
            for layout in {bulk.likely_layout([text], column, parser, known) for text in texts}:
                quick = column.to_frame().select(bulk.expression("v", parser, known, layout))
                for written, value in zip(texts, quick.to_series(), strict=True):
                    if value is not None:
                        readings = parser.readings(written)
                        assert value == parser.value(written, readings[known.choice or 0]), written
                        # What would be news to the convention is left to the parser.
                        convention = Convention(known.choice)
                        convention.weigh([readings])
                        assert (convention.choice, convention.is_contradicted) == (
                            known.choice,
                            False,
                        )
                        assert known.has_doubt or None in readings or readings[0] == readings[1]
