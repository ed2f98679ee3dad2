"""Laying out all that a function is given, where its process can read it and nothing else."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext, file_names
from headrace.files.names import EVENT_FIELDS, FIX_LINEAGE, PROVENANCE, SOURCE_MEMBER, SOURCE_SHEET
from headrace.ports.programs import exchange_prefix
from headrace.ports.warehouse import Field, Query
from headrace.runner.folder import ORDER
from headrace.state.archive import for_all, wherever
from headrace.steps.python.settings import FROM_THE_SCOPE, Input, PythonSettings
from headrace.steps.queries import split_functions
from headrace.steps.sql import check_names
from headrace.tables.jobs import has_succeeded, submit
from headrace.tables.modes.partial_rows import COLUMN_SOURCES
from headrace.tables.statements import filtered, quoted

# They say how an input's row reached its own table, which is not true of the result's.
_LEFT_OUT = [
    f.name
    for f in (*PROVENANCE, *EVENT_FIELDS, *FIX_LINEAGE, SOURCE_MEMBER, SOURCE_SHEET, COLUMN_SOURCES)
]
# BigQuery writes none of these to Parquet as text, and some not at all.
_AS_TEXT = {
    "JSON": "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
    "GEOGRAPHY": "ST_ASTEXT({0})",
    "INTERVAL": "CAST({0} AS STRING)",
    "RANGE": "CAST({0} AS STRING)",
}


def columns_of(context: StepContext, name: str, source: Input) -> tuple[Field, ...]:
    fields = context.services.warehouse.describe(_selecting(context, source))
    if fields is None:
        raise BadInput(f"The input {name} must be a table, or a single SELECT.")
    check_names(fields)
    return fields


def export_ids(context: StepContext, settings: PythonSettings) -> list[str]:
    return [context.job_id(f"input_{name}") for name in settings.inputs]


def place_order(
    context: StepContext, settings: PythonSettings, columns: Mapping[str, Sequence[Field]]
) -> bool:
    """False while BigQuery is writing the inputs."""
    jobs = [
        submit(context, job_id, partial(_exporting, context, name, source, columns[name]))
        for job_id, (name, source) in zip(
            export_ids(context, settings), settings.inputs.items(), strict=True
        )
    ]
    if not all(has_succeeded(context, job) for job in jobs):
        return False
    order = {
        "call": settings.call,
        "inputs": {
            name: {"folder": _folder(name), "fields": columns[name], "stream": source.stream}
            for name, source in settings.inputs.items()
        },
        "args": context.evaluate(settings.args),
        "offered": {name: context.scope.get(name) for name in FROM_THE_SCOPE},
        "secrets": {name: secret.variable for name, secret in settings.secrets.items()},
        "files": _copy_files(context) if settings.may_ask_for("files", context.step.files) else [],
        "left_out": _LEFT_OUT if settings.table else None,
    }
    data = json.dumps(msgspec.to_builtins(order, enc_hook=dict)).encode()
    bucket, prefix = context.services.deployment.job_bucket, exchange_prefix(context.attempt_id)
    context.services.objects.create(bucket, prefix + ORDER, data)
    return True


def _folder(name: str) -> str:
    return f"inputs/tables/{name}/"


def _selecting(context: StepContext, source: Input) -> Query:
    query = source.selecting(context)
    if source.table and not source.steps_read(context.step.files):
        existing = context.services.warehouse.table(context.table(source.table))
        return replace(query, sql=f"{query.sql} WHERE {filtered(existing) or 'TRUE'}")
    return query


def _exporting(context: StepContext, name: str, source: Input, fields: Sequence[Field]) -> Query:
    query = _selecting(context, source)
    functions, select = split_functions(query.sql)
    if texts := [f for f in fields if f.type in _AS_TEXT and f.mode != "REPEATED"]:
        listed = (f"{_AS_TEXT[f.type].format(quoted(f.name))} AS {quoted(f.name)}" for f in texts)
        select = f"SELECT * REPLACE ({', '.join(listed)}) FROM (\n{select}\n)"
    folder = f"{context.services.deployment.job_bucket}/{exchange_prefix(context.attempt_id)}"
    options = f"uri = 'gs://{folder}{_folder(name)}*', overwrite = true, format = 'PARQUET'"
    exporting = f"EXPORT DATA OPTIONS ({options}, compression = 'SNAPPY') AS\n{select}"
    return replace(query, sql=f"{functions};\n{exporting}" if functions else exporting)


def _copy_files(context: StepContext) -> list[dict[str, Any]]:
    services, files = context.services, context.run.files

    def copied(number: int) -> dict[str, Any]:
        name = f"inputs/files/{number}"
        copy = partial(
            services.objects.copy,
            bucket=services.deployment.job_bucket,
            name=exchange_prefix(context.attempt_id) + name,
            replacing=None,
            media_type=None,
        )
        wherever(services, files[number].version, copy)
        return {**file_names(files[number])["file"], "copy": name}

    return for_all(copied, range(len(files)))
