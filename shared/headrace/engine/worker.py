"""Advancing a run for as long as that is cheap, then leaving it to a later task.

Each state of a run has at most one task, named after its number. A task is acknowledged only when
the run has ended or the task of a later state exists, so a run never lacks one.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from headrace.core.logs import labelled, log
from headrace.engine import admission
from headrace.engine.attempts import take_turn
from headrace.engine.graph import Agenda, StepGate, all_items, is_in_flight
from headrace.engine.step import StepFactory, WriteListener
from headrace.ports.services import Services
from headrace.state.records import Item, Status, status_of
from headrace.state.runs import Journal, Overtaken, RunIndex

# Waiting longer than this costs more than being woken.
PATIENCE = timedelta(seconds=15)
# No turn begins after this, which leaves a long one most of the function's 30 minutes.
TIME_BUDGET = timedelta(minutes=4)
# How long another worker of the run is left alone before anyone checks that it lives.
CONCURRENT_GRACE = timedelta(seconds=30)
# Cloud Tasks schedules at most 30 days ahead.
_LONGEST_SLEEP = timedelta(days=7)


def advance(
    services: Services,
    make_step: StepFactory,
    orchestrator: StepGate,
    run_id: str,
    number: int,
    on_write: WriteListener = lambda *_: None,
) -> None:
    """Handle the task of a run's state `number`. Returning acknowledges it.

    `orchestrator` is the gate of the runs that Airflow or Argo orchestrates.
    """
    journal = Journal(services, run_id, number)
    state = journal.state
    with labelled(run=run_id, pipeline=journal.plan.pipeline):
        if state.number > number and state.wake_at:
            # A later state is asleep. Its writer may have died before it made the task.
            journal.wake(state.wake_at)
            return
        slots = admission.Admission(journal)
        try:
            if not state.status.ended:
                _Invocation(
                    journal,
                    make_step,
                    on_write,
                    slots,
                    orchestrator if journal.run.held_by else StepGate(),
                ).work()
        except Overtaken:
            journal.reload()
            slots.after_losing()
            if not journal.state.status.ended:
                # The other may be this very task's earlier delivery, timed out and about to die.
                journal.wake(journal.state.wake_at or services.clock.now() + CONCURRENT_GRACE)
        if journal.state.status.ended:
            admission.leave(journal)
            _deactivate(journal)


def cancel_if_queued(journal: Journal) -> bool:
    """End a run that has not begun, which spares it a task. The caller wakes whoever is next."""
    state, index = journal.state, RunIndex(journal.services)
    agenda = Agenda(journal, StepGate())
    if state.admitted or agenda.in_flight():
        return False
    if state.number == 0:
        # Whoever recorded it may have died before listing it, and nobody does from state 1 on.
        index.add(journal.run)
    state.cancelling = True
    agenda.begin_ready_items()
    try:
        with labelled(run=journal.run.id, pipeline=journal.plan.pipeline):
            _end(journal)
    except Overtaken:
        return False
    admission.leave_queues(journal)
    _deactivate(journal)
    return True


def _deactivate(journal: Journal) -> None:
    state, index = journal.state, RunIndex(journal.services)
    index.add_end(journal.run, state)
    # A run that was never retried has only the entry 0, which spares a listing.
    index.deactivate(journal.run.id, state.number if state.retries else 0)


class _Invocation:
    def __init__(
        self,
        journal: Journal,
        make_step: StepFactory,
        on_write: WriteListener,
        slots: admission.Admission,
        gate: StepGate,
    ) -> None:
        self._journal, self._slots, self._gate = journal, slots, gate
        self._make_step, self._on_write = make_step, on_write
        self._clock = journal.services.clock
        self._began = self._progressed = self._clock.now()

    def work(self) -> None:
        while True:
            try:
                return self._work()
            except Overtaken:
                if not self._gate.catch_up(self._journal):
                    raise

    def _work(self) -> None:
        journal, state = self._journal, self._journal.state
        if not state.admitted and not state.cancelling:
            has_slots = self._slots.admit()
            if admission.is_stopped(journal):
                state.cancelling = True
            elif has_slots:
                state.admitted = True
            else:
                return self._sleep_until(self._clock.now() + admission.LOOK_AGAIN, Status.QUEUED)
        agenda = Agenda(journal, self._gate)
        while True:
            agenda.begin_ready_items()
            flying = agenda.in_flight()
            if not flying:
                until = self._gate.wait_until(journal)
                return self._sleep_until(until) if until else _end(journal)
            now = self._clock.now()
            step, index, item = min(flying, key=lambda entry: entry[2].due or now)
            due = max(item.due or now, now)
            is_overdue = due == now
            if now > self._began + TIME_BUDGET or (
                not is_overdue and due > self._progressed + PATIENCE
            ):
                return self._sleep_until(due)
            # A step acts only on what is stored, so whoever comes after a crash acts alike.
            if self._has_news():
                self._save(Status.RUNNING)
            if not is_overdue:
                self._clock.sleep((due - now).total_seconds())
            with labelled(step=step.name):
                step = self._gate.as_run_here(journal, step)
                after = take_turn(journal, self._make_step, self._on_write, step, index)
                agenda.put(step, index, after)
                if after.status.ended:
                    log.info(after.status)
            if _is_news(item, after) or item.report != after.report:
                self._progressed = self._clock.now()

    def _has_news(self) -> bool:
        state = self._journal.state
        return any(_is_news(saved, state.items[key]) for key, saved in state.unsaved.items())

    def _save(self, status: Status, wake_at: datetime | None = None) -> None:
        state = self._journal.state
        state.status, state.wake_at = status, wake_at
        self._journal.save()

    def _sleep_until(self, due: datetime, status: Status = Status.WAITING) -> None:
        wake_at = min(due, self._clock.now() + _LONGEST_SLEEP)
        self._save(status, wake_at)
        self._journal.wake(wake_at)


def _end(journal: Journal) -> None:
    state, items = journal.state, list(all_items(journal))
    failures = (
        f"{step.name}: {item.error}" for step, _, item in items if item.status is Status.FAILED
    )
    status = status_of(item for _, _, item in items)
    state.status, state.error, state.wake_at = status, next(failures, None), None
    journal.save()
    if status is Status.FAILED:
        log.error("The run failed. %s", state.error, extra={"event": "run_failed"})
    else:
        log.info("The run ended: %s.", status, extra={"event": f"run_{status}"})


def _is_news(before: Item, after: Item) -> bool:
    """Whether the change is worth a write. The report and the next look can wait for one."""
    if is_in_flight(before) and is_in_flight(after):
        return replace(before, status=after.status, due=after.due, report=after.report) != after
    return before != after
