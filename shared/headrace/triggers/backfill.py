"""One run for each date of a range. All are queued at once, under a limit of their own.

A date's run id comes from the pipeline, the resolved parameters and the date, and not from the
range. So ranges may overlap, also at the same time, and each date still has one run.
"""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import batched
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import NotFound, UsageError
from headrace.core.ids import digest, run_id
from headrace.engine import admission, control
from headrace.engine.retry import NotRetryable, retry_run
from headrace.engine.worker import cancel_if_queued
from headrace.manifest import params as parameters
from headrace.manifest.plan import Plan, Record
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.finding import journals
from headrace.state.records import Run, Status
from headrace.state.runs import Journal, RunIndex
from headrace.state.store import Numbered, Series, StateStore
from headrace.triggers.backfill_requests import BackfillRequest, record
from headrace.triggers.manual import manual_run

MAX_DATES = 3660
DEFAULT_CONCURRENCY = 4
# As many connections as the Cloud Storage client keeps open.
_THREADS = 10


class _Repeat(Record, frozen=True, kw_only=True):
    first: date
    last: date
    token: str


class _Round(Numbered, frozen=True, kw_only=True):
    """Names the run of every date, for one set of parameters."""

    token: str
    # The ranges that were run again on purpose, oldest first.
    repeats: tuple[_Repeat, ...] = ()

    @property
    def scope(self) -> str:
        return f"backfill/{self.token}"

    def token_of(self, day: date) -> str:
        repeats = (each for each in reversed(self.repeats) if each.first <= day <= each.last)
        return next(repeats, self).token


@dataclass(frozen=True)
class Backfill:
    services: Services
    plan: Plan
    first: date
    last: date
    params: Mapping[str, object]
    variables: Mapping[str, object]
    concurrency: int = DEFAULT_CONCURRENCY
    notify: bool = False

    def __post_init__(self) -> None:
        if self.last < self.first:
            raise UsageError(f"The range ends on {self.last}, before it begins. Swap the dates.")
        if (self.last - self.first).days >= MAX_DATES:
            raise UsageError(f"A backfill takes up to {MAX_DATES:,} dates. Split the range.")
        # Wrong parameters and years are refused before anything is stored.
        for day in (self.first, self.last):
            self._manual_run(day)

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(n) for n in range((self.last - self.first).days + 1)]

    def earlier_runs(self) -> dict[date, Journal]:
        """The run of each date that a backfill with these parameters has started before."""
        return self._deciding_runs(self._own_dates(), self._other_dates())

    def start(self, *, again: bool = False) -> list[str]:
        """Queue the dates that are not done, and return the run of every date.

        A range that is complete is repeated if the pipeline has changed since.
        """
        services, own, others = self.services, self._own_dates(), self._other_dates()
        # Counted first, so that a stop also holds for the dates that are queued after it.
        stops_seen = {
            each.scope: admission.count_stops(services, each.scope) for each in (own, *others)
        }
        earlier = self._deciding_runs(own, others)
        is_outdated = len(earlier) == len(self.days) and all(
            is_done(journal) and not self.is_current(journal) for journal in earlier.values()
        )
        if own.number == 1:
            self._series().put(own.number, own)
        if earlier and (again or is_outdated):
            own, earlier = self._repeat(own, earlier), {}
        run_ids = [earlier[d].run.id if d in earlier else self._id(own, d) for d in self.days]
        record(services, self._request(run_ids, stops_seen))
        for day in self.days:
            journal = earlier.get(day)
            run = journal.run if journal else self._run(own, day, stops_seen[own.scope])
            if journal is None or journal.state.number == 0:
                control.start(services, run)
            elif journal.state.status in (Status.FAILED, Status.CANCELLED):
                seen = stops_seen[next(iter(run.limits))]
                with contextlib.suppress(NotRetryable):  # resumed by someone else
                    retry_run(services, run.id, self.plan, stops_seen=seen)
        return run_ids

    def cancel(self) -> list[str]:
        """Stop the unfinished runs of these dates, and return their ids."""
        services, own = self.services, self._own_dates()
        admission.stop_dates(services, own.scope, self.first, self.last)
        others = self._other_dates()
        for dates in others:
            admission.stop_dates(services, dates.scope, self.first, self.last)
        runs = (journal for dates in (own, *others) for journal in self._runs(dates).values())
        return _cancel_all(services, runs)

    def _request(self, run_ids: list[str], scopes: dict[str, int]) -> BackfillRequest:
        return BackfillRequest(
            pipeline=self.plan.pipeline,
            first=self.first,
            last=self.last,
            params=dict(self.params),
            variables=dict(self.variables),
            concurrency=self.concurrency,
            notify=self.notify,
            asked=self.services.clock.now(),
            run_ids=tuple(run_ids),
            scopes=scopes,
        )

    def is_current(self, journal: Journal) -> bool:
        then = journal.plan.steps, journal.plan.vars | journal.run.vars
        return then == (self.plan.steps, self._resolved_vars)

    @cached_property
    def _identity(self) -> str:
        # A variable that the project sets is part of the pipeline, which a resumed date takes anew.
        overrides = {k: value for k, value in self.variables.items() if value != self.plan.vars[k]}
        resolved = json.dumps([self._resolved_params, overrides], sort_keys=True, default=str)
        return digest(self.plan.pipeline, resolved, length=16)

    @cached_property
    def _resolved_params(self) -> dict[str, Any]:
        return self._manual_run(self.first).params

    @property
    def _resolved_vars(self) -> dict[str, Any]:
        return {**self.plan.vars, **self.variables}

    @property
    def _folder(self) -> str:
        return layout.BACKFILLS.format(pipeline=self.plan.pipeline)

    def _series(self, name: str | None = None) -> Series[_Round]:
        return Series(self.services, self._folder + (name or self._identity), _Round)

    def _own_dates(self) -> _Round:
        first = _Round(number=1, token=self._identity)
        return self._series().newest() or first

    def _other_dates(self) -> list[_Round]:
        """Records under other names whose runs in this range had the same parameters.

        The name differs if the pipeline declared other parameters or defaults at the time, and if
        it comes from a range and the words that were typed, as in the first release.
        """
        store, index = StateStore(self.services), RunIndex(self.services)
        names = [name for name in store.folders(self._folder) if name != self._identity]
        known = {*index.active(), *index.recent(self.plan.pipeline)} if names else set()

        def if_alike(name: str) -> _Round | None:
            dates = self._series(name).newest()
            ids = (self._id(dates, day) for day in self.days) if dates else ()
            journals = filter(None, (self._journal(each) for each in ids if each in known))
            sample = next(journals, None)
            return dates if sample and self._has_same_parameters(sample.run) else None

        return list(filter(None, _each(if_alike, names)))

    def _has_same_parameters(self, run: Run) -> bool:
        declared = self.plan.params
        try:
            given = {name: value for name, value in run.params.items() if name in declared}
            if parameters.resolve(declared, given) != self._resolved_params:
                return False
        except UsageError:
            return False
        return any(
            self.plan.vars | {k: value for k, value in its.items() if k in self.plan.vars}
            == self._resolved_vars
            for its in (run.vars, run.plan.vars | run.vars)
        )

    def _deciding_runs(self, own: _Round, others: list[_Round]) -> dict[date, Journal]:
        """Of several runs of a date, one that is done or under way counts before a failed one."""
        candidates = list(self._runs(own).items())
        for dates in others:
            runs = self._runs(dates).items()
            candidates += [(day, run) for day, run in runs if own.token_of(day) == own.token]
        candidates.sort(key=lambda each: _standing(each[1]))
        return dict(sorted(dict(candidates).items()))

    def _runs(self, dates: _Round) -> dict[date, Journal]:
        journals = _each(self._journal, [self._id(dates, day) for day in self.days])
        return {day: each for day, each in zip(self.days, journals, strict=True) if each}

    def _repeat(self, own: _Round, earlier: Mapping[date, Journal]) -> _Round:
        if any(not journal.state.status.ended for journal in earlier.values()):
            raise UsageError("This backfill is still running. Let it end, or use --cancel.")
        kept = (each for each in own.repeats if each.first < self.first or each.last > self.last)
        repeat = _Repeat(first=self.first, last=self.last, token=self.services.clock.token())
        repeated = replace(own, number=own.number + 1, repeats=(*kept, repeat))
        if not self._series().put(repeated.number, repeated):
            raise UsageError("Someone has just repeated this backfill. See `headrace runs`.")
        return repeated

    def _id(self, dates: _Round, day: date) -> str:
        key = f"backfill:{dates.token_of(day)}/{day}"
        return run_id(self.services.deployment.name, self.plan.pipeline, key)

    def _journal(self, run_id: str) -> Journal | None:
        with contextlib.suppress(NotFound):
            return Journal(self.services, run_id)
        return None

    def _manual_run(self, day: date) -> Run:
        return manual_run(
            self.services, self.plan, day=day, params=self.params, variables=self.variables
        )

    def _run(self, dates: _Round, day: date, stops_seen: int) -> Run:
        return replace(
            self._manual_run(day),
            id=self._id(dates, day),
            trigger="backfill",
            quiet=not self.notify,
            limits={dates.scope: self.concurrency},
            stops_seen=stops_seen,
        )


