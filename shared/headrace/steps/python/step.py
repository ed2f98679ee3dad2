"""Export the inputs, have the function called, relay what it prints, and write its rows."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, PermanentError
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.ports.programs import Functions, Launch, SecretVariable
from headrace.ports.warehouse import Field
from headrace.steps.base import BaseStep
from headrace.steps.command.exchange import Exchange
from headrace.steps.command.output import Output, Relayed
from headrace.steps.python.order import columns_of, export_ids, place_order
from headrace.steps.python.result import StagedResult, own_fields, rows_of, stage
from headrace.steps.python.settings import PythonSettings
from headrace.tables.jobs import halt_all, staging_table
from headrace.tables.rows import Counts, QueryRows
from headrace.tables.schema import TypeMismatch
from headrace.tables.writer import TableWriter


class PythonCheckpoint(Relayed, frozen=True, kw_only=True):
    # Of each input.
    columns: dict[str, tuple[Field, ...]] = {}
    is_ordered: bool = False
    # Once the function has returned: its value, or its rows.
    has_returned: bool = False
    value: Any = None
    staged: StagedResult | None = None


class Python(PythonSettings, BaseStep):
    """Call a function of the project, and write the rows that it returns to a table."""

    def advance(self, context: StepContext) -> Outcome:
        checkpoint = context.checkpoint(PythonCheckpoint)
        if checkpoint is None:
            columns = {name: columns_of(context, name, each) for name, each in self.inputs.items()}
            return Continue(PythonCheckpoint(began=context.services.clock.now(), columns=columns))
        if not checkpoint.is_ordered:
            is_placed = place_order(context, self, checkpoint.columns)
            return Continue(replace(checkpoint, is_ordered=True)) if is_placed else Wait()
        if not checkpoint.has_returned:
            return self._follow(context, checkpoint)
        if (staged := checkpoint.staged) is None:
            Exchange(context).clear()
            return Done(checkpoint.value)
        if not own_fields(staged):
            context.note("The function gave no rows, and so no columns for a new table.")
            return self._done(context, staged, Counts())
        try:
            counts = self._writer(context).write(
                self, lambda: self._rows(context, checkpoint, staged)
            )
        except TypeMismatch as error:
            # Staging took the table's types, so another run has created the column since.
            raise AttemptLost(str(error)) from error
        return self._done(context, staged, counts) if counts else Wait()

    def stop(self, context: StepContext) -> Outcome | None:
        if (checkpoint := context.checkpoint(PythonCheckpoint)) is None:
            return None
        jobs = [] if checkpoint.is_ordered else export_ids(context, self)
        if staged := checkpoint.staged:
            jobs += [context.job_id("stage")] if staged.parts else []
            if ended := self._writer(context).stop():
                return ended if isinstance(ended, Wait) else self._done(context, staged, ended)
        if not halt_all(context, jobs):
            return Wait()
        if checkpoint.is_ordered and not checkpoint.has_returned:
            functions = context.services.use(Functions)
            if (
                execution := functions.cancel(context.run.id, context.attempt_id)
            ).state == "running":
                return Wait()
            Output(context, functions).relay(checkpoint, execution)
        self._clean_up(context)
        return None

    def _follow(self, context: StepContext, checkpoint: PythonCheckpoint) -> Outcome:
        functions, launch = context.services.use(Functions), self._launch(context)
        execution, output = functions.run(launch), Output(context, functions)
        if (further := output.relay(checkpoint, execution)) != checkpoint:
            return Continue(further)
        if execution.state == "running":
            return Wait()
        if execution.state != "succeeded":
            raise PermanentError(output.failure(f"{self.call} failed. {execution.reason}"))
        output.note_tail()
        if self.table:
            staged = stage(context, context.table(self.table))
            return Continue(replace(checkpoint, has_returned=True, staged=staged))
        secrets = [secret.value for secret in launch.secrets.values()]
        value = Exchange(context).value(secrets, "The function's value", "Give the step a `table`.")
        return Continue(replace(checkpoint, has_returned=True, value=value))

    def _launch(self, context: StepContext) -> Launch:
        secrets = {
            secret.variable: SecretVariable(
                source=secret.variable, value=secret.reveal(context.services)
            )
            for secret in self.secrets.values()
        }
        return Launch(
            id=context.attempt_id,
            run_id=context.run.id,
            image=self.function_id,
            arguments=sorted(self.packages),
            environment={},
            secrets=secrets,
            timeout=context.step.timeout,
        )

    def _rows(
        self, context: StepContext, checkpoint: PythonCheckpoint, staged: StagedResult
    ) -> QueryRows | None:
        self.check_result(own_fields(staged))
        if (rows := rows_of(context, staged)) is None:
            return None
        if self.mode == "replace":
            # The function ran without the table's lock, so a later one may have been quicker.
            began = checkpoint.began.isoformat(timespec="microseconds")
            rows = dataclasses.replace(rows, marks={"computed": began})
        return self.as_written(context, rows)

    def _writer(self, context: StepContext) -> TableWriter:
        return TableWriter(context, context.table(self.table or ""), checks=self.checks)

    def _done(self, context: StepContext, staged: StagedResult, counts: Counts) -> Done:
        table = context.table(self.table or "")
        if counts.is_superseded:
            context.note(f"Nothing was written: a run that began later has replaced {table}.")
        context.wrote(table)
        self._clean_up(context)
        context.report.rows_loaded = staged.rows if counts.written is None else counts.written
        return Done({"rows": context.report.rows_loaded})

    def _clean_up(self, context: StepContext) -> None:
        Exchange(context).clear()
        if self.table:
            context.services.warehouse.drop_table(staging_table(context, "python"))
            context.clear_scratch()
