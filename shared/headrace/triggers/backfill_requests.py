"""The backfills that have been asked for, so that one can be watched and stopped by its id."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from headrace.core.errors import NotFound
from headrace.core.ids import digest
from headrace.engine import admission
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.finding import journals
from headrace.state.records import Status
from headrace.state.runs import RunIndex, time_key
from headrace.state.store import StateStore, Versioned


class BackfillRequest(Versioned, frozen=True, kw_only=True):
    pipeline: str
    first: date
    last: date
    params: dict[str, Any]
    variables: dict[str, Any]
    concurrency: int
    notify: bool
    asked: datetime
    # One for each date.
    run_ids: tuple[str, ...]
    # The limits that its runs are under, each with the number of stops that it had then.
    scopes: dict[str, int]

    @property
    def id(self) -> str:
        """The same when the backfill is resumed."""
        return request_id(self.run_ids)


@dataclass
class Progress:
    request: BackfillRequest
    # None for a date that has no run: not yet, or no longer.
    states: dict[date, Status | None]
    is_stopped: bool

    @property
    def counts(self) -> Counter[Status | None]:
        return Counter(self.states.values())

    @property
    def is_active(self) -> bool:
        return any(state and not state.ended for state in self.states.values())

    @property
    def done(self) -> int:
        return self.counts[Status.SUCCEEDED] + self.counts[Status.SKIPPED]


def request_id(run_ids: Iterable[str]) -> str:
    return digest(*run_ids, length=12)


def record(services: Services, request: BackfillRequest) -> None:
    name = f"{_folder(request.pipeline)}{time_key(request.asked)}.{request.id}"
    StateStore(services).create(name, request)


def requests_of(services: Services, pipeline: str) -> Iterator[BackfillRequest]:
    """Newest first, each as it was last asked for."""
    store, seen = StateStore(services), set()
    for name in store.names(_folder(pipeline)):
        if (key := name.partition(".")[2]) not in seen:
            seen.add(key)
            if request := store.read(_folder(pipeline) + name, BackfillRequest):
                yield request


def find_request(services: Services, pipeline: str, request_id: str) -> BackfillRequest:
    for request in requests_of(services, pipeline):
        if request.id == request_id:
            return request
    raise NotFound(f"{pipeline} has no such backfill. Its records may have expired.")


def progress_of(services: Services, request: BackfillRequest) -> Progress:
    """From the index, so that thousands of dates cost a few listings."""
    index, own = RunIndex(services), set(request.run_ids)
    # In this order: a run is active before it is listed, and has its end before it is inactive.
    listed = set(index.recent(request.pipeline))
    active, ends = set(index.active()), index.ends(request.pipeline)
    begun = own & admission.holders(services, *request.scopes)
    read = {each.run.id: each.state.status for each in journals(services, begun & active)}
    is_stopped = any(
        first <= request.first and request.last <= last
        for scope, seen in request.scopes.items()
        for first, last in admission.stopped_ranges(services, scope)[seen:]
    )

    def state(run_id: str) -> Status | None:
        if run_id in active:
            return read.get(run_id, Status.QUEUED)
        return ends.get(run_id, Status.SUCCEEDED) if run_id in listed else None

    states = {request.first + timedelta(n): state(each) for n, each in enumerate(request.run_ids)}
    return Progress(request, states, is_stopped)


def _folder(pipeline: str) -> str:
    return layout.BACKFILL_REQUESTS.format(pipeline=pipeline)
