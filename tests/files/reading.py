"""Files through `to_parquet`, and workbooks to feed it."""

import io
import json
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from headrace.core.errors import BadInput
from headrace.files.input_file import InputFile
from headrace.files.progress import Staging
from headrace.files.reports.values import plain
from headrace.files.settings import FileSettings
from headrace.files.staging import to_parquet
from headrace.ports.objects import ObjectInfo


@dataclass
class Read:
    staging: Staging
    frame: pl.DataFrame
    rejects: list
    # How often a file was opened.
    opened: int

    @property
    def types(self):
        return {f.name: f.type for f in self.staging.fields if not f.name.startswith("_")}

    @property
    def rows(self):
        return self.frame.select(list(self.types)).rows() if self.frame.height else []

    @property
    def lines(self):
        return self.frame["_source_line"].to_list()

    @property
    def faults(self):
        return [(r.line, *fault) for each in self.rejects for r in each.rows for fault in r.faults]

    def column(self, name):
        """As text, the way a query shows it."""
        values = self.frame[name].to_list() if self.frame.height else []
        is_decimal = self.types[name] == "NUMERIC"
        return [plain(v.normalize() if is_decimal and v is not None else v) for v in values]


def source(name, data, on_open=lambda name: None):
    data = data.encode() if isinstance(data, str) else data
    created = datetime(2026, 3, 1, tzinfo=UTC)
    version = ObjectInfo(bucket="b", name=name, generation="1", size=len(data), created=created)
    return InputFile(version, lambda: on_open(name) or io.BytesIO(data))


def read(content, name="in.csv", *, table=(), keys=(), **settings):
    """`content` is one file's, or a mapping from name to content for a batch."""
    files = content if isinstance(content, dict) else {name: content}
    parts, records, opened = [], [], []

    staging = to_parquet(
        [source(*file, opened.append) for file in files.items()],
        FileSettings.model_validate(settings),
        keep=lambda part: parts.append(part) or str(len(parts) - 1),
        quarantine=lambda rejects: records.append(rejects) or str(len(records) - 1),
        table_fields=table,
        keys=keys,
        run_id="run",
        sets_aside=len(files) > 1,
    )
    frames = [pl.read_parquet(parts[int(name)], use_pyarrow=False) for name in staging.parts]
    frames = [frame.cast({"_source_uri": pl.String}) for frame in frames]
    frame = pl.concat(frames) if frames else pl.DataFrame()
    assert frame.height == staging.rows
    times = [field.name for field in staging.fields if field.type == "TIME" and frames]
    frame = frame.with_columns(pl.col(name).str.to_time("%H:%M:%S%.f") for name in times)
    rejects = [each for name in staging.rejects for each in records[int(name)]]
    return Read(staging, frame, rejects, len(opened))


def refusal(content, name="in.csv", **settings):
    with pytest.raises(BadInput) as raised:
        read(content, name, **settings)
    return str(raised.value)


def column_of(values, kind=None, delimiter=",", **settings):
    """A file whose column v holds these texts."""
    rows = "".join(f'{n}{delimiter}"{value}"\n' for n, value in enumerate(values))
    columns = {"columns": {"n": "INT64", "v": kind}} if kind else {}
    return read(f"n{delimiter}v\n{rows}", **columns, **settings)


def workbook(*sheets, **options):
    """Each sheet is its name and rows. A callable cell writes itself."""
    data = io.BytesIO()
    options |= {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    options |= dict.fromkeys(["strings_to_formulas", "strings_to_urls"], False)
    with xlsxwriter.Workbook(data, options) as book:
        for name, rows in sheets:
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    cell(sheet, r, c) if callable(cell) else sheet.write(r, c, cell)
    return data.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), content, method)
    return data.getvalue()


def as_parquet(columns, **options):
    data = io.BytesIO()
    parquet.write_table(pa.table(columns), data, **options)
    return data.getvalue()


def formula(*saved):
    return lambda sheet, row, column: sheet.write_formula(row, column, "=A1", None, *saved)


def loading(site, settings, match="**"):
    step = {"load": {"table": "raw.t", **settings}}
    trigger = {"upload": {"bucket": "landing", "match": match}}
    site.pipeline("p", json.dumps({"trigger": trigger, "steps": {"s": step}}))


def table_rows(site):
    rows = site.query("SELECT * FROM raw.t ORDER BY _source_uri, _source_line")
    return [{k: v for k, v in row.items() if not k.startswith("_")} for row in rows]