def stop(services: Services, request: BackfillRequest) -> Callable[[], object]:
    """No further date begins, and those under way are cancelled. It needs no valid pipeline.

    Returns the slow rest, which ends the queued dates sooner than they would by themselves.
    """
    for scope in request.scopes:
        admission.stop_dates(services, scope, request.first, request.last)
    begun = admission.holders(services, *request.scopes) & set(request.run_ids)
    _cancel_all(services, journals(services, begun))

    def rest() -> None:
        active = set(RunIndex(services).active())
        # It may be resumed meanwhile, so each run is asked whether the stop still holds for it.
        for some in batched((each for each in request.run_ids if each in active), 50, strict=False):
            _cancel_all(services, filter(admission.is_stopped, journals(services, some)))

    return rest


def _cancel_all(services: Services, runs: Iterable[Journal]) -> list[str]:
    unfinished = [journal for journal in runs if not journal.state.status.ended]
    _each(_cancel, unfinished)
    for scope in sorted({scope for each in unfinished for scope in admission.limits(each)}):
        admission.wake_next(services, scope)
    return [journal.run.id for journal in unfinished]


def is_done(journal: Journal) -> bool:
    return journal.state.status in (Status.SUCCEEDED, Status.SKIPPED)


def _standing(journal: Journal) -> tuple[object, ...]:
    return is_done(journal), not journal.state.status.ended, journal.run.created


def _cancel(journal: Journal) -> None:
    if not cancel_if_queued(journal):
        with contextlib.suppress(UsageError):  # it has ended meanwhile
            control.cancel(journal.services, journal.run.id)


def _each[T, R](function: Callable[[T], R], values: Iterable[T]) -> list[R]:
    """On Cloud Storage, thousands of dates would take minutes one after another."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, values))
