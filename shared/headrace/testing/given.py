"""Making a test's `given.tables`."""

import io

from headrace.core.errors import BadInput, PermanentError
from headrace.files.reports.parquet import ARROW_TYPES, write_parquet
from headrace.local.tables import fill_table
from headrace.ports.warehouse import Field, Query, Result, TableRef
from headrace.project.pipeline_tests import GivenRows
from headrace.testing.rows import inferred_type, read_file, typed_row
from headrace.testing.sandbox import Sandbox


def make_table(sandbox: Sandbox, name: str, given: GivenRows) -> None:
    """A column's type is the first of: its own in the test, the project's, and its values'."""
    table = sandbox.table(name)
    known = [*_known_fields(sandbox, table), *_written_fields(sandbox, given.columns)]
    fields = {field.name.lower(): field for field in known}
    rows = given.rows or []
    if given.file:
        read = read_file(given.file, (sandbox.case.root / given.file).read_bytes(), fields.values())
        rows = list(read.rows)
        fields |= {f.name.lower(): f for f in read.fields if f.name.lower() not in fields}
    for column in dict.fromkeys(column for row in rows for column in row):
        if column.lower() not in fields:
            kind = inferred_type(column, (row.get(column) for row in rows))
            fields[column.lower()] = Field(name=column, type=kind)
    if not fields:
        raise BadInput("it has no columns. Write {columns: {NAME: TYPE}, rows: []}.")
    schema, content = tuple(fields.values()), io.BytesIO()
    write_parquet(content, Result(schema, len(rows), (typed_row(row, schema) for row in rows)))
    fill_table(sandbox.services, table, list(schema), content)


def _known_fields(sandbox: Sandbox, table: TableRef) -> list[Field]:
    """From `local_tables`, or from the `columns` of a step that loads the table."""
    if existing := sandbox.services.warehouse.table(table):
        return list(existing.fields)
    return [
        Field(name=name, type=column.get("type", "STRING"))
        for pipeline in sandbox.manifest.pipelines.values()
        for step in pipeline.plan.steps
        if step.kind == "load" and step.settings["table"] in (str(table), table.id)
        for name, column in step.settings.get("columns", {}).items()
        if not column.get("drop")
    ]


def _written_fields(sandbox: Sandbox, columns: dict[str, str]) -> list[Field]:
    if all(kind in ARROW_TYPES or kind == "JSON" for kind in columns.values()):
        return [Field(name=name, type=kind) for name, kind in columns.items()]
    # BigQuery knows best what ARRAY<STRUCT<...>> or INTEGER means.
    listed = ", ".join(f"CAST(NULL AS {kind}) AS `{name}`" for name, kind in columns.items())
    try:
        return list(sandbox.services.warehouse.describe(Query(sql=f"SELECT {listed}")) or ())
    except PermanentError as error:
        raise BadInput(f"`columns` has a type that BigQuery does not know. {error}") from None
