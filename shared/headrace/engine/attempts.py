"""One call to a step, and what its outcome or its error makes of the item.

A failure never leads straight to the next attempt. The step is first asked to stop, and only
when nothing of the old attempt can still take effect does the attempt number rise.
"""

import dataclasses
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from headrace.core.errors import AttemptLost, BadInput, HeadraceError, Outdated, TransientError
from headrace.core.logs import log, redact
from headrace.engine.step import (
    Continue,
    Done,
    Outcome,
    StepContext,
    StepFactory,
    Wait,
    WriteListener,
    context_of,
)
from headrace.manifest.plan import StepPlan
from headrace.state.records import Item, Report, Status, Stop, Stored
from headrace.state.runs import Journal

# With waits that double up to five minutes, these ride out about an hour of trouble.
MAX_TRANSIENT_FAILURES = 20
MAX_LOSSES = 8
_MAX_ERROR_LENGTH = 4000


def take_turn(
    journal: Journal, make_step: StepFactory, on_write: WriteListener, step: StepPlan, index: int
) -> Item:
    item = journal.state.item(step.name, index)
    clock = journal.services.clock
    context = dataclasses.replace(context_of(journal, step, index), on_write=on_write)
    if not item.stopping and item.deadline and clock.now() >= item.deadline:
        error = f"It did not finish within its timeout of {timedelta(seconds=step.timeout)}."
        if context.report.awaited:
            error += f" It was waiting for {context.report.awaited}."
        return _begin_stopping(item, Stop.FAILED, error, clock.now())
    runner = None
    try:
        runner = make_step(step)
        outcome = runner.stop(context) if item.stopping else runner.advance(context)
        # An outcome that no record can hold must fail the step, or its task would come for ever.
        msgspec.json.encode(outcome)
    except Exception as error:
        explained = runner.explained(context, error) if runner else error
        return _after_error(_with_report(journal, item, context), explained, clock.now())
    item = replace(_with_report(journal, item, context), transient_failures=0)
    if outcome is None:
        # A next attempt starts with an empty report, but for what this one has cost.
        bill = journal.pack(Report(bytes_billed=context.report.bytes_billed))
        return _after_stopping(item, step, bill, clock.now())
    return _after_outcome(journal, step, item, outcome, clock.now())


def _with_report(journal: Journal, item: Item, context: StepContext) -> Item:
    return replace(item, report=journal.pack_progress(context.step, context.report))


def _after_outcome(
    journal: Journal, step: StepPlan, item: Item, outcome: Outcome, now: datetime
) -> Item:
    match outcome:
        case Done(output, skipped):
            status = Status.SKIPPED if skipped else Status.SUCCEEDED
            ended = _ended(item, status, now)
            return replace(ended, output=journal.pack(output), error=None)
        case Continue(checkpoint):
            stored = journal.pack_progress(step, checkpoint)
            return replace(item, status=Status.RUNNING, checkpoint=stored, progressed=now, due=now)
        case Wait(seconds):
            if seconds is None:
                waited = (now - (item.progressed or now)).total_seconds()
                seconds = min(max(waited / 5, 0.1), 60)
            due = now + timedelta(seconds=seconds)
            if item.deadline and not item.stopping:
                due = min(due, item.deadline)
            return replace(item, status=Status.WAITING, due=due)


def _after_error(item: Item, error: Exception, now: datetime) -> Item:
    message = str(error)
    if not isinstance(error, HeadraceError):
        log.exception("The step met an error that Headrace did not expect.")
        message = f"{type(error).__name__}: {error}"
    message = redact(message)[:_MAX_ERROR_LENGTH]
    if isinstance(error, TransientError) and item.transient_failures < MAX_TRANSIENT_FAILURES:
        delay = min(2**item.transient_failures, 300)
        log.warning("Trying again in %d s: %s", delay, message)
        due = now + timedelta(seconds=delay)
        return replace(
            item, status=Status.WAITING, transient_failures=item.transient_failures + 1, due=due
        )
    if item.stopping:
        # Its jobs may be alive. `stopping` stays set, so that `retry` first looks at them again.
        cause = f"{item.error} Then it" if item.error else "It"
        message = f"{cause} could not be stopped: {message}"
        return replace(item, status=Status.FAILED, ended=now, due=None, error=message)
    if isinstance(error, AttemptLost):
        item = replace(item, losses=0) if isinstance(error, Outdated) else item
        return _begin_stopping(item, Stop.LOST, message, now)
    stop = Stop.BAD_INPUT if isinstance(error, BadInput) else Stop.FAILED
    return _begin_stopping(item, stop, message, now)


def _begin_stopping(item: Item, stop: Stop, error: str, now: datetime) -> Item:
    return replace(item, stopping=stop, error=error, transient_failures=0, progressed=now, due=now)


def _after_stopping(item: Item, step: StepPlan, bill: Stored, now: datetime) -> Item:
    if item.stopping is Stop.CANCELLED:
        return _ended(item, Status.CANCELLED, now)
    if item.stopping is Stop.LOST and item.losses < MAX_LOSSES:
        delay: float = 2**item.losses - 1
        item = replace(item, losses=item.losses + 1)
    elif item.stopping is not Stop.BAD_INPUT and item.failures < step.retries:
        delay = step.retry_delay
        item = replace(item, failures=item.failures + 1)
    else:
        return _ended(item, Status.FAILED, now)
    log.warning("Attempt %d ended; the next begins in %g s: %s", item.attempt, delay, item.error)
    due = now + timedelta(seconds=delay)
    return replace(
        item,
        status=Status.WAITING,
        attempt=item.attempt + 1,
        earlier_errors=item.errors_so_far(),
        stopping=None,
        checkpoint=None,
        report=bill,
        progressed=due,
        due=due,
        deadline=due + timedelta(seconds=step.timeout),
    )


def _ended(item: Item, status: Status, now: datetime) -> Item:
    return replace(
        item,
        status=status,
        ended=now,
        stopping=None,
        checkpoint=None,
        deadline=None,
        progressed=None,
        due=None,
    )
