"""When a queued run may begin: once it has a slot under each of its limits, unless it is stopped.

For each limit, a numbered record names the runs that hold a slot, and that alone keeps the count.
A slot is free once its run has ended. A queue of markers decides who is next, and whom to wake.

No wake-up is lost, because whoever changes what a run would find writes that run's next state.
A worker that looked before the change then fails to save, and a later one looks again.

A stop names a limit and a range of dates, and so ends many queued runs by one write. A run looks at
the stops after it has its slots and before it begins, and heeds those that came after it.
"""

from contextlib import suppress
from datetime import date, timedelta

from headrace.core.errors import NotFound
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.records import Run, State
from headrace.state.runs import Journal, Overtaken
from headrace.state.store import Numbered, Series, StateStore

# A waiting run is woken when a slot comes free. It looks by itself in case the waker crashed.
LOOK_AGAIN = timedelta(minutes=30)


class _Slots(Numbered, frozen=True, kw_only=True):
    # Tickets.
    holders: tuple[str, ...] = ()


class Admission:
    """One worker's attempts to get a run its slots."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._has_taken_a_slot = False

    def admit(self) -> bool:
        """Take a slot under each of the run's limits, or queue for the first that is full."""
        # All runs take them in one order, so no two wait for each other.
        return all(self._enter(scope, size) for scope, size in limits(self._journal).items())

    def after_losing(self) -> None:
        """Another worker of the run has saved first, and the journal holds its state.

        That one may have looked before this one took a slot, and so put the run to sleep. The run
        has left the queue, so nobody else would wake it.
        """
        journal = self._journal
        while self._has_taken_a_slot and _is_waiting(journal.state) and not _try_to_wake(journal):
            journal.reload()

    def _enter(self, scope: str, size: int) -> bool:
        services, run, state = self._journal.services, self._journal.run, self._journal.state
        store, ticket = StateStore(services), _ticket(run, state.retries)
        slots = Series(services, layout.SLOTS.format(scope=scope), _Slots)
        marker = _marker(scope, run, state.retries)
        # Before looking, so that whoever frees a slot afterwards finds this run in the queue.
        store.mark(marker)
        while True:
            seen = slots.newest() or _Slots()
            others = [holder for holder in seen.holders if holder != ticket]
            if ticket not in seen.holders:
                first = _first_waiting(services, scope)
                if first is None or first.run.id != run.id:
                    return False
                others = [other for other in others if _unless_ended(services, other)]
                if len(others) >= size:
                    return False
            # A holder writes too: an expired run may have had its id, and be seen as ended.
            if slots.append(seen, holders=(*others, ticket)):
                break
        self._has_taken_a_slot |= ticket not in seen.holders
        store.delete(marker)
        wake_next(services, scope)
        return True


def limits(journal: Journal) -> dict[str, int]:
    return dict(sorted((journal.plan.limits | journal.run.limits).items()))


def holders(services: Services, *scopes: str) -> set[str]:
    """The runs that have a slot. Some may have ended."""
    slots = (Series(services, layout.SLOTS.format(scope=s), _Slots).newest() for s in scopes)
    return {ticket.partition(".")[0] for each in slots if each for ticket in each.holders}


def queue_up(services: Services, run: Run, retries: int = 0) -> None:
    """Fix a run's turn under its own limit before it has a task, since tasks come in no order."""
    for scope in run.limits:
        StateStore(services).mark(_marker(scope, run, retries))


def leave_queues(journal: Journal) -> None:
    """After the run has ended."""
    for scope in limits(journal):
        StateStore(journal.services).delete(_marker(scope, journal.run, journal.state.retries))


def leave(journal: Journal) -> None:
    """After the run has ended."""
    for scope in limits(journal):
        wake_next(journal.services, scope)


def wake_next(services: Services, scope: str) -> None:
    while (first := _first_waiting(services, scope)) and not _try_to_wake(first):
        pass


def _try_to_wake(journal: Journal) -> bool:
    """By a new state, whose task has a name that is not spent. False if another came first."""
    journal.state.wake_at = journal.services.clock.now()
    with suppress(Overtaken):
        journal.save()
        journal.wake()
        return True
    return False


def _first_waiting(services: Services, scope: str) -> Journal | None:
    store, queue = StateStore(services), layout.QUEUE.format(scope=scope)
    while first := store.names(queue, limit=1):
        journal = _unless_ended(services, first[0].partition(".")[2])
        if journal and _is_waiting(journal.state):
            return journal
        store.delete(queue + first[0])
    return None


def _is_waiting(state: State) -> bool:
    return not state.admitted and not state.status.ended


def _ticket(run: Run, retries: int) -> str:
    """A retry has a new one, so a slot or a marker that was once seen as void stays so."""
    return f"{run.id}.{retries}" if retries else run.id


def _marker(scope: str, run: Run, retries: int) -> str:
    return (
        layout.QUEUE.format(scope=scope) + f"{run.created:%Y%m%dT%H%M%S%f}.{_ticket(run, retries)}"
    )


def _unless_ended(services: Services, ticket: str) -> Journal | None:
    try:
        journal = Journal(services, ticket.partition(".")[0])
    except NotFound:
        return None
    state = journal.state
    return None if state.status.ended or _ticket(journal.run, state.retries) != ticket else journal


class _Stops(Numbered, frozen=True, kw_only=True):
    # Each record repeats the earlier ranges, so that only the newest has to be kept.
    ranges: tuple[tuple[date, date], ...] = ()


def stop_dates(services: Services, scope: str, first: date, last: date) -> None:
    while True:
        series, seen = _stops(services, scope)
        if series.append(seen, ranges=(*seen.ranges, (first, last))):
            return


def stopped_ranges(services: Services, scope: str) -> tuple[tuple[date, date], ...]:
    return _stops(services, scope)[1].ranges


def count_stops(services: Services, *scopes: str) -> int:
    return sum(len(stopped_ranges(services, scope)) for scope in scopes)


def is_stopped(journal: Journal) -> bool:
    run = journal.run
    seen = max(run.stops_seen, journal.state.stops_seen)
    return any(
        first <= run.logical_time.date() <= last
        for scope in run.limits
        for first, last in stopped_ranges(journal.services, scope)[seen:]
    )


def _stops(services: Services, scope: str) -> tuple[Series[_Stops], _Stops]:
    series = Series(services, layout.STOPS.format(scope=scope), _Stops)
    return series, series.newest() or _Stops()
