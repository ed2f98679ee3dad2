"""The runs that writes to tables ask for.

A step announces its write before it is stored as done, so a death in between only repeats the
announcement. Each date of a pipeline has a series that knows the writes by their ids, and that
numbers the date's runs. So of two writes at one moment, just one completes the date.
"""

from collections.abc import Iterator
from datetime import date, datetime, timedelta

import msgspec
from msgspec.structs import replace

from headrace.core.errors import NotFound
from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.manifest.plan import Manifest, Pipeline, Record
from headrace.ports.services import Services
from headrace.ports.warehouse import TableRef
from headrace.state import layout
from headrace.state.records import Run, Status
from headrace.state.runs import Journal
from headrace.state.store import Numbered, Series, StateStore
from headrace.triggers.runs import begin, new_run, start_of_day

# An announcement comes again within minutes, if at all, and a date may have any number of writes.
_REMEMBERED_WRITES = 1000
# A run has been started by then. It must not be started anew once it has expired.
_STARTED_WITHIN = timedelta(days=14)


class Write(Record, frozen=True, kw_only=True):
    id: str
    # With its project.
    table: str
    day: date
    # By a backfill that sends no mail, and so must cause none.
    quiet: bool = False


class _Day(Numbered, frozen=True, kw_only=True):
    # When each table was last written, by its name in the trigger.
    written: dict[str, datetime] = {}
    writes: tuple[str, ...] = ()
    # How many runs the date has had, and the facts of the last.
    runs: int = 0
    asked: datetime | None = None
    quiet: bool = False


class Readiness(msgspec.Struct, kw_only=True):
    """Its fields are those of `headrace waiting --json`."""

    pipeline: str
    date: date
    written: dict[str, datetime]
    missing: list[str]


def announce(manifest: Manifest, context: StepContext, table: TableRef) -> None:
    services, run = context.services, context.run
    for name in manifest.waiting_for(table.id, services.deployment.project):
        write = Write(
            id=digest(context.attempt_id, table.id, length=16),
            table=table.id,
            day=date.fromisoformat(context.scope["ds"]),
            quiet=run.quiet and not run.correction,
        )
        if name in manifest.pipelines:
            accept(services, manifest.pipelines[name], write)
        else:
            # It has errors, as only on a laptop, and its tasks are held until they are mended.
            task = {"pipeline": name, "write": msgspec.to_builtins(write)}
            services.queue.enqueue(digest(name, write.id), task)


def accept(services: Services, pipeline: Pipeline, write: Write) -> None:
    trigger = pipeline.triggers.tables
    name = trigger and trigger.name_of(write.table, services.deployment.project)
    if not (trigger and name):
        return
    series = _series(services, pipeline, write.day)
    while True:
        seen, now = series.newest() or _Day(), services.clock.now()
        # Whoever asked for it may have died. All before it were started by whoever came next.
        last = _start(services, pipeline, write.day, seen)
        if write.id in seen.writes:
            return
        day = replace(
            seen,
            number=seen.number + 1,
            written={**seen.written, name: now},
            writes=(*seen.writes, write.id)[-_REMEMBERED_WRITES:],
        )
        is_complete = day.written.keys() >= set(trigger.all)
        if is_complete and not (last and _will_see(services, last, write)):
            day = replace(day, runs=day.runs + 1, asked=now, quiet=write.quiet)
        if series.put(day.number, day):
            if day.runs > seen.runs:
                _start(services, pipeline, write.day, day)
            return


def _start(services: Services, pipeline: Pipeline, day: date, record: _Day) -> Run | None:
    if not record.asked or services.clock.now() > record.asked + _STARTED_WITHIN:
        return None
    plan = pipeline.plan
    run = new_run(
        services, plan, "tables", f"{day}/{record.runs}", logical_time=start_of_day(day, plan)
    )
    # One run of a date at a time, so that further writes meet one that is queued.
    run = replace(run, quiet=record.quiet, limits={f"tables/{plan.pipeline}/{day}": 1})
    begin(services, run, f"its tables of {day}")
    return run


def _will_see(services: Services, run: Run, write: Write) -> bool:
    """A step acts only after its start is stored, and the write was made before this look."""
    try:
        state = Journal(services, run.id).state
    except NotFound:
        return False
    is_untouched = state.status is Status.QUEUED and not (state.cancelling or state.retries)
    return is_untouched and (write.quiet or not run.quiet)


def readiness(services: Services, pipeline: Pipeline, day: date) -> Readiness:
    trigger, seen = pipeline.triggers.tables, _series(services, pipeline, day).newest() or _Day()
    names = trigger.names if trigger else ()
    written = {name: seen.written[name] for name in names if name in seen.written}
    is_met = trigger and trigger.any and written
    missing = [] if is_met else [name for name in names if name not in written]
    return Readiness(pipeline=pipeline.name, date=day, written=written, missing=missing)


def waiting_dates(services: Services, pipeline: Pipeline, among_last: int) -> Iterator[Readiness]:
    """Those for which some of its tables have been written and not all, the latest first."""
    if pipeline.triggers.tables and pipeline.triggers.tables.all:
        days = StateStore(services).folders(layout.AWAITED.format(pipeline=pipeline.name))
        for day in sorted(days, reverse=True)[:among_last]:
            if (found := readiness(services, pipeline, date.fromisoformat(day))).missing:
                yield found


def _series(services: Services, pipeline: Pipeline, day: date) -> Series[_Day]:
    return Series(services, layout.AWAITED.format(pipeline=pipeline.name) + str(day), _Day)
