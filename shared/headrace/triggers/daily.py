"""The daily pass. It only enqueues its parts, so that each has its own time and its own retries."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import chain

from headrace.manifest.plan import Manifest
from headrace.ports.services import Services
from headrace.state import retention
from headrace.state.retention import NOTICE, RetentionCutoff
from headrace.state.runs import RunIndex
from headrace.state.store import StateStore
from headrace.triggers.missed import activate
from headrace.triggers.windows import old_windows

# Well within the worker's 30 minutes.
_TIME_BUDGET = timedelta(minutes=15)
_SKEW = timedelta(minutes=1)


def begin_pass(services: Services, manifest: Manifest, *, rescan: bool) -> None:
    for name in activate(services, manifest) if rescan else ():
        _enqueue(services, {"pipeline": name, "rescan": True})
    before = services.clock.now() - timedelta(seconds=manifest.keep_runs)
    if next(RunIndex(services).created_before(before), None):
        RetentionCutoff(services).move(before)
    _enqueue(services, {"expire": True}, services.clock.now() + NOTICE + _SKEW)


def expire(services: Services) -> None:
    began, store = services.clock.now(), StateStore(services)
    names: Iterable[str] = retention.staged_files(services)
    if before := RetentionCutoff(services).settled():
        names = chain(
            names,
            retention.old_runs(services, before),
            retention.old_alerts(services, before),
            old_windows(services, before),
            retention.old_backfill_requests(services, before),
            retention.superseded_records(services, before),
        )
    for name in names:
        store.delete(name)
        if services.clock.now() > began + _TIME_BUDGET:
            return _enqueue(services, {"expire": True})


def _enqueue(services: Services, task: dict[str, object], at: datetime | None = None) -> None:
    services.queue.enqueue(services.clock.token(), task, at)
