"""How a sample is read, with just the settings that its pipeline will have."""

import functools
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from werkzeug.datastructures import FileStorage

from headrace.console.builder.drafts import FormValues, Mistaken, reading
from headrace.console.home import Home, KeptFile
from headrace.core.errors import BadInput, UsageError
from headrace.files.input_file import InputFile
from headrace.files.reports.values import plain
from headrace.files.settings import FileSettings
from headrace.ports.objects import ObjectInfo
from headrace.spec.document import Document

if TYPE_CHECKING:
    from headrace.files.preview import Preview

_MAX_SAMPLE_BYTES = 20_000_000
_DATE_ORDERS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y")


@dataclass(frozen=True)
class Reading:
    form: str
    # Each column's type as it was inferred, and as it will be loaded.
    inferred: dict[str, str]
    types: dict[str, str]
    # `read` and `columns`, with the conventions that the sample showed.
    settings: dict[str, Any]
    preview: "Preview"
    rows: list[dict[str, Any]]


def keep(home: Home, file: FileStorage) -> KeptFile:
    if len(data := file.read(_MAX_SAMPLE_BYTES + 1)) > _MAX_SAMPLE_BYTES:
        raise UsageError(
            f"A sample has up to {_MAX_SAMPLE_BYTES // 10**6} MB. Save its first rows as a "
            "file of their own. The pipeline will load files of any size."
        )
    return home.keep(file.filename or "sample", io.BytesIO(data))


@functools.lru_cache(maxsize=4)
def sheets(sample: KeptFile) -> list[str]:
    """Empty unless it is a workbook."""
    from headrace.files.readers.excel import sheet_names  # slow to import

    data = sample.path.read_bytes()
    try:
        return sheet_names(data, sample.name) if data.startswith((b"PK", b"\xd0\xcf")) else []
    except BadInput:
        return []


def read(sample: KeptFile, values: FormValues) -> Reading:
    from headrace.files.preview import describe  # Polars is slow to import

    guessed = _preview(sample, json.dumps({"read": reading(values)}))
    inferred = {field.name: field.type for field in guessed.fields}
    if not inferred:
        cause = f"In {guessed.faults[0]}" if guessed.faults else "Choose a sample that has some."
        raise UsageError(f"{sample.name} has no good rows, so its columns are not known. {cause}")
    types = {name: values[f"type:{name}"] or kind for name, kind in inferred.items()}
    settings = _with_conventions(sample, {"read": reading(values), "columns": types})
    keys = tuple(key for key in values.keys_of_rows() if key in types)
    preview = _preview(sample, json.dumps(settings), keys)
    return Reading(describe(preview.form), inferred, types, settings, preview, plain(preview.rows))


def objections(sample: KeptFile, found: Reading, values: FormValues) -> Iterator[tuple[str, str]]:
    """Why a pipeline that is valid would still not load the sample, each with its field."""
    import polars as pl

    preview = found.preview
    rejected, rows = preview.rows_rejected, preview.rows_good + preview.rows_rejected
    tolerance = FileSettings.model_validate({"max_rejected": values.count("max_rejected") or 0})
    if not tolerance.tolerates(rejected, rows):
        mend = "Correct the types or the way it is read, or tolerate bad rows."
        yield (
            "max_rejected",
            f"The sample would not load: {rejected:,} of {rows:,} rows are bad. {mend}",
        )
    # A merge keeps one row of each key, so only the load itself can tell.
    unique, not_null = (
        [] if values.keys_of_rows() else values.several(f) for f in ("unique", "not_null")
    )
    if not (names := sorted({*unique, *not_null} & found.types.keys())) or not preview.rows_good:
        return
    parts: list[pl.DataFrame] = []
    _read(
        sample,
        json.dumps(found.settings),
        on_part=lambda p: parts.append(pl.read_parquet(p, columns=names)),
    )
    staged = pl.concat(parts)
    for name in (name for name in not_null if name in names and staged[name].null_count()):
        yield "not_null", f"The sample would not load: {name} is empty in some of its rows."
    if (
        unique
        and {*unique} <= {*names}
        and staged.select(unique).drop_nulls().is_duplicated().any()
    ):
        yield "unique", f"The sample would not load: its rows repeat {', '.join(unique)}."


def _with_conventions(sample: KeptFile, settings: dict[str, Any]) -> dict[str, Any]:
    """A later file may have no value that tells day from month, or a decimal comma from another."""
    found = _preview(sample, json.dumps(settings))

    def reads_alike(other: dict[str, Any]) -> bool:
        try:
            again = _preview(sample, json.dumps(other))
        except UsageError:
            return False
        return (again.rows, again.rows_good) == (found.rows, found.rows_good)

    marks = {each["number"] for each in found.choices.values() if "number" in each}
    if len(marks) == 1 and "decimal" not in settings["read"]:
        other = settings | {"read": settings["read"] | {"decimal": ".,"[marks.pop()]}}
        settings = other if reads_alike(other) else settings
    columns = settings["columns"]
    orders = {
        n: each["date"] for n, each in found.choices.items() if "date" in each and n in columns
    }
    for separators in ("/", ".", "-", "/.-") if orders else ():
        dated = {
            name: {"type": columns[name], "formats": [*map(_DATE_ORDERS[order].format, separators)]}
            for name, order in orders.items()
        }
        if reads_alike(other := settings | {"columns": columns | dated}):
            return other
    return settings


@functools.lru_cache(maxsize=16)
def _preview(sample: KeptFile, written: str, keys: tuple[str, ...] = ()) -> "Preview":
    return _read(sample, written, keys=keys)


def _read(sample: KeptFile, written: str, **options: Any) -> "Preview":
    from headrace.files.preview import preview

    document = Document(Path(), "", written)
    if (settings := document.validate(FileSettings, json.loads(written))) is None:
        raise Mistaken(document.problems[0].message, document.problems[0].location)
    size, now = sample.path.stat().st_size, datetime.now(UTC)
    version = ObjectInfo(bucket="", name=sample.name, generation="0", size=size, created=now)
    try:
        source = InputFile(version, lambda: sample.path.open("rb"))
        return preview(source, settings, limit=8, **options)
    except BadInput as error:
        raise UsageError(str(error).removesuffix("\nNothing was loaded.")) from None
