"""The settings that the steps which write a table have in common."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import pydantic
from msgspec.structs import replace
from pydantic import model_validator

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.names import RUN_ID
from headrace.ports.warehouse import Field, Parameter
from headrace.spec.base import Mistake, Model, short_for
from headrace.spec.fields import TableName
from headrace.spec.kinds import Repeat, StepSettings
from headrace.steps.checking import Checks
from headrace.steps.kept_rows import kept_table
from headrace.tables.modes.history import AS_OF, VALIDITY
from headrace.tables.rows import QueryRows
from headrace.tables.schema import WriteSettings, check_named_columns
from headrace.tables.statements import column_list

_WRITTEN_BY = Field(name=RUN_ID, type="STRING", description="The run that wrote the row")


class DeleteMarker(Model):
    column: str
    values: Annotated[list[str | bool | int], pydantic.Field(min_length=1)] = [True]
    """The values of that column that mean a deletion."""


class TableWriting(WriteSettings):
    delete_marker: Annotated[DeleteMarker, short_for("column", DeleteMarker)] | None = None
    """A column that is true, or has one of some values, in rows that delete their key."""
    checks: Checks = []
    """What the table must meet after the write. If it would not, nothing is written."""

    @property
    def marker(self) -> tuple[str, Sequence[object]] | None:
        marker = self.delete_marker
        return (marker.column, marker.values) if marker else None

    def named_columns(self) -> dict[str, list[str]]:
        marker = [self.delete_marker.column] if self.delete_marker else []
        named = super().named_columns() | {"delete_marker": marker}
        # No row comes with these, and the table may well be laid out by them.
        for setting in ("partition_by", "cluster_by") if self.mode == "history" else ():
            named[setting] = [name for name in named[setting] if name not in VALIDITY]
        return named


class ResultWriting(TableWriting, StepSettings):
    """Of a step whose rows are the result of a query or of a function."""

    table: TableName | None = None

    @model_validator(mode="after")
    def _writing_needs_a_table(self) -> Self:
        given = sorted(self.model_fields_set & TableWriting.model_fields.keys())
        if given and self.table is None:
            raise Mistake("it has no effect without `table`. Add the table to write.", given[0])
        if self.delete_marker and self.mode != "history":
            raise Mistake("here it needs `mode: history`.", "delete_marker")
        if self.mode == "history" and {*self.keys} & {*self.order_by}:
            raise Mistake("a key cannot also say when a version begins. Take it out.", "keys")
        return self

    def on_repeat(self, files: Mapping[str, str]) -> Repeat:
        return Repeat.MAY_DOUBLE if self.mode == "append" else Repeat.REPLACES

    def check_result(self, fields: Sequence[Field]) -> None:
        check_named_columns(self, fields)
        taken = [field.name for field in fields if field.name.lower() in VALIDITY]
        if taken and self.mode == "history":
            raise BadInput(f"A history gives its rows {taken[0]} itself. Leave that column out.")

    def as_written(self, context: StepContext, rows: QueryRows) -> QueryRows:
        if kept := kept_table(context):
            context.services.warehouse.ensure_dataset(kept.project, kept.dataset)
        rows = dataclasses.replace(rows, kept=kept, delete_marker=self.marker)
        if self.mode != "history":
            return rows
        own = [field for field in rows.fields if field.name.lower() not in (AS_OF.name, RUN_ID)]
        stamps = {
            "_as_of": Parameter(type="TIMESTAMP", value=context.run.logical_time),
            "_run_id": Parameter(type="STRING", value=context.run.id),
        }
        listed = f"{column_list([f.name for f in own])}, @_as_of AS _as_of, @_run_id AS _run_id"
        return dataclasses.replace(
            rows,
            fields=[*own, AS_OF, _WRITTEN_BY],
            query=replace(rows.query, parameters=rows.query.parameters | stamps),
            runs_first=True,
            columns=listed,
        )
