"""The table that a step declares, and making the real one ready for the columns it writes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal, Self

import pydantic
from msgspec.structs import replace
from pydantic import model_validator

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import StepContext
from headrace.ports.warehouse import Field, Layout, Table, TableRef
from headrace.spec.base import Mistake, Model, Names, short_for
from headrace.tables.statements import quoted

# From a written type to the column types that hold all its values unchanged.
_WIDER = {"INT64": ("NUMERIC", "BIGNUMERIC"), "NUMERIC": ("BIGNUMERIC",)}
_UNORDERED = ("ARRAY", "STRUCT", "JSON", "GEOGRAPHY")
# The types that BigQuery refuses for each use. A key partitions a window, as FLOAT64 cannot.
_UNFIT = {
    "keys": (*_UNORDERED, "FLOAT64"),
    "order_by": _UNORDERED,
    "cluster_by": ("ARRAY", "STRUCT", "JSON", "FLOAT64", "TIME", "BYTES", "INTERVAL"),
}


class Partitioning(Model):
    column: str
    granularity: Literal["hour", "day", "month", "year"] = "day"


PartitionBy = Annotated[Partitioning, short_for("column", Partitioning)]


class WriteSettings(Model):
    mode: Literal["append", "replace", "replace_partitions", "merge", "history"] = "append"
    keys: Names = []
    """The columns that identify a row, in the modes merge and history."""
    order_by: Names = []
    """Of rows with the same keys, the one that is highest in these columns wins."""
    partition_by: PartitionBy | None = None
    """A DATE, DATETIME or TIMESTAMP column. Takes effect when the table is created."""
    cluster_by: Annotated[Names, pydantic.Field(max_length=4)] = []
    """Takes effect when the table is created."""

    @model_validator(mode="after")
    def _keys_fit_the_mode(self) -> Self:
        if self.is_keyed and not self.keys:
            raise Mistake(f"a {self.mode} needs `keys`: the columns that identify a row.", "mode")
        if self.mode == "replace_partitions" and not self.partition_by:
            raise Mistake("it needs `partition_by`: the column that says what to replace.", "mode")
        for setting in ("keys", "order_by"):
            if getattr(self, setting) and not self.is_keyed:
                raise Mistake(f"it has no effect in mode {self.mode}. Set `mode: merge`.", setting)
        return self

    @property
    def is_keyed(self) -> bool:
        return self.mode in ("merge", "history")

    @property
    def replaces(self) -> bool:
        return self.mode in ("replace", "replace_partitions")

    @property
    def layout(self) -> Layout:
        partitioning = self.partition_by
        return Layout(
            partition_by=partitioning.column if partitioning else None,
            granularity=partitioning.granularity if partitioning else "day",
            cluster_by=tuple(self.cluster_by),
        )

    def named_columns(self) -> dict[str, list[str]]:
        """The columns that each setting names."""
        return {
            "keys": self.keys,
            "order_by": self.order_by,
            "partition_by": [self.partition_by.column] if self.partition_by else [],
            "cluster_by": self.cluster_by,
        }


class TypeMismatch(PermanentError):
    """A column of the table has another type than what is to be written to it."""


def check_named_columns(settings: WriteSettings, fields: Sequence[Field]) -> None:
    for _, problem in (*missing_columns(settings, fields), *unfit_columns(settings, fields)):
        raise BadInput(problem)


def missing_columns(settings: WriteSettings, fields: Sequence[Field]) -> Iterator[tuple[str, str]]:
    known = {field.name.lower() for field in fields}
    for setting, names in settings.named_columns().items():
        for name in names:
            if name.lower() not in known:
                listed = ", ".join(f.name for f in fields if not f.name.startswith("_"))
                yield setting, f'{setting} names "{name}", and the columns are: {listed}.'


def unfit_columns(settings: WriteSettings, fields: Sequence[Field]) -> Iterator[tuple[str, str]]:
    """Each setting that names one of these columns for a use that BigQuery refuses, and why."""
    kinds = {field.name.lower(): _kind(field) for field in fields}
    for setting, names in settings.named_columns().items():
        for position, name in enumerate(names):
            kind = kinds.get(name.lower())
            # The time of a history's row is one of the keys of its log.
            is_key = (settings.mode, setting, position) == ("history", "order_by", 0)
            if kind in _UNFIT.get("keys" if is_key else setting, ()):
                use = "the order_by of a history" if is_key else setting
                yield (
                    setting,
                    f"{name} is {kind}, which BigQuery cannot use for {use}. "
                    "Give it a type such as STRING, INT64 or NUMERIC.",
                )
            elif setting == "partition_by" and kind not in (None, "DATE", "DATETIME", "TIMESTAMP"):
                yield (
                    setting,
                    f"partition_by needs a DATE, DATETIME or TIMESTAMP, and {name} is {kind}. "
                    "Give it such a type, or use cluster_by.",
                )
            elif (setting, kind, settings.layout.granularity) == ("partition_by", "DATE", "hour"):
                yield setting, f"{name} is a DATE, which has no hours. Partition it by day."


def can_cluster(field: Field) -> bool:
    return _kind(field) not in _UNFIT["cluster_by"]


def field_named(name: str, fields: Sequence[Field]) -> Field:
    return next(field for field in fields if field.name.lower() == name.lower())


def fit_table(
    context: StepContext,
    table: TableRef,
    existing: Table | None,
    fields: Sequence[Field],
    layout: Layout,
) -> None:
    """Create the table or add the columns that it lacks. No column ever changes its type."""
    warehouse = context.services.warehouse
    # Rows from before a column was added hold NULL in it, so none is REQUIRED.
    fields = [replace(f, mode="NULLABLE") if f.mode == "REQUIRED" else f for f in fields]
    if existing is None:
        return warehouse.create_table(table, fields, layout)
    held = {field.name.lower(): field for field in existing.fields}
    for field in fields:
        column = held.get(field.name.lower())
        if column and not _holds(column, field):
            raise TypeMismatch(
                f"Column {column.name} of {table} is {_shown(column)}, and this step writes "
                f"{_shown(field)}. Headrace never changes a column's type: make the step write "
                f"{_shown(column)}, or alter or drop the table yourself."
            )
    if added := [field for field in fields if field.name.lower() not in held]:
        warehouse.add_fields(table, added)
        context.note(f"Added to {table}: {', '.join(field.name for field in added)}.")
    if layout not in (Layout(), existing.layout):
        context.note(
            f"{table} keeps its partitioning and clustering, which differ from this step's: "
            "partition_by and cluster_by apply only when a table is created."
        )


def sql_type(field: Field, name: Callable[[str], str] = quoted) -> str:
    kind = field.type
    if kind == "STRUCT":
        kind += f"<{', '.join(f'{name(f.name)} {sql_type(f, name)}' for f in field.fields)}>"
    return f"ARRAY<{kind}>" if field.mode == "REPEATED" else kind


def _shown(field: Field) -> str:
    return sql_type(field, name=str)


def _kind(field: Field) -> str:
    return "ARRAY" if field.mode == "REPEATED" else field.type


def _holds(column: Field, written: Field) -> bool:
    if (column.mode == "REPEATED") != (written.mode == "REPEATED"):
        return False
    if column.type == written.type == "STRUCT":
        held = {field.name.lower(): field for field in column.fields}
        return all(
            field.name.lower() in held and _holds(held[field.name.lower()], field)
            for field in written.fields
        )
    return column.type == written.type or column.type in _WIDER.get(written.type, ())
