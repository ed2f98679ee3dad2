"""Reopening a run that has ended, with its steps as the project has them now."""

from collections.abc import Callable, Set
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import UsageError
from headrace.engine import admission
from headrace.engine.control import amended, only
from headrace.engine.step import have_same_items
from headrace.manifest import params
from headrace.manifest.plan import Plan, StepPlan
from headrace.manifest.templates import is_template
from headrace.ports.services import Services
from headrace.state.records import Fanout, Item, Status, Stop
from headrace.state.runs import Journal, RunIndex
from headrace.state.store import CORRECTING_FORMAT


class NotRetryable(UsageError):
    """The run has not failed and is not cancelled."""


def retry_run(
    services: Services,
    run_id: str,
    current: Plan,
    *,
    stops_seen: int | None = None,
    first_step: str | None = None,
    check: Callable[[Journal], None] = lambda _: None,
) -> None:
    """Resume a run at its unfinished steps, as the current plan has them.

    The stops of its backfill do not hold for it: all so far, or else the first `stops_seen`.
    `first_step` and those after it run again even if they succeeded, unless `check` raises.
    """

    def reopen(journal: Journal) -> None:
        run, state = journal.run, journal.state
        if first_step and not state.status.ended:
            raise NotRetryable(f"Run {run_id} is {state.status}. Let it end, or cancel it.")
        if not first_step and state.status not in (Status.FAILED, Status.CANCELLED):
            raise NotRetryable(
                f"Run {run_id} is {state.status}. Only a failed or cancelled run can be retried."
                + " To run steps again on purpose, add --from STEP." * state.status.ended
            )
        check(journal)
        plan = plan_for(journal, current)
        if run.refusal and run.body is not None:
            state.params = _read_again(run.body, plan)
        again = steps_from(plan, first_step) if first_step else []
        journal.plan = _reopen_steps(journal, plan, {step.name for step in again})
        if again:
            state.format = CORRECTING_FORMAT
        state.plan = journal.pack(journal.plan)
        reopen_run(journal)
        state.taken_over = bool(journal.run.held_by)
        state.stops_seen = (
            admission.count_stops(services, *run.limits) if stops_seen is None else stops_seen
        )

    journal = amended(services, run_id, reopen)
    admission.queue_up(services, journal.run, journal.state.retries)
    journal.wake()


def plan_for(journal: Journal, current: Plan) -> Plan:
    """What a retry makes of the project's plan."""
    if journal.run.correction:
        # It was made for this run alone.
        return journal.plan
    return only(current, journal.run.only_step) if journal.run.only_step else current


def steps_from(plan: Plan, name: str) -> list[StepPlan]:
    """The step, and all that need it, however indirectly."""
    names = {only(plan, name).steps[0].name}
    for step in plan.steps:
        names.update([] if names.isdisjoint(step.needs) else [step.name])
    return [step for step in plan.steps if step.name in names]


def _read_again(body: bytes, plan: Plan) -> dict[str, Any]:
    try:
        return params.of_message(plan.params, body)
    except UsageError as error:
        raise UsageError(f"The message still does not fit {plan.pipeline}. {error}") from None


def reopen_run(journal: Journal) -> None:
    """Queue an ended run again, from the state that is about to be saved."""
    state = journal.state
    state.status, state.error = Status.QUEUED, None
    state.cancelling = state.admitted = False
    state.retries += 1
    RunIndex(journal.services).activate(journal.run.id, state.number + 1)


def may_replace(journal: Journal, old: StepPlan, new: StepPlan) -> bool:
    """Only the kind of step that started a job knows how to stop it."""
    return old.kind == new.kind or not any(i.stopping for i in journal.state.items_of(old.name))


def _is_finished(item: Item) -> bool:
    return item.status is Status.SUCCEEDED or (item.status is Status.SKIPPED and not item.blocked)


def _reopen_steps(journal: Journal, current: Plan, again: Set[str]) -> Plan:
    state, now = journal.state, journal.services.clock.now()
    before = {step.name: step for step in journal.plan.steps}
    steps, open_steps = [], set[str]()
    for step in current.steps:
        old = before.pop(step.name, step)
        items = list(state.items_of(step.name))
        # A clean-up has to follow the new try as it followed the old one.
        starts_over = step.name in again or (step.always and not open_steps.isdisjoint(step.needs))
        if all(map(_is_finished, items)) and not starts_over:
            steps.append(replace(old, needs=step.needs))
            continue
        open_steps.add(step.name)
        is_alive = any(item.stopping for item in items)
        steps.append(step if may_replace(journal, old, step) else replace(old, needs=step.needs))
        has_results = not starts_over and any(item.status is Status.SUCCEEDED for item in items)
        if not is_alive and not has_results:
            state.fanouts.pop(step.name, None)
            starts_over = True
        elif step.name in state.fanouts and not have_same_items(step, old):
            _change_items(journal, old, step, open_steps)
        for index, item in enumerate(items):
            if starts_over or not _is_finished(item):
                repeats = item.repeats + (step.name in again and item.status is Status.SUCCEEDED)
                state.put(step.name, index, replace(reopened(item, step, now), repeats=repeats))
    # Steps that have left the project stay in the run if they did something.
    gone = [
        replace(step, needs=())
        for step in before.values()
        if all(map(_is_finished, state.items_of(step.name)))
    ]
    return replace(current, steps=(*gone, *steps))


def _change_items(journal: Journal, old: StepPlan, new: StepPlan, open_steps: Set[str]) -> None:
    """Give a step that is partly done its changed list. An item is known by its position."""
    state, values = journal.state, new.for_each
    before, items = journal.value(state.fanouts[old.name].values), state.items_of(old.name)
    kept = [n for n, item in enumerate(items) if item.status is Status.SUCCEEDED or item.stopping]
    follows_finished = any(
        step.name in old.needs and step.name not in open_steps and have_same_items(old, step)
        for step in journal.plan.steps
    )
    if (
        follows_finished
        or not isinstance(values, list)
        or is_template(repr(values))
        or any(values[n : n + 1] != [before[n]] for n in kept)
    ):
        raise UsageError(
            f"The for_each of {old.name} has changed, and run {journal.run.id} has done some of "
            "the old items. Put it back, with an `if` for items to leave out, or start a new run."
        )
    state.fanouts[old.name] = Fanout(count=len(values), values=journal.pack(values))


def reopened(item: Item, step: StepPlan, now: datetime) -> Item:
    if item.stopping:
        return replace(
            item,
            status=Status.RUNNING,
            stopping=Stop.LOST,
            failures=0,
            losses=0,
            transient_failures=0,
            ended=None,
            due=now,
            deadline=now + timedelta(seconds=step.timeout),
        )
    has_failed = item.started and item.status is Status.FAILED
    return Item(
        attempt=item.attempt + 1 if item.started else item.attempt,
        repeats=item.repeats,
        earlier_errors=item.errors_so_far() if has_failed else item.earlier_errors,
    )
