"""Finding runs by state, time and text. The index narrows them down, and their records decide."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, islice

from headrace.core.errors import NotFound
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.records import Status
from headrace.state.runs import INDEXED_ENDS, Journal, RunIndex, folded
from headrace.state.store import StateStore
from headrace.state.views import RunView, view

# No index has errors, dates and parameters, so a search reads this many of the newest runs.
SEARCHED = 200
# A read from Cloud Storage is mostly waiting.
_READERS = 8


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    pipeline: str | None = None
    states: Collection[Status] = ()
    # Of their creation.
    since: datetime | None = None
    until: datetime | None = None
    text: str = ""


def journals(services: Services, run_ids: Iterable[str]) -> list[Journal]:
    """Those of the runs that exist. One may expire between a listing and its read."""

    def read(run_id: str) -> Journal | None:
        try:
            return Journal(services, run_id)
        except NotFound:
            return None

    with ThreadPoolExecutor(_READERS) as pool:
        return list(filter(None, pool.map(read, run_ids)))


def find_runs(services: Services, wanted: RunFilter, start: int, count: int) -> list[RunView]:
    """Newest first."""
    can_narrow = not wanted.states or StateStore(services).is_marked(layout.ENDS_ARE_INDEXED)
    run_ids = _candidates(services, wanted, start + count, by_state=can_narrow)
    text, read = folded(wanted.text), dict[str, Status]()

    def found(ids: list[str]) -> Iterator[RunView]:
        for some in batched(ids, count, strict=False):
            for journal in journals(services, some):
                read[journal.run.id] = state = journal.state.status
                if not wanted.states or state in wanted.states:
                    run = view(journal)
                    if not text or text in _words(run):
                        yield run

    if can_narrow and not text:
        return list(islice(found(run_ids[start:]), count))
    runs = list(islice(found(run_ids), start, start + count))
    if not can_narrow and len(read) >= len(run_ids):
        _index_earlier_ends(services, read)
    return runs


def _candidates(services: Services, wanted: RunFilter, needed: int, *, by_state: bool) -> list[str]:
    index, pipeline, states = RunIndex(services), wanted.pipeline, set(wanted.states)
    if not (states or wanted.since or wanted.until or wanted.text):
        return index.recent(pipeline, needed)
    run_ids = index.between(pipeline, wanted.since, wanted.until)
    # In this order: a run has its end before it is inactive.
    active = set(index.active()) if states else set()
    ends = index.ends(pipeline) if states or wanted.text else {}
    if states and (by_state or not any(state.ended for state in states)):
        wants_active = any(not state.ended for state in states)
        run_ids = [
            each
            for each in run_ids
            if (wants_active if each in active else ends.get(each, Status.SUCCEEDED) in states)
        ]
    if text := folded(wanted.text):
        failed = [each for each in run_ids if ends.get(each) is Status.FAILED]
        read = {*run_ids[:SEARCHED], *failed[:SEARCHED], *index.of_file(wanted.text, needed)}
        run_ids = [each for each in run_ids if each in read or text in each.casefold()]
    return run_ids


def _index_earlier_ends(services: Services, read: dict[str, Status]) -> None:
    """For the runs of a release that kept no such index, once a search has read them all anyway."""
    index = RunIndex(services)
    if not read.keys() >= set(index.recent()):
        return
    known = index.ends(None)
    lacking = (each for each, end in read.items() if end in INDEXED_ENDS and each not in known)
    for some in batched(lacking, 1000, strict=False):
        for journal in journals(services, some):
            index.add_end(journal.run, journal.state)
    StateStore(services).mark(layout.ENDS_ARE_INDEXED)


def _words(run: RunView) -> str:
    words = [run.id, run.trigger, run.date, run.error or "", *run.files, *run.params.values()]
    return folded("\n".join(map(str, words)))
