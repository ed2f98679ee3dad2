"""Which records are no longer needed, and the cutoff before which they may have been deleted.

Records from before the cutoff prove nothing about an upload. Each function that finds old records
yields their names, in a safe order of deletion.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby

from headrace.core.errors import NotFound, PermanentError
from headrace.core.logs import log
from headrace.manifest.plan import SHORTEST_KEEP
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.records import Run
from headrace.state.runs import Journal, RunIndex, run_record
from headrace.state.store import Numbered, Series, StateStore

# Longer than a function may live, so none acts on what it read before the cutoff moved.
NOTICE = timedelta(hours=1)
# A run is recorded after its upload, but by another clock.
_SKEW = timedelta(minutes=10)
STAGED_LIFETIME = timedelta(days=7)


class _Moved(Numbered, frozen=True, kw_only=True):
    to: datetime
    at: datetime


class RetentionCutoff:
    def __init__(self, services: Services) -> None:
        self._series = Series(services, layout.RETENTION_CUTOFF, _Moved)
        self._clock = services.clock

    def has_passed(self, uploaded: datetime) -> bool:
        """Costs nothing for a recent upload."""
        if uploaded > self._clock.now() - SHORTEST_KEEP + _SKEW:
            return False
        moved = self._series.newest()
        return moved is not None and uploaded <= moved.to + _SKEW

    def move(self, to: datetime) -> None:
        moved = self._series.newest()
        if moved is None or moved.to < to:
            self._series.append(moved, to=to, at=self._clock.now())

    def settled(self) -> datetime | None:
        """What is older may be deleted. None until everyone has had notice."""
        moved = self._series.newest()
        return moved.to if moved and self._clock.now() >= moved.at + NOTICE else None


def staged_files(services: Services) -> Iterator[str]:
    """What attempts left behind that died before their own clean-up."""
    before = services.clock.now() - STAGED_LIFETIME
    staged = services.objects.list(services.deployment.state_bucket, layout.SCRATCH)
    old = [found.name for found in staged if found.created < before]
    active = set(RunIndex(services).active()) if old else set()
    return (name for name in old if name.split("/")[1] not in active)


def superseded_records(services: Services, before: datetime) -> Iterator[str]:
    """Never the newest of a series, which holds the lock and the marks.

    A deleted number could be won again, but only by a writer that last looked before `before`.
    """
    for series in layout.NEWEST_COUNTS:
        prefix = series.partition("/")[0] + "/"
        found = list(services.objects.list(services.deployment.state_bucket, prefix))
        for _, records in groupby(found, lambda record: record.name.rpartition("/")[0]):
            yield from (record.name for record in list(records)[1:] if record.created < before)


def old_alerts(services: Services, before: datetime) -> Iterator[str]:
    """Their receipts. No alert is sent once it is a day old."""
    return _created_before(services, layout.ALERTS, before)


def old_backfill_requests(services: Services, before: datetime) -> Iterator[str]:
    return _created_before(services, layout.BACKFILL_REQUESTS.partition("{")[0], before)


def _created_before(services: Services, prefix: str, before: datetime) -> Iterator[str]:
    found = list(services.objects.list(services.deployment.state_bucket, prefix))
    return (record.name for record in found if record.created < before)


def old_runs(services: Services, before: datetime) -> Iterator[str]:
    """Runs that ended before this time."""
    store, index = StateStore(services), RunIndex(services)
    for run_id in store.names(layout.EXPIRING):
        yield from _records_of(services, run_id)
    for run_id in index.created_before(before):
        try:
            state = Journal(services, run_id).state
        except NotFound:
            continue
        except PermanentError as error:
            log.warning("Run %s cannot be read, and is kept: %s", run_id, error)
            continue
        if state.status.ended and state.updated and state.updated < before:
            # The index goes first, so this is how a pass that dies midway is resumed.
            store.mark(layout.EXPIRING + run_id)
            yield from _records_of(services, run_id)


def is_being_deleted(services: Services, run_id: str) -> bool:
    return StateStore(services).is_marked(layout.EXPIRING + run_id)


def _records_of(services: Services, run_id: str) -> Iterator[str]:
    store = StateStore(services)
    if run := store.read(run_record(run_id), Run):
        yield from RunIndex(services).end_entries(run)
        yield from RunIndex(services).entries(run)
        # Before its states, without which it would look as if it had not begun.
        yield run_record(run_id)
    for folder in (layout.RUN.format(run=run_id), f"{layout.ACTIVE}{run_id}/"):
        yield from (folder + name for name in store.names(folder))
    yield layout.EXPIRING + run_id
