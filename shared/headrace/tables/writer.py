"""Writing rows to a table exactly once, while no other writer does."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from headrace.core.errors import PermanentError
from headrace.engine.step import StepContext, Wait
from headrace.ports.warehouse import Job, Query, TableRef
from headrace.state.records import CheckResult
from headrace.tables.checks import Check, CheckFailed, described, results_of, verdicts_in
from headrace.tables.jobs import count_bill, first_row, halt, has_succeeded, submit
from headrace.tables.lock import CORRECTED, LockState, TableLock
from headrace.tables.modes import MODES
from headrace.tables.modes.append import receipt_of
from headrace.tables.modes.base import MAX_PARTITIONS, Mode, Write
from headrace.tables.modes.withdrawal import Withdrawal
from headrace.tables.rows import Counts, FileRows, Rows
from headrace.tables.schema import WriteSettings, fit_table
from headrace.tables.trial import Trial


class CheckSource(Protocol):
    """A check as a pipeline has it."""

    def bound(self, context: StepContext, table: TableRef) -> Check: ...


class TableWriter:
    def __init__(
        self,
        context: StepContext,
        table: TableRef,
        purpose: str = "apply",
        checks: Sequence[CheckSource] = (),
    ) -> None:
        self._context, self._table = context, table
        self._warehouse, self._job_id = context.services.warehouse, context.job_id(purpose)
        self._lock, self._trial = TableLock(context.services, table), Trial(context, purpose)
        self._checks = checks

    def write(self, settings: WriteSettings, stage: Callable[[], Rows | None]) -> Counts | None:
        """Take the write one step on. None until it is done; raises if it has failed.

        `stage` is called until the write has been submitted, and returns None while it waits.
        """
        job: Job | Counts | None = self._warehouse.job(self._job_id)
        if job is None and (rows := stage()):
            job = self.start(settings, rows)
        if not isinstance(job, Job):
            return job
        if job.done:
            self._lock.release(job)
        # A trial still runs if another writer gave the table its columns meanwhile.
        has_ended = self._has_succeeded(job) and (not self._checks or self._trial.discard())
        return self._counts(job) if has_ended else None

    def stop(self, *, cancels_scripts: bool = False) -> Counts | Wait | None:
        """End the write, whether or not it began. Counts if it has taken effect anyway.

        A script that is cancelled just after its COMMIT has failed and yet taken effect. So one
        that is short, or that moves the table's marks, is better left to end by itself.
        """
        context, survey = self._context, self._context.job_id("survey")
        job = halt(context, self._job_id, cancels_scripts=cancels_scripts)
        # The survey only reads, so one that has not been submitted needs no fence.
        if job is None or (self._warehouse.job(survey) and not halt(context, survey)):
            return Wait()
        if self._checks and not self._trial.discard():
            return Wait()
        self._lock.release(job)
        return self._counts(job) if job.took_effect else None

    def has_started(self) -> bool:
        return self._warehouse.job(self._job_id) is not None

    def is_free(self) -> bool:
        """Whether rows could be written now."""
        return self._lock.look(self._job_id) is not None

    def start(self, settings: WriteSettings, rows: Rows) -> Job | Counts | None:
        """Take the lock and submit the write. None while another writer has the table."""
        facts = self._survey(settings, rows)
        if facts is None:
            return None
        rows = dataclasses.replace(rows, checks=self._bound_checks())
        if (
            not self._has_passed_trial(settings, rows, facts)
            or (seen := self._lock.look(self._job_id)) is None
        ):
            return None
        is_superseded = any(seen.marks.get(name, "") > mark for name, mark in rows.marks.items())
        if is_superseded and not isinstance(rows, FileRows):
            return Counts(is_superseded=True)
        mode = self._mode(settings, rows)
        if not self._take(seen, mode, is_superseded=is_superseded):
            return None
        # No query from here on: the lock is lost unless its job is submitted within SUBMIT_GRACE.
        write = _write(mode, facts, is_superseded=is_superseded)
        if write.fields:
            fit_table(self._context, self._table, mode.existing, write.fields, settings.layout)
        self._context.report.sql = write.query.sql
        return self._warehouse.start_query(self._job_id, write.query)

    def _bound_checks(self) -> list[Check]:
        return [check.bound(self._context, self._table) for check in self._checks]

    def _has_passed_trial(self, settings: WriteSettings, rows: Rows, facts: dict[str, Any]) -> bool:
        if not rows.checks or (
            isinstance(rows, FileRows) and rows.rewrite and rows.rewrite.is_idle
        ):
            return True
        if not (mode := self._mode(settings, rows)).changes_columns():
            return True
        job = self._trial.run(mode, lambda tried: _write(tried, facts, is_superseded=False))
        return job is not None and self._has_succeeded(job)

    def _has_succeeded(self, job: Job) -> bool:
        if self._checks and (verdicts := verdicts_in(job.error or "")):
            count_bill(self._context, job)
            failed = [each for each in self._report(verdicts) if each.state == "failed"]
            self._drop_receipt()
            raise CheckFailed("\n".join([*map(described, failed), "Nothing was written."]))
        return has_succeeded(self._context, job)

    def _report(self, verdicts: str) -> list[CheckResult]:
        report, results = (
            self._context.report,
            results_of(self._bound_checks(), self._table, verdicts),
        )
        report.checks = [
            *(each for each in report.checks if each.table != str(self._table)),
            *results,
        ]
        return results

    def _drop_receipt(self) -> None:
        self._warehouse.drop_table(receipt_of(self._context, self._table))

    def _take(self, seen: LockState, mode: Mode, *, is_superseded: bool) -> bool:
        rows, new_marks, entry = mode.rows, {}, None
        if isinstance(rows, FileRows) and (entry := rows.entry(seen.marks)):
            is_idle = is_superseded or bool(rows.rewrite and rows.rewrite.is_idle)
            entry = replace(
                entry,
                table_created=mode.existing.created if mode.existing else None,
                creates_table=mode.existing is None and not is_idle,
            )
            if entry.is_correction:
                new_marks[CORRECTED] = self._context.services.clock.now().isoformat()
            if rows.rewrite and rows.rewrite.position is not None:
                new_marks["replace"] = rows.rewrite.position
        return self._lock.take(seen, self._job_id, rows.marks, new_marks, entry)

    def _survey(self, settings: WriteSettings, rows: Rows) -> dict[str, Any] | None:
        """What the mode asks about staged files, by one job in an attempt. None while that runs."""
        few = 0 if settings.is_keyed else MAX_PARTITIONS
        if rows.count <= few if isinstance(rows, FileRows) else settings.mode != "history":
            return {}
        mode = self._mode(settings, rows)
        questions = mode.table_questions() | (
            mode.questions(rows) if isinstance(rows, FileRows) else {}
        )
        listed = ", ".join(f"{sql} AS {name}" for name, sql in questions.items())
        if not listed:
            return {}
        query = replace(rows.query, sql=f"SELECT {listed}", parameters={})
        job = submit(self._context, self._context.job_id("survey"), query)
        if not has_succeeded(self._context, job):
            return None
        facts = first_row(self._context, job)
        mode.check(facts)
        return facts

    def _mode(self, settings: WriteSettings, rows: Rows) -> Mode:
        existing = self._warehouse.table(self._table)
        if existing and isinstance(rows, FileRows):
            rows = rows.beside(existing.fields)
        return MODES[settings.mode](self._context, self._table, existing, settings, rows)

    def _counts(self, job: Job) -> Counts:
        if not job.is_script:
            return Counts(written=job.rows_inserted + job.rows_updated, deleted=job.rows_deleted)
        try:
            counts = Counts(**first_row(self._context, job))
        except PermanentError:
            # The write has been made, so a result that is gone after a day must not fail it.
            return Counts(written=None)
        for result in self._report(counts.checks) if counts.checks else ():
            if result.state == "warned":
                self._context.note(described(result))
        if self._checks or self._context.step.keeps_rows:
            self._drop_receipt()
        return counts


def _write(mode: Mode, facts: dict[str, Any], *, is_superseded: bool) -> Write:
    rows = mode.rows
    if not isinstance(rows, FileRows):
        return mode.write(facts)
    if is_superseded or (rows.rewrite and rows.rewrite.is_idle):
        # Still a job, for the ledger: the files count if the newer ones are undone.
        return mode.write_nothing(is_superseded=is_superseded)
    if rows.rewrite and mode.existing:
        return mode.rewrite(
            facts,
            Withdrawal(mode.context.services.warehouse, mode.table, mode.existing, rows.rewrite),
        )
    return mode.write(facts) if rows.count else mode.write_no_rows()


def run_locked(
    context: StepContext, table: TableRef, purpose: str, sql: Callable[[], str]
) -> Job | None:
    """Start a job under the table's lock, or look at it. None while another writer has that."""
    warehouse, job_id = context.services.warehouse, context.job_id(purpose)
    lock = TableLock(context.services, table)
    job = warehouse.job(job_id)
    if job is None:
        if (seen := lock.look(job_id)) is None or not lock.take(seen, job_id, {}):
            return None
        job = warehouse.start_query(job_id, Query(sql=sql(), labels=context.labels))
    if job.done:
        lock.release(job)
    return job


def discard_if_empty(context: StepContext, table: TableRef) -> bool:
    """Drop a table that was created for a write that then failed. False while that goes on.

    It is a job under the lock, so that not even a worker given up for dead drops another's rows.
    """
    warehouse = context.services.warehouse
    if not (warehouse.table(table) or warehouse.job(context.job_id("discard"))):
        return True
    sql = f"IF NOT EXISTS (SELECT 1 FROM {table.sql}) THEN DROP TABLE {table.sql}; END IF"
    job = run_locked(context, table, "discard", lambda: sql)
    # Without the lock, another writer has a use for it.
    return job is None or job.done
