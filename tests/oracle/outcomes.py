"""What the readers make of a generated file. As a program, it prints that for the given seeds.

It runs against earlier revisions too, so it imports only what all of them have.
"""

import hashlib
import io
import json
import sys
from datetime import UTC, datetime
from decimal import Context, Decimal
from pathlib import Path

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.input_file import InputFile
from headrace.files.names import column_name
from headrace.files.settings import FileSettings
from headrace.files.staging import to_parquet
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field
from tests.oracle.files import generated

DIGESTS = Path(__file__).with_name("digests.json")
# Wording may improve, so lines that start with this are no part of a digest.
MESSAGE = "message: "


def outcome(form, seed, rows=None):
    """Lines of text: the types, each row with its line, and each reject with its line and text."""
    name, content, settings = generated(form, seed, rows)
    table, keys = settings.pop("table", {}), settings.pop("keys")
    created = datetime(2026, 3, 1, tzinfo=UTC)
    version = ObjectInfo(bucket="b", name=name, generation="1", size=len(content), created=created)
    parts, records = [], []
    try:
        staging = to_parquet(
            [InputFile(version, lambda: io.BytesIO(content))],
            FileSettings.model_validate(settings),
            keep=lambda part: parts.append(part) or str(len(parts) - 1),
            quarantine=lambda rejects: records.append(rejects) or str(len(records) - 1),
            table_fields=[Field(name=column_name(n), type=kind) for n, kind in table.items()],
            keys=keys,
        )
    except BadInput as error:
        return ["refused", f"{MESSAGE}{error}"]
    types = {field.name: field.type for field in staging.fields if not field.name.startswith("_")}
    lines = [f"types: {types}", *(f"{MESSAGE}{note}" for note in staging.notes)]
    for part in staging.parts:
        for line, *values in pl.read_parquet(parts[int(part)])["_source_line", *types].iter_rows():
            lines.append(f"row {line}: {list(map(_shown, values, types.values()))}")
    for row in (row for n in staging.rejects for each in records[int(n)] for row in each.rows):
        lines.append(f"reject {row.line}: {[fault[:2] for fault in row.faults]} {row.original!r}")
        lines += [f"{MESSAGE}{reason}" for *_, reason in row.faults]
    return lines


def _shown(value, kind):
    if value is not None and kind in ("NUMERIC", "BIGNUMERIC"):
        return f"{Decimal(value).normalize(Context(prec=100)) or 0:f}"
    return None if value is None else str(value)


def without_messages(lines):
    return [line for line in lines if not line.startswith(MESSAGE)]


def digest(lines):
    return hashlib.sha256(json.dumps(without_messages(lines)).encode()).hexdigest()[:12]


if __name__ == "__main__":
    for case in json.loads(sys.argv[1]):
        print(json.dumps(outcome(*case)), flush=True)
