"""Learning from the start of a file what its columns are, and how BigQuery must read it."""

import codecs
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa

from headrace.core.errors import BadInput
from headrace.files.columns import Binding, Columns
from headrace.files.input_file import InputFile
from headrace.files.readers import open_sheet
from headrace.files.readers.archives import open_archive
from headrace.files.readers.base import END_OF_FILE, Sheet
from headrace.files.readers.margins import IS_NOTICE, IS_TOTAL, REPEATED
from headrace.files.rejects import Fault, Form, shown
from headrace.files.settings import FileSettings
from headrace.files.typed import TypedFile
from headrace.files.values.formats import Comma
from headrace.ports.warehouse import Field, FileFormat
from headrace.steps.load.direct import parquet
from headrace.steps.load.direct.casts import is_portable

# Of up to 8 MB each.
_BLOCKS = 3
_TAIL_BYTES = 64_000
# BigQuery's own reading of JSON rounds numbers, so it gets each line as one CSV field.
_LINES = FileFormat(
    kind="csv", fields=(Field(name="field_0", type="STRING"),), delimiter="\x01", quote=""
)


@dataclass(frozen=True)
class Sample:
    form: Form
    format: FileFormat
    headers: Sequence[str]
    # From each column that the file fills to the place of its header.
    positions: dict[str, int]
    has_rows: bool
    notes: list[str]
    # 1.234 may be a thousand and more, but for the columns that have shown a decimal point.
    may_have_decimal_comma: bool
    point_columns: tuple[str, ...]
    # A row broke a rule that the SQL does not check, so every row is a leftover.
    is_beyond_sql: bool
    # Of Parquet: its columns, and why BigQuery cannot load them as they are.
    schema: pa.Schema | None
    obstacle: str | None


def sample(source: InputFile, columns: Columns) -> Sample:
    """`columns` learns the types. A file that is sure to fail is refused."""
    name, headers, has_rows = source.version.name, list[str](), False
    request, settings, faults = columns.request(name), columns.settings, list[Fault]()
    with source.open() as stream:
        if open_archive(stream, name):
            raise _refusal(name, "it is a zip archive")
    with open_sheet(source, request) as sheet:
        form = sheet.form
        _refuse_what_bigquery_reads_otherwise(name, sheet, settings)
        file = TypedFile(source, sheet, columns, {})
        for block in islice(sheet.blocks, _BLOCKS):
            rows, found = file.convert(block)
            faults += found
            has_rows |= not rows.is_empty()
            is_json = form.format == "json"
            headers = list(dict.fromkeys([*headers, *block.headers]) if is_json else block.headers)
        notes = file.review()
    if not file.is_misread:
        _refuse_faults(name, form, faults, settings)
    schema, obstacle = None, None
    if form.format != "parquet":
        _refuse_footer(source, form, columns)
    if form.format == "parquet":
        schema, obstacle = parquet.schema_of(source, request)
        layout = FileFormat(kind="parquet", fields=tuple(map(parquet.raw_field, schema)))
    elif form.format == "json":
        if odd := [each for each in headers if not re.fullmatch(r"[A-Za-z_]\w*", each, re.ASCII)]:
            raise _refusal(name, f"its key {odd[0]!r} has more than ASCII letters, digits and _")
        layout = _LINES
    else:
        layout = FileFormat(
            kind="csv",
            fields=tuple(Field(name=f"field_{n}", type="STRING") for n in range(len(headers) or 1)),
            delimiter=form.delimiter or ",",
            quote=settings.read.quote,
            skipped_rows=form.header_row,
        )
    positions = columns.bind(name, headers, set(), Binding())
    beyond_sql = {*source.values, *unchecked_patterns(settings)}
    return Sample(
        form=form,
        format=layout,
        headers=headers,
        positions={column: int(positions[column]) for column in file.binding.headers},
        has_rows=has_rows,
        notes=notes,
        may_have_decimal_comma=sheet.comma is not Comma.UNLIKELY and not settings.read.decimal,
        point_columns=tuple(
            column
            for column, conventions in file.conventions.items()
            if "number" in conventions and conventions["number"].choice == 0
        ),
        is_beyond_sql=any(fault.column in beyond_sql for fault in faults),
        schema=schema,
        obstacle=obstacle,
    )


