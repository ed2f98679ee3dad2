"""Writing rows to a table exactly once, while no other writer does.

A lock belongs to a BigQuery job, not to a worker, and no lease runs out: it is free exactly when
that job is terminal. Its record also carries the table's marks, such as the newest file that
replaced it. They move only with a job that took effect, and only upwards.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import PermanentError
from headrace.engine.step import StepContext, Wait
from headrace.manifest.plan import Record
from headrace.ports.services import Services
from headrace.ports.warehouse import Job, Query, TableRef
from headrace.state import layout
from headrace.state.store import Numbered, Series
from headrace.tables.jobs import first_row, halt, has_succeeded, submit
from headrace.tables.modes import MODES
from headrace.tables.modes.base import MAX_PARTITIONS, Mode
from headrace.tables.rows import Counts, FileRows, Rows
from headrace.tables.schema import WriteSettings, fit_table

# How long a holder may take to submit its job before another writer spends the job's id.
SUBMIT_GRACE = timedelta(seconds=60)


class TableWriter:
    def __init__(self, context: StepContext, table: TableRef, purpose: str = "apply") -> None:
        self._context, self._table = context, table
        self._warehouse, self._job_id = context.services.warehouse, context.job_id(purpose)
        self._lock = TableLock(context.services, table)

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
        return self._counts(job) if has_succeeded(self._context, job) else None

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
        if facts is None or (seen := self._lock.look(self._job_id)) is None:
            return None
        if any(seen.marks.get(name, "") > mark for name, mark in rows.marks.items()):
            return Counts(is_superseded=True)
        if not self._lock.take(seen, self._job_id, rows.marks):
            return None
        # No query from here on: the lock is lost unless its job is submitted within SUBMIT_GRACE.
        mode = self._mode(settings, rows)
        is_empty = isinstance(rows, FileRows) and not rows.count
        write = mode.write_no_rows() if is_empty else mode.write(facts)
        fit_table(self._context, self._table, mode.existing, write.fields, settings.layout)
        self._context.report.sql = write.query.sql
        return self._warehouse.start_query(self._job_id, write.query)

    def _survey(self, settings: WriteSettings, rows: Rows) -> dict[str, Any] | None:
        """What the mode asks about staged files, by one job in an attempt. None while that runs."""
        few = 0 if settings.is_keyed else MAX_PARTITIONS
        if not isinstance(rows, FileRows) or rows.count <= few:
            return {}
        mode = self._mode(settings, rows)
        listed = ", ".join(f"{sql} AS {name}" for name, sql in mode.questions(rows).items())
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
            return Counts(**first_row(self._context, job))
        except PermanentError:
            # The write has been made, so a result that is gone after a day must not fail it.
            return Counts(written=None)


def discard_if_empty(context: StepContext, table: TableRef) -> bool:
    """Drop a table that was created for a write that then failed. False while that goes on.

    It is a job under the lock, so that not even a worker given up for dead drops another's rows.
    """
    warehouse, job_id = context.services.warehouse, context.job_id("discard")
    lock = TableLock(context.services, table)
    job = warehouse.job(job_id)
    if job is None:
        seen = lock.look(job_id) if warehouse.table(table) else None
        if seen is None or not lock.take(seen, job_id, {}):
            # It was never created, or another writer has a use for it.
            return True
        sql = f"IF NOT EXISTS (SELECT 1 FROM {table.sql}) THEN DROP TABLE {table.sql}; END IF"
        job = warehouse.start_query(job_id, Query(sql=sql, labels=context.labels))
    if job.done:
        lock.release(job)
    return job.done


class Holder(Record, frozen=True, kw_only=True):
    job_id: str
    since: datetime
    # The marks that the table has if the job takes effect.
    marks: dict[str, str] = {}


class LockState(Numbered, frozen=True, kw_only=True):
    holder: Holder | None = None
    marks: dict[str, str] = {}


class TableLock:
    def __init__(self, services: Services, table: TableRef) -> None:
        self._services = services
        self._series = Series(services, layout.LOCKS.format(table=table.id), LockState)

    def marks(self) -> Mapping[str, str]:
        """The marks as of the last release. Read under the lock for ones that cannot move."""
        return self._read().marks

    def look(self, job_id: str) -> LockState | None:
        """The lock's state if it is free or this job's, and None while another job has it."""
        state = self._read()
        holder = state.holder
        if holder is None or holder.job_id == job_id:
            return state
        warehouse = self._services.warehouse
        job = warehouse.job(holder.job_id)
        if job is None and self._services.clock.now() > holder.since + SUBMIT_GRACE:
            # The holder may only be slow. Once its id is spent, it can never write.
            job = warehouse.fence(holder.job_id)
        return _freed(state, job) if job and job.done else None

    def take(self, seen: LockState, job_id: str, marks: Mapping[str, str]) -> bool:
        """False if anyone has touched the lock since `look` returned `seen`."""
        if seen.holder and seen.holder.job_id == job_id:
            return True
        holder = Holder(job_id=job_id, since=self._services.clock.now(), marks=dict(marks))
        return self._series.append(seen, holder=holder, marks=seen.marks)

    def release(self, job: Job) -> None:
        """Record what a terminal job came to. A writer that is quicker records the same."""
        state = self._read()
        if state.holder and state.holder.job_id == job.id:
            self._series.append(state, marks=_freed(state, job).marks)

    def _read(self) -> LockState:
        return self._series.newest() or LockState()


def _freed(state: LockState, job: Job) -> LockState:
    marks = dict(state.marks)
    if state.holder and job.took_effect:
        for name, value in state.holder.marks.items():
            marks[name] = max(value, marks.get(name, ""))
    return LockState(number=state.number, marks=marks)
