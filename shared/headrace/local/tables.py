"""Stand-ins for tables that a project reads and does not make, such as BigQuery's public ones.

This package is in no function bundle, so nothing can put these rows into a real BigQuery.
"""

import hashlib
import io
import time
from pathlib import Path

from headrace.core.errors import BadInput, UsageError
from headrace.local.workspace import Workspace
from headrace.manifest.renames import renamed_path
from headrace.ports.services import Services
from headrace.ports.warehouse import Field, TableRef
from headrace.state import layout

FOLDER = "local_tables"


def seed_tables(workspace: Workspace, services: Services) -> None:
    """Fill the table of each `local_tables/[PROJECT.]DATASET.TABLE.csv` that is new or changed."""
    datasets = workspace.project.manifest().renames.datasets
    for path in sorted((workspace.project.root / FOLDER).glob("[!.]*.[cC][sS][vV]")):
        stamp = workspace.folder / FOLDER / path.stem
        content = path.read_bytes()
        fingerprint = hashlib.sha256(content).hexdigest()
        try:
            table = TableRef.parse(renamed_path(path.stem, datasets), services.deployment.project)
            if (
                stamp.exists()
                and stamp.read_text() == fingerprint
                and services.warehouse.table(table)
            ):
                continue
            fill_table(services, table, *_as_parquet(content))
        except BadInput as error:
            raise UsageError(f"{Path(FOLDER, path.name)}: {error}") from None
        stamp.parent.mkdir(exist_ok=True)
        stamp.write_text(fingerprint)


def _as_parquet(content: bytes) -> tuple[list[Field], io.BytesIO]:
    from pyarrow import ArrowInvalid, csv, parquet

    from headrace.files.reports.parquet import ARROW_TYPES

    parsing = csv.ParseOptions(newlines_in_values=True)
    try:
        headers = csv.open_csv(io.BytesIO(content), parse_options=parsing).schema.names
        fields = list(map(_field, headers))
        if unknown := sorted({field.type for field in fields} - ARROW_TYPES.keys()):
            raise BadInput(f"{unknown[0]} is not one of {', '.join(ARROW_TYPES)}.")
        if len({field.name.lower() for field in fields}) < len(fields):
            raise BadInput("a column's name appears twice. Rename one.")
        typing = csv.ConvertOptions(
            column_types={h: ARROW_TYPES[f.type] for h, f in zip(headers, fields, strict=True)},
            null_values=[""],
            strings_can_be_null=True,
        )
        rows = csv.read_csv(io.BytesIO(content), parse_options=parsing, convert_options=typing)
    except (ArrowInvalid, UnicodeDecodeError) as error:
        raise BadInput(f"{error}. It must be UTF-8, with commas and ISO dates.") from None
    staged = io.BytesIO()
    parquet.write_table(rows.rename_columns([field.name for field in fields]), staged)
    return fields, staged


def _field(header: str) -> Field:
    name, _, kind = (part.strip() for part in header.partition(":"))
    if not name.isidentifier() or not (kind or "STRING").isalnum():
        raise BadInput(f"{header!r:.80} is no column. Write name or name:TYPE, between commas.")
    return Field(name=name, type=kind.upper() or "STRING")


def fill_table(services: Services, table: TableRef, fields: list[Field], rows: io.BytesIO) -> None:
    """Replace the table with these rows, which are Parquet, and wait for that."""
    warehouse, job_id = services.warehouse, f"headrace_fill_{services.clock.token()}"
    staged = services.objects.write(services.deployment.state_bucket, layout.SCRATCH + job_id, rows)
    warehouse.drop_table(table)
    job = warehouse.start_load(job_id, [staged.uri], table, fields, {})
    while not job.done:
        time.sleep(0.02)
        job = warehouse.job(job_id) or job
    services.objects.delete(staged.bucket, staged.name)
    if job.error:
        raise BadInput(job.error)
