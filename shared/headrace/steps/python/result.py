"""From the Parquet that a function has left to rows for the table writer.

It is typed and checked as a file is, so no value changes on its way into a table's column.
"""

import io
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.input_file import InputFile
from headrace.files.names import PROVENANCE
from headrace.files.settings import FileSettings
from headrace.manifest.plan import Record
from headrace.ports.programs import exchange_prefix
from headrace.ports.warehouse import Field, Query, TableRef
from headrace.runner.folder import ROWS
from headrace.tables.casts import from_staging
from headrace.tables.jobs import has_succeeded, staging_table, submit_load
from headrace.tables.rows import QueryRows
from headrace.tables.schema import sql_type
from headrace.tables.statements import column_list, quoted

_NUMBERS = ("INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64")


class StagedResult(Record, frozen=True, kw_only=True):
    parts: tuple[str, ...]
    # With those of provenance, which the table does not get.
    fields: tuple[Field, ...]
    rows: int


def stage(context: StepContext, table: TableRef) -> StagedResult:
    from headrace.files.staging import Refused, to_parquet  # imports Polars

    services, folder, numbers = context.services, context.scratch_name(), itertools.count()
    prefix, existing = exchange_prefix(context.attempt_id) + ROWS, services.warehouse.table(table)
    held = [field for field in existing.fields if field.name[0] != "_"] if existing else []
    sources = [
        InputFile(
            replace(part, name=f"part {n} of the result"), partial(services.objects.open, part)
        )
        for n, part in enumerate(services.objects.list(services.deployment.job_bucket, prefix), 1)
    ]
    if not sources:
        return StagedResult(parts=(), fields=tuple(held), rows=0)

    held += _widest_numbers(sources, {field.name for field in held})

    def keep(part: io.BytesIO) -> str:
        return context.write_scratch(part, f"{folder}/{next(numbers):05d}.parquet").name

    try:
        staging = to_parquet(
            sources,
            FileSettings(),
            keep=keep,
            table_fields=held,
            is_embedded=services.deployment.has_embedded_bigquery,
        )
    except Refused as refusal:
        raise BadInput(f"The function's rows do not fit {table}. {refusal}") from None
    for note in staging.notes[:20]:
        context.note(note)
    return StagedResult(parts=staging.parts, fields=staging.fields, rows=staging.rows)


def _widest_numbers(sources: Sequence[InputFile], settled: Collection[str]) -> list[Field]:
    """For new columns that begin with whole numbers and go on with others, in a later part."""
    import pyarrow.parquet as pq

    from headrace.files.readers.parquet import column_type

    types = defaultdict(set)
    for source in sources:
        with source.open() as stream:
            for column in pq.read_schema(stream):
                types[column.name].add(column_type(column.type))
    return [
        Field(name=name, type=max(found, key=_NUMBERS.index))
        for name, kinds in types.items()
        if name not in settled
        and len(found := {kind for kind in kinds if kind}) > 1
        and (found <= set(_NUMBERS[:-1]) or found == {"INT64", "FLOAT64"})
    ]


def own_fields(staged: StagedResult) -> Sequence[Field]:
    return [field for field in staged.fields if field not in PROVENANCE]


def rows_of(context: StepContext, staged: StagedResult) -> QueryRows | None:
    """None while the staging table is being filled."""
    fields, staging = own_fields(staged), staging_table(context, "python")
    if staged.parts:
        job = submit_load(context, context.job_id("stage"), staged.parts, staging, staged.fields)
        if not has_succeeded(context, job):
            return None
        typed = from_staging(staging, staged.fields, has_checked_json=True)
        sql = f"SELECT {column_list([field.name for field in fields])} FROM ({typed})"
    else:
        nulls = (f"CAST(NULL AS {sql_type(field)}) AS {quoted(field.name)}" for field in fields)
        sql = f"SELECT {', '.join(nulls)} FROM (SELECT 1) WHERE FALSE"
    return QueryRows(fields=fields, query=Query(sql=sql, labels=context.labels))