def unchecked_patterns(settings: FileSettings) -> list[str]:
    """The columns whose `pattern` BigQuery would read otherwise than Python."""
    return [n for n, c in settings.columns.items() if c.pattern and not is_portable(c.pattern)]


def _refuse_faults(name: str, form: Form, faults: list[Fault], settings: FileSettings) -> None:
    for fault in faults if form.format == "csv" else ():
        if fault.column is None and fault.reason != REPEATED:
            raise BadInput(
                f"{name} {fault}\nBigQuery cannot set such a row aside in a file over "
                "direct_above. Fix the file, or split it."
            )
    limit = settings.max_rejected
    if isinstance(limit, int) and len({fault.line for fault in faults}) > limit:
        raise BadInput(
            f"{name} {faults[0]}\nIts start has more bad rows than max_rejected, which is {limit}. "
            "Fix the file and upload it again."
        )


def _refuse_footer(source: InputFile, form: Form, columns: Columns) -> None:
    """BigQuery's rows have no order, so only the file shows what stands at its end."""
    name, is_cut = source.version.name, source.version.size > _TAIL_BYTES + len(form.heading)
    with source.open() as stream:
        stream.seek(source.version.size - _TAIL_BYTES if is_cut else 0)
        ending = stream.read()
    if ending.rstrip().endswith(END_OF_FILE):
        raise _refusal(name, "it ends with the end-of-file mark 0x1A")
    if form.format != "csv":
        return
    ending = form.heading.encode() + ending.partition(b"\n")[2] if is_cut else ending
    tail, found = replace(source, open=partial(io.BytesIO, ending)), []
    # The cut may have fallen inside quotes.
    with suppress(BadInput), open_sheet(tail, columns.request(name)) as sheet:
        faults = [fault for block in sheet.blocks for fault in block.faults]
        found = [(row.text, IS_NOTICE) for row in sheet.footer]
        for reason in (IS_TOTAL, IS_NOTICE):
            found += [(f.value or "", reason) for f in faults if f.reason.startswith(reason)]
    if found:
        raise BadInput(
            f"{name} ends with {shown(found[0][0])}: {found[0][1]} A file over direct_above can "
            "have no footer. Remove it, or set read.footer_rows: 0 to load it."
        )


def _refuse_what_bigquery_reads_otherwise(name: str, sheet: Sheet, settings: FileSettings) -> None:
    form, read, lines = sheet.form, settings.read, sheet.form.heading.splitlines()
    obstacles = {
        "it is a workbook": form.format == "excel",
        "it is Avro, XML or fixed-width text": form.format in ("avro", "xml", "fixed"),
        "it is compressed": form.is_packed,
        "it is a JSON array or spread over lines, and not JSON Lines": sheet.is_document,
        "it has a space after every delimiter": sheet.is_padded,
        "it is not UTF-8": not codecs.lookup(read.encoding).name.startswith(("utf-8", "ascii")),
        "read.escape or read.footer_rows is set": read.escape or read.footer_rows,
        "read.trailer is set": read.trailer,
        "its delimiter is not one ASCII character": len((form.delimiter or "").encode()) > 1,
        "a column's `unit` or `excess_digits` is set": any(
            (column.unit or column.excess_digits != "refuse") and column.value is None
            for column in settings.columns.values()
        ),
        "read.decimal or read.thousands is set": read.decimal == "," or read.thousands,
        "read.date_format or a column's `formats` is set": read.date_format
        or any(column.formats and column.value is None for column in settings.columns.values()),
        "it has an empty line or a quoted line break above its rows": form.format == "csv"
        and (len(lines) != form.header_row or not all(map(str.strip, lines))),
    }
    if found := [obstacle for obstacle, applies in obstacles.items() if applies]:
        raise _refusal(name, found[0])


def _refusal(name: str, obstacle: str) -> BadInput:
    return BadInput(
        f"{name} is in a load with a file over direct_above, so BigQuery would have to read it, "
        f"but {obstacle}. Split the large file, or raise direct_above."
    )
