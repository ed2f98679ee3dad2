"""Reviving runs whose task was lost, or gave up."""

from datetime import timedelta

from headrace.core.errors import HeadraceError
from headrace.core.logs import labelled, log
from headrace.engine import admission
from headrace.engine.control import amend
from headrace.ports.services import Services
from headrace.state.runs import Journal, RunIndex

# Tasks are now and then minutes late.
OVERDUE = timedelta(minutes=10)
# Longer than a worker may live.
SILENT = timedelta(minutes=35)


def sweep(services: Services) -> list[str]:
    """Give each stalled run a new task, and return their ids."""
    revived = []
    for run_id in RunIndex(services).active():
        with labelled(run=run_id):
            try:
                if _revive(services, run_id):
                    revived.append(run_id)
            except HeadraceError as error:
                log.warning("The sweeper passed over this run: %s", error)
    return revived


def _revive(services: Services, run_id: str) -> bool:
    journal = Journal(services, run_id)
    state = journal.state
    if state.status.ended:
        # Its worker may have died before it woke the run that is next.
        admission.leave(journal)
        RunIndex(services).add_end(journal.run, state)
        RunIndex(services).deactivate(run_id, state.number)
        return False
    if state.updated and not state.wake_at:
        stalled_at = state.updated + SILENT
    else:
        stalled_at = (state.wake_at or journal.run.created) + OVERDUE
    if services.clock.now() < stalled_at:
        return False
    log.warning("The run had stalled, and is woken again.", extra={"event": "run_revived"})
    if state.number == 0:
        # Whoever recorded it may have died before listing it, and nobody does from state 1 on.
        RunIndex(services).add(journal.run)
    # A new state, because the name of the last one's task may be spent.
    amend(services, run_id, lambda _: None)
    return True
