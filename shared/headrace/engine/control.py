"""Starting and cancelling runs. Each records the wish and leaves the work to a task."""

from collections.abc import Callable

from msgspec.structs import replace

from headrace.core.errors import NotFound, TransientError, UsageError
from headrace.engine import admission
from headrace.manifest.plan import Plan
from headrace.ports.services import Services
from headrace.state import retention
from headrace.state.records import Run
from headrace.state.runs import Journal, Overtaken, RunIndex, run_record, wake
from headrace.state.store import INCARNATED_FORMAT, StateStore

# Their runs' ids come from a key that a user chooses, and may choose again after the run expired.
_KEYED_TRIGGERS = ("http", "message", "webhook", "backfill")


def start(services: Services, run: Run) -> bool:
    """Record the run and enqueue it. False if an earlier delivery of its event recorded it."""
    if run.trigger in _KEYED_TRIGGERS:
        run = _incarnated(services, run)
    is_new = StateStore(services).create(run_record(run.id), run)
    earlier = None if is_new else Journal(services, run.id)
    run = earlier.run if earlier else run
    if earlier is None or earlier.state.number == 0:
        index = RunIndex(services)
        # In this order: the daily pass leaves a run that it finds listed to the sweeper.
        index.activate(run.id, 0)
        index.add(run)
    if is_new:
        admission.queue_up(services, run)
    # Enqueue even if the run exists: an earlier delivery may have died between these calls.
    wake(services, run, 0)
    return is_new


def _incarnated(services: Services, run: Run) -> Run:
    # It would take the states that are left for its own, or be deleted with them.
    if retention.is_being_deleted(services, run.id):
        raise TransientError(
            f"An expired run with the id {run.id} is being deleted. Try again in a few minutes."
        )
    return replace(run, format=INCARNATED_FORMAT, incarnation=services.clock.token())


def only(plan: Plan, name: str) -> Plan:
    """The plan cut down to one step."""
    for step in plan.steps:
        if step.name == name:
            return replace(plan, steps=(replace(step, needs=()),))
    known = ", ".join(step.name for step in plan.steps)
    raise NotFound(f'Pipeline {plan.pipeline} has no step "{name}". It has: {known}.')


def cancel(services: Services, run_id: str) -> None:
    def ask(journal: Journal) -> None:
        if journal.state.status.ended:
            raise UsageError(f"Run {run_id} has already ended: {journal.state.status}.")
        journal.state.cancelling = True

    journal = amended(services, run_id, ask)
    # Overdue from the start, so that it does not wait behind the tasks of a long backfill.
    journal.wake(journal.run.created)


def amend(services: Services, run_id: str, change: Callable[[Journal], None]) -> None:
    """Apply a change to the run's newest state, whoever else is writing, and wake the run."""
    amended(services, run_id, change).wake()


def amended(services: Services, run_id: str, change: Callable[[Journal], None]) -> Journal:
    journal = Journal(services, run_id)
    while True:
        change(journal)
        journal.state.wake_at = services.clock.now()
        try:
            journal.save()
        except Overtaken:
            journal.reload()
        else:
            return journal
