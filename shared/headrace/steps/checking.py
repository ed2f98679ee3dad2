"""The `checks` of a step that writes a table."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, model_validator

from headrace.engine.step import StepContext
from headrace.ports.warehouse import TableRef
from headrace.spec.base import Mistake, Model, Names
from headrace.spec.fields import TableName
from headrace.steps.queries import QuerySettings, as_subquery, code_only
from headrace.tables.checks import Check
from headrace.tables.statements import filtered, quoted

_KINDS = ("unique", "not_null", "rows", "references", "expression")

_Columns = Annotated[Names, Field(min_length=1)]


class RowCount(Model):
    min: Annotated[int, Field(ge=0)] = 0
    max: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give `min`, `max` or both.")
        if self.max is not None and self.max < self.min:
            raise Mistake("it is below `min`.", "max")
        return self


class Reference(Model):
    columns: _Columns
    table: TableName
    to: _Columns | None = None
    """The columns of that table. Default: those of the same names."""

    @model_validator(mode="after")
    def _columns_pair_up(self) -> Self:
        if self.to and len(self.to) != len(self.columns):
            raise Mistake("name as many columns as `columns` does.", "to")
        return self


def _condition(sql: str, info: ValidationInfo) -> str:
    if ";" in code_only(as_subquery(sql)) or not as_subquery(sql):
        raise ValueError("write one condition on a row, such as amount >= 0.")
    if info.context is None:
        return sql
    try:
        return QuerySettings.model_validate({"query": sql}, context=info.context).query or ""
    except ValidationError as error:
        raise ValueError("\n".join(each["msg"] for each in error.errors())) from None


class CheckSettings(Model):
    unique: _Columns | None = None
    """No two rows have the same values in these columns. Rows with a NULL in one are passed."""
    not_null: _Columns | None = None
    rows: RowCount | None = None
    """How many rows the table has."""
    references: Reference | None = None
    """Another table has each row's values in these columns, unless one is NULL."""
    expression: Annotated[str, AfterValidator(_condition)] | None = None
    """An SQL condition that is false for no row."""
    severity: Literal["error", "warn"] = "error"
    """With `warn` the rows are written all the same, and the run has a note."""

    @model_validator(mode="after")
    def _is_one_check(self) -> Self:
        given = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if not given:
            raise ValueError(f"say what to check, with one of: {', '.join(_KINDS)}.")
        if len(given) > 1:
            raise Mistake(f"it is beside {given[0]}. Give it a `-` of its own.", given[1])
        return self

    @property
    def columns(self) -> list[str]:
        return self.unique or self.not_null or (self.references.columns if self.references else [])

    @property
    def title(self) -> str:
        names = ", ".join(self.columns)
        if self.rows:
            bounds = self.rows.model_dump(exclude_unset=True)
            return f"rows: {', '.join(f'{name} {count}' for name, count in bounds.items())}"
        if self.references:
            return f"references: {names} in {self.references.table}"
        if self.expression:
            return f"expression: {' '.join(self.expression.split())}"
        return f"{'unique' if self.unique else 'not_null'}: {names}"

    @property
    def needs_rows(self) -> bool:
        return bool(self.rows and self.rows.min)

    def queries(self) -> Iterator[str]:
        """SQL that reads whatever the check reads beside its own table."""
        if self.references:
            yield f"SELECT 1 FROM `{self.references.table}`"
        elif self.expression:
            yield f"SELECT {self.expression}"

    def bound(self, context: StepContext, table: TableRef) -> Check:
        # Nothing may keep a user from taking a bad file out.
        is_warning = self.severity == "warn" or context.run.trigger == "undo"
        check = partial(Check, title=self.title, is_warning=is_warning, columns=self.columns)
        if self.rows:
            return check(kind="rows", least=self.rows.min, most=self.rows.max)
        if self.references:
            return check(kind="references", sql=_referenced(context, self.references, table))
        if self.expression:
            query = QuerySettings(query=self.expression).bound(context)
            return check(kind="expression", sql=as_subquery(query.sql), parameters=query.parameters)
        return check(kind="unique" if self.unique else "not_null")


def _referenced(context: StepContext, reference: Reference, own: TableRef) -> str:
    table, names = context.table(reference.table), reference.columns
    pairs = zip(reference.to or names, names, strict=True)
    listed = ", ".join(f"{quoted(theirs)} AS {quoted(ours)}" for theirs, ours in pairs)
    if table == own:
        return f"SELECT {listed} FROM {{own}}"
    if existing := context.services.warehouse.table(table):
        return f"SELECT {listed} FROM {table.sql} WHERE {filtered(existing) or 'TRUE'}"
    context.note(f"{table}, which a check references, does not exist yet.")
    return "SELECT * FROM {own} WHERE FALSE"


Checks = Annotated[list[CheckSettings], Field(max_length=50)]
