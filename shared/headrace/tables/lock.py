"""One writer for a table at a time.

A lock belongs to a BigQuery job, not to a worker, and no lease runs out: it is free exactly when
that job is terminal. Its record also carries what must change only if that job takes effect: the
table's marks, such as the newest file that replaced it, and the next entry of its ledger.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from headrace.manifest.plan import Record
from headrace.ports.services import Services
from headrace.ports.warehouse import Job, TableRef
from headrace.state import layout
from headrace.state.ledger import Entry, publish
from headrace.state.store import Numbered, Series

# How long a holder may take to submit its job before another writer spends the job's id.
SUBMIT_GRACE = timedelta(seconds=60)
# The mark that says when the table was last corrected.
CORRECTED = "corrected"


class Holder(Record, frozen=True, kw_only=True):
    job_id: str
    since: datetime
    # If the job takes effect, the table's marks rise to the first and become the second.
    marks: dict[str, str] = {}
    new_marks: dict[str, str] = {}
    entry: Entry | None = None


class LockState(Numbered, frozen=True, kw_only=True):
    holder: Holder | None = None
    marks: dict[str, str] = {}
    # A release that kept no ledger has written the table.
    predates_ledger: bool = True


class TableLock:
    def __init__(self, services: Services, table: TableRef) -> None:
        self._services, self._table = services, table
        self._series = Series(services, layout.LOCKS.format(table=table.id), LockState)

    def marks(self) -> Mapping[str, str]:
        """The marks as of the last release. Read under the lock for ones that cannot move."""
        return self._read().marks

    def predates_ledger(self) -> bool:
        return self._read().predates_ledger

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
        return self._freed(state, job) if job and job.done else None

    def take(
        self,
        seen: LockState,
        job_id: str,
        marks: Mapping[str, str],
        new_marks: Mapping[str, str] | None = None,
        entry: Entry | None = None,
    ) -> bool:
        """False if anyone has touched the lock since `look` returned `seen`."""
        if seen.holder and seen.holder.job_id == job_id:
            return True
        holder = Holder(
            job_id=job_id,
            since=self._services.clock.now(),
            marks=dict(marks),
            new_marks=dict(new_marks or {}),
            entry=entry and replace(entry, number=seen.number + 1),
        )
        return self._append(replace(seen, holder=holder))

    def release(self, job: Job) -> None:
        """Record what a terminal job came to. A writer that is quicker records the same."""
        state = self._read()
        if state.holder and state.holder.job_id == job.id:
            self._append(self._freed(state, job))

    def _read(self) -> LockState:
        return self._series.newest() or LockState(predates_ledger=False)

    def _append(self, state: LockState) -> bool:
        return self._series.put(state.number + 1, replace(state, number=state.number + 1))

    def _freed(self, state: LockState, job: Job) -> LockState:
        marks, holder = dict(state.marks), state.holder
        if holder and job.took_effect:
            for name, value in holder.marks.items():
                marks[name] = max(value, marks.get(name, ""))
            marks |= holder.new_marks
            if entry := holder.entry:
                if entry.creates_table and (made := self._services.warehouse.table(self._table)):
                    entry = replace(entry, table_created=made.created)
                publish(self._services, entry)
        return replace(state, holder=None, marks=marks)
