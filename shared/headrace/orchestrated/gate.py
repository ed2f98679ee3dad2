"""In an orchestrated run, Airflow or Argo decides when a step begins and when it is tried again.

Everything else stays here, such as `if`, `for_each` and what a failure blocks, so that a pipeline
means the same under every orchestrator.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from headrace.engine.graph import StepGate, all_items, is_in_flight
from headrace.manifest.plan import StepPlan
from headrace.state.records import Item, Status
from headrace.state.runs import Journal

# The step that triggers the DAG of an event's run. No user's step can have this name.
TRIGGER_DAG = "_airflow"
# How long a run waits for a release. It keeps its slot under `max_active_runs` meanwhile.
HOLD = timedelta(days=1)


def is_held(journal: Journal) -> bool:
    """No release will come for a run that is cancelled, or whose DAG could not be triggered."""
    state = journal.state
    return bool(journal.run.held_by) and not (
        state.taken_over or state.cancelling or state.item(TRIGGER_DAG, 0).status is Status.FAILED
    )


def will_be_retried(step: StepPlan, item: Item) -> bool:
    return item.status is Status.FAILED and item.failures < step.retries


def awaits_orchestrator(journal: Journal) -> bool:
    """Whether nothing is in flight, and a release or a retry is still to come."""
    if not is_held(journal):
        return False
    items = [(s, item) for s in journal.plan.steps for item in journal.state.items_of(s.name)]
    if any(item.status in (Status.RUNNING, Status.WAITING) for _, item in items):
        return False
    return any(item.status is Status.QUEUED or will_be_retried(s, item) for s, item in items)


class OrchestratorGate(StepGate):
    def holds(self, journal: Journal, step: StepPlan) -> bool:
        is_released = (
            step.name == TRIGGER_DAG or journal.state.item(step.name, 0).release is not None
        )
        return not is_released and is_held(journal)

    def as_run_here(self, journal: Journal, step: StepPlan) -> StepPlan:
        """The orchestrator makes the retries, and they must not multiply with the engine's."""
        return replace(step, retries=0) if is_held(journal) else step

    def wait_until(self, journal: Journal) -> datetime | None:
        """Until when a run with nothing in flight waits. None if it is to end.

        Airflow does not say that it has given a DAG run up. Lapsing loses nothing, because a late
        release resumes the run.
        """
        if not awaits_orchestrator(journal):
            return None
        state, now = journal.state, journal.services.clock.now()
        ends = (item.ended for item in state.items.values() if item.ended)
        delay = timedelta(seconds=max(step.retry_delay for step in journal.plan.steps))
        until = max(ends, default=journal.run.created) + delay + HOLD
        if now < until:
            return until
        error = f"{str(journal.run.held_by).title()} did not release it within a day."
        for step in journal.plan.steps:
            for index, item in enumerate(state.items_of(step.name)):
                if item.status is Status.QUEUED:
                    lapsed = replace(item, status=Status.CANCELLED, ended=now, error=error)
                    state.put(step.name, index, lapsed)
        return None

    def catch_up(self, journal: Journal) -> bool:
        """After a save that was overtaken: whether only releases had come between.

        The journal is then the newest state with this worker's unsaved turns on top. Dropping those
        would repeat a mail whenever a step beside it was released.
        """
        mine = journal.state
        journal.reload()
        state = journal.state
        # The failed save has counted its own number.
        if state.number - (mine.number - 1) != state.releases - mine.releases:
            return False
        for step, index, stored in all_items(journal):
            if is_in_flight(mine.saved_item(step.name, index)):
                item = replace(mine.item(step.name, index), release=stored.release)
                state.put(step.name, index, item)
        return True
