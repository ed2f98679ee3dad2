"""The `check` step."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from headrace.core.errors import PermanentError
from headrace.engine.step import Done, Outcome, StepContext, Wait
from headrace.files.reports.values import plain
from headrace.manifest.plan import Requirements
from headrace.spec.fields import Template
from headrace.steps.base import BIGQUERY, BaseStep
from headrace.steps.kept_rows import kept_table
from headrace.steps.queries import UNNAMED, QuerySettings
from headrace.tables.jobs import halt, has_succeeded, submit


class Check(QuerySettings, BaseStep):
    """Fail unless a query returns a row, with no value in it that is false, zero or NULL."""

    message: Template | None = None
    """What a failure means, said before the values that caused it."""

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return BIGQUERY

    def why_no_rows(self, files: Mapping[str, str]) -> str:
        return ""

    def advance(self, context: StepContext) -> Outcome:
        query = self.bound(context)
        context.report.sql = query.sql
        job = submit(
            context, context.job_id("query"), replace(query, destination=kept_table(context))
        )
        if not has_succeeded(context, job):
            return Wait()
        result = context.services.warehouse.result(job.id, count=1)
        first = next(result.rows, None)
        if first is None:
            raise self._failure(context, "the query returned no row")
        row = {field.name: value for field, value in zip(result.fields, first, strict=True)}
        wrong = [
            f"{_label(name, number)} is {_word(value)}"
            for number, (name, value) in enumerate(row.items(), 1)
            if value is None or value == 0
        ]
        if wrong:
            raise self._failure(context, ", ".join(wrong))
        return Done(plain(row))

    def stop(self, context: StepContext) -> Outcome | None:
        return None if halt(context, context.job_id("query")) else Wait()

    def _failure(self, context: StepContext, cause: str) -> PermanentError:
        # Not BadInput: the rows may be there by the next attempt.
        meaning = f"{context.render(self.message).strip()} " if self.message else ""
        return PermanentError(f"{meaning}The check failed: {cause}.")


def _label(name: str, number: int) -> str:
    return f"column {number}" if re.fullmatch(UNNAMED, name) else name


def _word(value: object) -> str:
    return "NULL" if value is None else "false" if value is False else "zero"
