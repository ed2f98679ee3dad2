"""Which steps may begin, which never will, and how a run ends."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from enum import Enum, auto

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine.step import are_paired, scope_of
from headrace.manifest import templates
from headrace.manifest.plan import StepPlan
from headrace.state.records import Fanout, Item, Status, Stop
from headrace.state.runs import Journal

MAX_ITEMS = 5000
_IN_FLIGHT = frozenset({Status.RUNNING, Status.WAITING})
_FALSE_WORDS = ("", "false", "no", "0", "none")


class StepGate:
    """Who decides when a run's steps begin. This one leaves that to the engine."""

    def holds(self, journal: Journal, step: StepPlan) -> bool:
        return False

    def as_run_here(self, journal: Journal, step: StepPlan) -> StepPlan:
        return step

    def wait_until(self, journal: Journal) -> datetime | None:
        """For a run with nothing in flight. None if it is to end."""
        return None

    def catch_up(self, journal: Journal) -> bool:
        """After a save that was overtaken: whether the worker may go on."""
        return False


class _Result(Enum):
    """What a need has come to, as its successors see it."""

    PENDING = auto()
    FAILED = auto()
    SKIPPED = auto()
    SUCCEEDED = auto()


def _result_of(item: Item) -> _Result:
    if not item.status.ended:
        return _Result.PENDING
    if item.status is Status.SUCCEEDED:
        return _Result.SUCCEEDED
    return _Result.SKIPPED if item.status is Status.SKIPPED and not item.blocked else _Result.FAILED


def _combine(results: Iterable[_Result]) -> _Result:
    found = set(results)
    if _Result.PENDING in found:
        return _Result.PENDING
    if _Result.FAILED in found:
        return _Result.FAILED
    return _Result.SKIPPED if found == {_Result.SKIPPED} else _Result.SUCCEEDED


def all_items(journal: Journal) -> Iterator[tuple[StepPlan, int, Item]]:
    for step in journal.plan.steps:
        for index, item in enumerate(journal.state.items_of(step.name)):
            yield step, index, item


def is_in_flight(item: Item) -> bool:
    return item.status in _IN_FLIGHT


