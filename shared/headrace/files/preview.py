"""How a file would be read, without loading it."""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import time
from decimal import Decimal
from typing import Any

import polars as pl

from headrace.files.input_file import InputFile
from headrace.files.names import PROVENANCE, SOURCE_MEMBER
from headrace.files.rejects import Fault, Form, Rejects, faults_of
from headrace.files.settings import FileSettings
from headrace.files.staging import to_parquet
from headrace.files.values.numbers import DIGITS, shortest
from headrace.ports.warehouse import Field

_FORMATS = {
    "csv": "CSV",
    "json": "JSON",
    "excel": "Excel",
    "parquet": "Parquet",
    "avro": "Avro",
    "xml": "XML",
    "fixed": "fixed width",
}
# A preview needs no secret, so it has no hash to show.
HASHED = "(hashed)"
_YAML_WORDS = ("true", "false", "null", "yes", "no", "on", "off", "y", "n")


@dataclass(frozen=True)
class Preview:
    form: Form
    # Without Headrace's own.
    fields: Sequence[Field]
    rows: list[dict[str, Any]]
    rows_good: int
    rows_rejected: int
    faults: list[Fault]
    notes: list[str]
    # How each column turned out to write its dates and numbers.
    choices: dict[str, dict[str, Any]]

    def columns_block(self) -> str:
        """YAML to paste into a load step."""
        lines = [f"  {_key(field.name)}: {field.type}" for field in self.fields]
        return "\n".join(["columns:", *lines]) if lines else "columns: {}"


def preview(
    source: InputFile,
    settings: FileSettings,
    *,
    keys: Sequence[str] = (),
    limit: int = 10,
    on_part: Callable[[bytes], object] = lambda _: None,
) -> Preview:
    """Read the whole file as a first load would, and keep the first rows and faults.

    Bad rows are reported whatever `max_rejected` says. A file that cannot be read raises BadInput.
    """
    heads: list[pl.DataFrame] = []
    faults: list[list[Fault]] = []

    def keep(part: io.BytesIO) -> str:
        on_part(part.getvalue())
        heads.append(pl.read_parquet(part, n_rows=limit).drop(own.name for own in PROVENANCE))
        return str(len(heads) - 1)

    def quarantine(rejects: list[Rejects]) -> str:
        rows = [row for each in rejects for row in each.rows[:limit]]
        faults.append(list(faults_of(rows)))
        return str(len(faults) - 1)

    # A file that has not been uploaded has nothing from which to fill in a template.
    unfilled = {n for n, c in settings.columns.items() if c.value is not None} - {*source.values}
    columns = {name: column for name, column in settings.columns.items() if name not in unfilled}
    keys = [key for key in keys if key.lower() not in unfilled]
    tolerant = settings.model_copy(update={"max_rejected": "100%", "columns": columns})
    staging = to_parquet(
        [source], tolerant, keep=keep, quarantine=quarantine, keys=keys, is_embedded=True
    )
    fields = [field for field in staging.fields if field not in (*PROVENANCE, SOURCE_MEMBER)]
    parts = (rows_as_queried(heads[int(name)], fields, settings) for name in staging.parts)
    rows = [row for part in parts for row in part][:limit]
    return Preview(
        form=staging.forms[source.version],
        fields=fields,
        rows=rows,
        rows_good=staging.rows,
        rows_rejected=staging.rejected,
        faults=[fault for name in staging.rejects for fault in faults[int(name)]][:limit],
        notes=staging.notes,
        choices=next(iter(staging.choices.values()), {}),
    )


def rows_as_queried(
    staged: pl.DataFrame, fields: Sequence[Field], settings: FileSettings
) -> list[dict[str, Any]]:
    own = [field for field in fields if field not in (*PROVENANCE, SOURCE_MEMBER)]
    rows = [{f.name: _as_queried(row[f.name], f) for f in own} for row in staged.to_dicts()]
    hashed = {name: HASHED for name, column in settings.columns.items() if column.hash}
    return [row | {name: text for name, text in hashed.items() if row.get(name)} for row in rows]


def _as_queried(value: Any, field: Field) -> Any:
    if value is None or field.type not in ("JSON", "TIME", *DIGITS):
        return value
    if field.type == "TIME":
        return time.fromisoformat(value)
    if field.type == "JSON":
        return json.loads(value)
    return Decimal(shortest(Decimal(value)))


def describe(form: Form) -> str:
    facts = [_FORMATS[form.format]]
    facts += [form.packing] if form.is_packed else []
    facts += [f'member "{form.member}"'] if form.member else []
    facts += [form.encoding] if form.format in ("csv", "json", "fixed") else []
    facts += [f"delimiter {json.dumps(form.delimiter)}"] if form.delimiter else []
    facts += [f'sheet "{form.sheet}"'] if form.sheet else []
    facts += [f"header in row {form.header_row}"] if form.header_row else []
    return ", ".join(facts)


def _key(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) and name not in _YAML_WORDS else f'"{name}"'
