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
from headrace.tables.checks import Subject, check_columns, judging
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
    # The table is a copy, on which the write is only tried.
    is_trial: bool = False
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

    def table_questions(self) -> dict[str, str]:
        """As `questions`, whatever the rows are."""
        return {}

    def changes_columns(self) -> bool:
        """Whether the write would create the table or add a column to it."""
        held = {each.name.lower() for each in self.existing.fields} if self.existing else set()
        return not held.issuperset(map(str.lower, self.columns))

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
        sql = statements.script(*setting, variables={"_is_superseded": "BOOL"})
        return Write((), replace(self._query(sql), is_repeatable=True))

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
            self.transaction(*body, fields=fields),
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
        """A query that is read more than once runs only once."""
        rows = self.rows
        return isinstance(rows, QueryRows) and bool(rows.runs_first or rows.kept or rows.checks)

    @property
    def _result(self) -> str:
        return (
            self.rows.kept.sql if isinstance(self.rows, QueryRows) and self.rows.kept else "_result"
        )

    @cached_property
    def source(self) -> str:
        """A SELECT of the rows. That of files can take a WHERE clause."""
        select = self.rows.query.sql
        if isinstance(self.rows, QueryRows) and self.runs_first:
            select = f"SELECT {self.rows.columns} FROM {self._result}"
        # The values of files were checked against the table as they were read.
        is_checked = isinstance(self.rows, FileRows)
        return select if is_checked else conformed(select, self.rows.fields, self.existing)

    def bind(self, name: str, kind: str, value: Any) -> str:
        """Returns how SQL refers to the value."""
        self._parameters[name] = Parameter(type=kind, value=value)
        return f"@{name}"

    def statement(self, sql: str, fields: Sequence[Field] = ()) -> Write:
        if self.rows.checks:
            checked = self.transaction(statements.counted(sql), fields=fields)
            return self.script(checked, fields=fields)
        if self.runs_first:
            return self.script(statements.counted(sql), fields=fields)
        return Write(fields or self.rows.fields, self._query(sql))

    def transaction(self, *body: str, fields: Sequence[Field] = ()) -> str:
        """It commits only if the table then passes its checks. `fields` are as in `Write`."""
        checks, judged = self.rows.checks, []
        if checks:
            columns = self.columns_after(fields)
            check_columns(checks, columns)
            for check in checks:
                self._parameters.update(check.parameters)
            judged = [*self._bounding(), *judging(checks, self.subject(columns))]
        return statements.in_order("BEGIN TRANSACTION", *body, *judged, "COMMIT TRANSACTION")

    def columns_after(self, fields: Sequence[Field] = ()) -> list[Field]:
        given = (*(fields or self.rows.fields), *(self.existing.fields if self.existing else ()))
        return list({each.name.lower(): each for each in given}.values())

    def subject(self, fields: Sequence[Field]) -> Subject:
        """What the checks judge."""
        whole = f"SELECT * FROM {self.table.sql} WHERE {statements.filtered(self.existing, 'TRUE')}"
        nearby = whole
        if self._bounds_type():
            column = statements.quoted(self.layout.partition_by or "")
            nearby += f" AND ({column} BETWEEN _lowest AND _highest OR {column} IS NULL)"
        return Subject(
            table=self.table,
            fields=fields,
            keys=self.settings.keys,
            written=self.written_rows(fields, whole, nearby) if self.has_rows else None,
            whole=whole,
            nearby=nearby,
            partition_by=self.layout.partition_by,
        )

    @abstractmethod
    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        """A SELECT of the rows that the write has added or changed, as `Subject` has them."""

    def with_written_keys(self, whole: str, nearby: str) -> str:
        keys = self.settings.keys
        is_local = self.staged_partition_column in [key.lower() for key in keys]
        # A query's keys may be NULL.
        is_same = statements.same_keys(keys, keys if isinstance(self.rows, QueryRows) else ())
        return (
            f"SELECT _target.* FROM ({nearby if is_local else whole}) AS _target\n"
            f"JOIN (SELECT DISTINCT {statements.column_list(keys)} FROM ({self.source})) AS _source"
            f" ON {is_same}"
        )

    def _bounds_type(self) -> str | None:
        """That of the partitioning column, if checks can be kept to its range in the rows."""
        column = self.staged_partition_column if self.rows.checks and self.has_rows else None
        return field_named(column, self.rows.fields).type if column else None

    def _bounding(self) -> list[str]:
        """Only constants let BigQuery leave the other partitions unread."""
        column = statements.quoted(self.layout.partition_by or "")
        return [
            f"SET {variable} = (SELECT {function}({column}) FROM ({self.source}))"
            for variable, function in (("_lowest", "MIN"), ("_highest", "MAX"))
            if self._bounds_type()
        ]

    def script(
        self,
        *body: str,
        fields: Sequence[Field] = (),
        variables: Mapping[str, str] | None = None,
        is_repeatable: bool = True,
        unless: str = "",
    ) -> Write:
        """It does nothing if `unless`, an IF that lacks its ELSE, finds the write made."""
        functions, variables = "", dict(variables or {})
        if isinstance(rows := self.rows, QueryRows) and self.runs_first:
            creating = "CREATE OR REPLACE TABLE" if rows.kept else "CREATE TEMP TABLE"
            body = (f"{creating} {self._result} AS\n{rows.query.sql}", *body)
            functions = rows.functions
        if unless:
            body = (f"{unless}\nELSE\n{statements.in_order(*body)};\nEND IF",)
        if rows.checks:
            variables["_checks"] = "STRING"
        if kind := self._bounds_type():
            variables |= {"_lowest": kind, "_highest": kind}
        query = self._query(statements.script(functions, *body, variables=variables))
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