class _Tally:
    """Where the items of one step stand."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.results = Counter[_Result]()
        self.queued, self.in_flight = set[int](), set[int]()
        for index, item in enumerate(items):
            self.add(index, item)
        # A heap. An item that waits for its partner leaves it, and returns when that has ended.
        self.candidates = sorted(self.queued)

    def add(self, index: int, item: Item) -> None:
        self.results[_result_of(item)] += 1
        if item.status is Status.QUEUED:
            self.queued.add(index)
        elif is_in_flight(item):
            self.in_flight.add(index)

    def remove(self, index: int, item: Item) -> None:
        self.results[_result_of(item)] -= 1
        self.queued.discard(index)
        self.in_flight.discard(index)

    def result(self) -> _Result:
        return _combine(+self.results)


class Agenda:
    """What a run has in flight and what it can begin, at a cost that no number of items raises.

    While it is in use, items change only through its `put`.
    """

    def __init__(self, journal: Journal, gate: StepGate) -> None:
        self._journal, self._state, self._gate = journal, journal.state, gate
        self._steps = {step.name: step for step in journal.plan.steps}
        self._tallies = {name: _Tally(journal.state.items_of(name)) for name in self._steps}
        self._find_partners()

    def in_flight(self) -> list[tuple[StepPlan, int, Item]]:
        return [
            (step, index, self._state.item(name, index))
            for name, step in self._steps.items()
            for index in sorted(self._tallies[name].in_flight)
        ]

    def put(self, step: StepPlan, index: int, item: Item) -> None:
        tally = self._tallies[step.name]
        tally.remove(index, self._state.item(step.name, index))
        tally.add(index, item)
        self._state.put(step.name, index, item)
        if item.status.ended:
            for name, partners in self._partners.items():
                if step.name in partners:
                    heapq.heappush(self._tallies[name].candidates, index)

    def begin_ready_items(self) -> None:
        """Begin, skip or cancel every queued item whose needs have ended."""
        state = self._state
        for step in self._steps.values():
            # A run that never had its slot has nothing to clean up, and must not disturb another.
            if state.cancelling and not (step.always and state.admitted):
                self._cancel(step)
            elif self._tallies[step.name].queued:
                self._begin_step(step)

    def _find_partners(self) -> None:
        """The needs of each step that it follows item by item."""
        journal, steps = self._journal, self._steps
        self._partners = {
            name: [need for need in step.needs if are_paired(journal, step, steps[need])]
            for name, step in steps.items()
        }

    def _begin_step(self, step: StepPlan) -> None:
        journal, state, partners = self._journal, self._state, self._partners[step.name]
        if journal.run.refusal and not step.needs:
            self._fail(step, BadInput(journal.run.refusal))
            return
        whole = [self._tallies[need].result() for need in step.needs if need not in partners]
        if _Result.PENDING in whole:
            return
        can_run = bool(step.always or partners) or _combine(whole) is _Result.SUCCEEDED
        # A step that cannot run is skipped at once, because its task may never ask for it.
        if can_run and self._gate.holds(journal, step):
            return
        if can_run and step.for_each is not None and step.name not in state.fanouts:
            self._fan_out(step)
            return
        tally = self._tallies[step.name]
        while tally.candidates and len(tally.in_flight) < step.concurrency:
            index = heapq.heappop(tally.candidates)
            result = _combine(whole + [_result_of(state.item(name, index)) for name in partners])
            if index in tally.queued and result is not _Result.PENDING:
                self.put(step, index, _decide(journal, step, index, result))

    def _fan_out(self, step: StepPlan) -> None:
        """Fix the step's items, and begin the first of them."""
        fanouts, partners = self._state.fanouts, self._partners[step.name]
        try:
            fanouts[step.name] = fanouts[partners[0]] if partners else _listed(self._journal, step)
        except BadInput as error:
            self._fail(step, error)
            return
        self._tallies[step.name] = _Tally(self._state.items_of(step.name))
        self._find_partners()
        self._begin_step(step)

    def _fail(self, step: StepPlan, error: BadInput) -> None:
        item = self._state.item(step.name, 0)
        self.put(step, 0, _ended(self._journal, item, Status.FAILED, error))

    def _cancel(self, step: StepPlan) -> None:
        tally, now = self._tallies[step.name], self._journal.services.clock.now()
        for index in sorted(tally.queued | tally.in_flight):
            item = self._state.item(step.name, index)
            if item.status is Status.QUEUED:
                self.put(step, index, _ended(self._journal, item, Status.CANCELLED))
            elif item.stopping is not Stop.CANCELLED:
                stopping = replace(item, stopping=Stop.CANCELLED, due=now, progressed=now)
                self.put(step, index, stopping)


def _listed(journal: Journal, step: StepPlan) -> Fanout:
    values = templates.evaluate(step.for_each, scope_of(journal, step, 0))
    if not isinstance(values, list):
        raise BadInput(f"for_each must give a list, and it gave {values!r:.80}.")
    if len(values) > MAX_ITEMS:
        raise BadInput(
            f"for_each gave {len(values):,} items, and the limit is {MAX_ITEMS:,}. "
            "Let each item do more, or split the work over several runs."
        )
    return Fanout(count=len(values), values=journal.pack(values))


def _decide(journal: Journal, step: StepPlan, index: int, result: _Result) -> Item:
    item = journal.state.item(step.name, index)
    if result is not _Result.SUCCEEDED and not step.always:
        return replace(_ended(journal, item, Status.SKIPPED), blocked=result is _Result.FAILED)
    if step.condition is not None:
        try:
            verdict = templates.evaluate(step.condition, scope_of(journal, step, index))
        except BadInput as error:
            return _ended(journal, item, Status.FAILED, error)
        if verdict.strip().lower() in _FALSE_WORDS if isinstance(verdict, str) else not verdict:
            return _ended(journal, item, Status.SKIPPED)
    now = journal.services.clock.now()
    deadline = now + timedelta(seconds=step.timeout)
    return replace(
        item, status=Status.RUNNING, started=now, progressed=now, due=now, deadline=deadline
    )


def _ended(journal: Journal, item: Item, status: Status, error: BadInput | None = None) -> Item:
    now = journal.services.clock.now()
    return replace(item, status=status, ended=now, error=str(error) if error else None)
