"""The `sql` step."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, Self

from msgspec.structs import replace
from pydantic import ValidationInfo, model_validator

from headrace.core.errors import BadInput
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.manifest.plan import Record, Requirements
from headrace.ports.warehouse import Field, Job, Query, TableRef
from headrace.spec.base import Mistake
from headrace.spec.fields import surroundings
from headrace.spec.kinds import Repeat
from headrace.steps.base import BIGQUERY, BaseStep
from headrace.steps.kept_rows import kept_table
from headrace.steps.queries import (
    UNNAMED,
    QuerySettings,
    as_subquery,
    code_only,
    parameter_names,
    split_functions,
)
from headrace.steps.writing import ResultWriting
from headrace.tables.jobs import halt, has_succeeded, staging_table, submit
from headrace.tables.rows import Counts, QueryRows
from headrace.tables.writer import TableWriter, discard_if_empty, run_locked

# For the datasets to make before a script runs. Only the worker has the SQL as it is filled in.
_CREATED = re.compile(
    r"\bCREATE\s+(?:OR\s+REPLACE\s+)?(?:MATERIALIZED\s+|EXTERNAL\s+|SNAPSHOT\s+)?"
    r"(?:TABLE|VIEW|FUNCTION|PROCEDURE|MODEL)(?:\s+IF\s+NOT\s+EXISTS)?"
    r"\s+`?((?:[a-z0-9-]+`?\.`?)?\w+`?\.`?[\w-]+)",
    re.IGNORECASE,
)
_ONE_QUERY = re.compile(r"[\s(]*(SELECT|WITH|ASSERT)\b[^;]*[;\s]*", re.IGNORECASE)


class _Creating(Record, frozen=True, kw_only=True):
    """The checkpoint of an attempt that found no table."""


class Sql(QuerySettings, ResultWriting, BaseStep):
    """Run a statement or a script, or write the result of a SELECT to a table."""

    mode: Literal["append", "replace", "replace_partitions", "merge", "history", "view"] = "append"  # type: ignore[assignment]

    @model_validator(mode="after")
    def _a_view_holds_no_rows(self, info: ValidationInfo) -> Self:
        if self.mode != "view":
            return self
        for setting in ("partition_by", "cluster_by", "checks", "parameters"):
            if getattr(self, setting):
                raise Mistake("a view holds no rows, so it cannot have this.", setting)
        around = surroundings(info)
        if around and (names := parameter_names(self.sql_text(around.files))):
            message = f"a view outlives its run, so its SQL cannot have @{names[0]}."
            raise Mistake(message, "file" if self.file else "query")
        if around and self.steps_read(around.files):
            raise Mistake("a view outlives the rows of a step. Read its table instead.", "mode")
        return self

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        # The compiler adds what a script writes, since reading that takes sqlglot.
        return BIGQUERY | Requirements(writes_tables=frozenset([self.table] if self.table else []))

    def on_repeat(self, files: Mapping[str, str]) -> Repeat:
        if self.table:
            return super().on_repeat(files)
        return Repeat.REPLACES if self._only_reads(files) else Repeat.MAY_DOUBLE

    def why_no_rows(self, files: Mapping[str, str]) -> str:
        if self.mode == "view":
            return "A view holds no rows. Read the view itself."
        return "" if self.table or self._only_reads(files) else "Its SQL is not a single SELECT."

    def _only_reads(self, files: Mapping[str, str]) -> bool:
        return bool(_ONE_QUERY.fullmatch(code_only(self.sql_text(files))))

    def advance(self, context: StepContext) -> Outcome:
        if self.table is None:
            job = self._run(context)
            return _done(context, job) if has_succeeded(context, job) else Wait()
        table = context.table(self.table)
        if self.mode == "view":
            return self._define_view(context, table)
        writer = TableWriter(context, table, checks=self.checks)
        is_creating = context.checkpoint(_Creating) is not None
        if not (is_creating or context.services.warehouse.table(table) or writer.has_started()):
            return Continue(_Creating())
        counts = writer.write(self, lambda: self._rows(context) if writer.is_free() else None)
        return self._written(context, table, counts) if counts else Wait()

    def stop(self, context: StepContext) -> Outcome | None:
        if self.table is None:
            job = halt(context, context.job_id("query"))
            return Wait() if job is None else _done(context, job) if job.took_effect else None
        try:
            table = context.table(self.table)
        except BadInput:
            return None
        if ended := TableWriter(context, table, checks=self.checks).stop(cancels_scripts=True):
            return ended if isinstance(ended, Wait) else self._written(context, table, ended)
        if self._is_staged(context):
            if not halt(context, context.job_id("select")):
                return Wait()
            context.services.warehouse.drop_table(staging_table(context, "sql"))
        # Left there, the table would hold a fixed query to the types of the one that failed.
        if context.checkpoint(_Creating) and not discard_if_empty(context, table):
            return Wait()
        return None

    def _define_view(self, context: StepContext, table: TableRef) -> Outcome:
        writer = TableWriter(context, table)
        if not writer.has_started():
            query = self.bound(context)
            self._described(context, query)
            if split_functions(query.sql)[0]:
                raise BadInput("A view cannot have a temporary function. Create a lasting one.")
            context.services.warehouse.ensure_dataset(table.project, table.dataset)
        job = run_locked(context, table, "apply", lambda: self._view_sql(context, table))
        return (
            self._written(context, table, Counts())
            if job and has_succeeded(context, job)
            else Wait()
        )

    def _view_sql(self, context: StepContext, table: TableRef) -> str:
        return f"CREATE OR REPLACE VIEW {table.sql} AS\n{as_subquery(self.bound(context).sql)}"

    def _run(self, context: StepContext) -> Job:
        warehouse, job_id = context.services.warehouse, context.job_id("query")
        query = self.bound(context)
        # The report remembers a submission. Where it was lost, starting again attaches.
        if context.report.sql and (job := warehouse.job(job_id)):
            return job
        if not re.search(r"\bCREATE\s+SCHEMA\b", code_only(query.sql), re.IGNORECASE):
            for name in sorted(set(_CREATED.findall(code_only(query.sql)))):
                table = TableRef.parse(name.replace("`", ""), context.services.deployment.project)
                warehouse.ensure_dataset(table.project, table.dataset)
        context.report.sql = query.sql
        return warehouse.start_query(job_id, replace(query, destination=kept_table(context)))

    def _described(self, context: StepContext, query: Query) -> Sequence[Field]:
        context.report.sql = query.sql
        fields = context.services.warehouse.describe(query)
        if fields is None:
            raise BadInput(
                "With `table`, the SQL must be a single SELECT. "
                "Leave `table` out to run a script or a statement that writes by itself."
            )
        check_names(fields)
        return fields

    def _rows(self, context: StepContext) -> QueryRows | None:
        query = self.bound(context)
        fields = self._described(context, query)
        self.check_result(fields)
        if self._is_staged(context):
            staging = staging_table(context, "sql")
            job = submit(context, context.job_id("select"), replace(query, destination=staging))
            if not has_succeeded(context, job):
                return None
            query = replace(query, sql=f"SELECT * FROM {staging.sql}", parameters={})
        # Otherwise the query runs inside the write, while that has the lock. So a result from
        # older data can never replace one from newer data.
        functions, select = split_functions(query.sql)
        rows = QueryRows(
            fields=fields,
            query=replace(query, sql=select),
            functions=functions,
            runs_first=self.replaces or not _can_be_subquery(query.sql),
        )
        return self.as_written(context, rows)

    def _is_staged(self, context: StepContext) -> bool:
        """A plain append is one statement, which spares it a receipt."""
        if self.mode != "append" or self.checks or context.step.keeps_rows:
            return False
        try:
            return not _can_be_subquery(context.render(self.sql_text(context.step.files)))
        except BadInput:
            return False

    def _written(self, context: StepContext, table: TableRef, counts: Counts) -> Done:
        context.wrote(table)
        if self._is_staged(context):
            context.services.warehouse.drop_table(staging_table(context, "sql"))
        context.report.rows_loaded = None if self.mode == "view" else counts.written
        return Done({"rows": counts.written})


def _done(context: StepContext, job: Job) -> Done:
    for name in context.step.script_writes:
        # One whose name is a template is not known in full.
        with suppress(BadInput):
            context.wrote(context.table(name))
    if context.step.keeps_rows:
        return Done({"rows": context.services.warehouse.result(job.id, count=1).total_rows})
    # A script's job does not count the rows of its statements.
    if not job.is_script and (job.rows_inserted or job.rows_updated):
        context.report.rows_loaded = job.rows_inserted + job.rows_updated
    return Done({"rows": job.rows_inserted + job.rows_updated})


def _can_be_subquery(sql: str) -> bool:
    """BigQuery takes WITH RECURSIVE and temporary functions only at the top."""
    functions, select = split_functions(sql)
    is_recursive = re.match(r"[\s(]*WITH\s+RECURSIVE\b", code_only(select), re.IGNORECASE)
    return not functions and not is_recursive


def check_names(fields: Sequence[Field]) -> None:
    if unnamed := [n for n, f in enumerate(fields, 1) if re.fullmatch(UNNAMED, f.name)]:
        raise BadInput(f"Column {unnamed[0]} of the query has no name. Give it one with AS.")
    counts = Counter(field.name.lower() for field in fields)
    if repeated := ", ".join(name for name, count in counts.items() if count > 1):
        raise BadInput(
            f"The query gives these columns more than once: {repeated}. "
            "Rename them with AS, or leave them out with * EXCEPT (...)."
        )
