"""What every write mode is given, and what it makes of that: one job that is atomic."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.ports.warehouse import Field, Layout, Parameter, Query, Table, TableRef
from headrace.tables import statements
from headrace.tables.conforming import conformed
from headrace.tables.rows import FileRows, QueryRows, Rows
from headrace.tables.schema import WriteSettings, field_named

if TYPE_CHECKING:
    from headrace.tables.modes.withdrawal import Withdrawal

MAX_QUERY_BYTES = 1_000_000
MAX_PARTITIONS = 4_000
TOO_MANY_PARTITIONS = (
    f"BigQuery lets one job write to at most {MAX_PARTITIONS:,} partitions. "
    "Write fewer at a time, or partition the table by month."
)


@dataclass(frozen=True)
class Write:
    # The columns that the table must have first.
    fields: Sequence[Field]
    query: Query


@dataclass(frozen=True)
class Mode(ABC):
    context: StepContext
    table: TableRef
    # The table as it is, if it exists.
    existing: Table | None
    settings: WriteSettings
    rows: Rows
    _parameters: dict[str, Parameter] = field(default_factory=dict)

    @abstractmethod
    def write(self, facts: Mapping[str, Any]) -> Write:
        """Called under the table's lock, so it runs no query. `facts` are those of `questions`."""

    @abstractmethod
    def rewrite(self, facts: Mapping[str, Any], withdrawal: "Withdrawal") -> Write:
        """As `write`, for the rows of files that take the place of others. There may be none."""

    def questions(self, rows: FileRows) -> dict[str, str]:
        """SQL for each value that the mode needs to know before the lock is taken.

        The table may be created while they are asked, so any may be missing from the facts.
        """
        if rows.count <= MAX_PARTITIONS or not self.staged_partition_column:
            return {}
        column = field_named(self.staged_partition_column, rows.fields)
        start = statements.partition_start(column, self.layout.granularity)
        return {"partition_count": f"(SELECT COUNT(DISTINCT {start}) FROM {rows.staging.sql})"}

    def check(self, facts: Mapping[str, Any]) -> None:
        """Refuse rows that cannot be written."""
        if (count := facts.get("partition_count", 0)) > MAX_PARTITIONS:
            raise BadInput(
                f"The rows fall into {count:,} partitions of {self.table}. {TOO_MANY_PARTITIONS} "
                "Nothing was loaded."
            )

    def write_no_rows(self) -> Write:
        """For files without rows, whose declared columns are still enough to create the table."""
        return self.statement(statements.delete(self.table, self.existing, "FALSE"))

    def write_nothing(self, *, is_superseded: bool) -> Write:
        setting = ("SET _written = 0", f"SET _is_superseded = {is_superseded}")
        return Write((), self.script(*setting, variables={"_is_superseded": "BOOL"}).query)

    def replacing(
        self,
        withdrawal: "Withdrawal",
        *body: str,
        before: Sequence[str] = (),
        fields: Sequence[Field] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Write:
        """The script of a rewrite. Its body is one transaction, and counts what it deletes."""
        self._parameters.update(withdrawal.parameters)
        return self.script(
            "SET _written = 0",
            *before,
            statements.transaction(*body),
            fields=fields,
            variables={"_deleted": "INT64", **(variables or {})},
        )

    @property
    def has_rows(self) -> bool:
        """Without any, files have no staging table."""
        return not isinstance(self.rows, FileRows) or self.rows.count > 0

    @property
    def adding(self) -> str:
        """The statement of a script that inserts all rows."""
        inserting = statements.append(self.table, self.columns, self.source)
        return statements.counted(inserting) if self.has_rows else ""

    @property
    def layout(self) -> Layout:
        return self.existing.layout if self.existing else self.settings.layout

    @property
    def staged_partition_column(self) -> str | None:
        column = (self.layout.partition_by or "").lower()
        return column if column in map(str.lower, self.columns) else None

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self.rows.fields]

    @property
    def runs_first(self) -> bool:
        return isinstance(self.rows, QueryRows) and self.rows.runs_first

    @cached_property
    def source(self) -> str:
        """A SELECT of the rows. That of files can take a WHERE clause."""
        select = "SELECT * FROM _result" if self.runs_first else self.rows.query.sql
        # The values of files were checked against the table as they were read.
        is_checked = isinstance(self.rows, FileRows)
        return select if is_checked else conformed(select, self.rows.fields, self.existing)

    def bind(self, name: str, kind: str, value: Any) -> str:
        """Returns how SQL refers to the value."""
        self._parameters[name] = Parameter(type=kind, value=value)
        return f"@{name}"

    def statement(self, sql: str, fields: Sequence[Field] = ()) -> Write:
        if self.runs_first:
            return self.script(statements.counted(sql), fields=fields)
        return Write(fields or self.rows.fields, self._query(sql))

    def script(
        self,
        *body: str,
        fields: Sequence[Field] = (),
        variables: Mapping[str, str] | None = None,
        is_repeatable: bool = True,
    ) -> Write:
        if isinstance(rows := self.rows, QueryRows) and rows.runs_first:
            body = (rows.functions, f"CREATE TEMP TABLE _result AS\n{rows.query.sql}", *body)
        query = self._query(statements.script(*body, variables=variables))
        return Write(fields or rows.fields, replace(query, is_repeatable=is_repeatable))

    def _query(self, sql: str) -> Query:
        if len(sql.encode()) > MAX_QUERY_BYTES:
            raise BadInput(
                f"Writing {len(self.columns):,} columns to {self.table} needs a statement of over "
                f"{MAX_QUERY_BYTES:,} bytes, which BigQuery refuses. Write fewer columns, or give "
                "them shorter names. Nothing was written."
            )
        given = self.rows.query.parameters | self._parameters
        used = {name: value for name, value in given.items() if f"@{name}" in sql}
        return replace(self.rows.query, sql=sql, parameters=used)
