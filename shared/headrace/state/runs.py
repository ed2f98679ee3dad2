"""Runs in the state bucket: the journal of one, and the index that finds them by names alone."""

import heapq
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from itertools import batched, islice
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from headrace.core.errors import HeadraceError, NotFound, PermanentError
from headrace.core.ids import digest, newest_first
from headrace.manifest.plan import Plan, StepPlan
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.records import Item, Run, State, Status, Stored
from headrace.state.store import (
    CORRECTING_FORMAT,
    FORMAT,
    LAYERED_FORMAT,
    Series,
    StateStore,
    Versioned,
)

_INLINE_BYTES = 2048
# What the checkpoints, or the reports, of all steps without `for_each` may add to a state.
_PROGRESS_BYTES = 128 * 1024
# A state with more items than this is stored as a layer of changes on top of an earlier one.
_WHOLE_ITEMS = 32
# A layer of this many items is not written again.
_FULL_LAYER = 256
# A run of more files cannot afford a write for each, so its entries hold many names' hashes.
_FEW_FILES = 5
_HASHES_IN_A_NAME = 25
# `created_since` looks at no more of a pipeline's runs.
_NEWEST = 50
# Most runs succeed, and those need no entry of their end.
INDEXED_ENDS = (Status.FAILED, Status.CANCELLED, Status.SKIPPED)


class Overtaken(HeadraceError):
    """Another writer changed the run first. Nothing was saved."""


class _Value(Versioned, frozen=True, kw_only=True):
    value: Any


def run_record(run_id: str) -> str:
    return layout.REQUEST.format(run=run_id)


def wake(services: Services, run: Run, number: int, at: datetime | None = None) -> None:
    """Enqueue the task that belongs to a run's state of this number."""
    services.queue.enqueue(digest(run.unique_id, number), {"run": run.id, "number": number}, at)


class Journal:
    def __init__(self, services: Services, run_id: str, likely_number: int | None = None) -> None:
        self.services = services
        self._store = StateStore(services)
        self._states = Series(services, layout.STATES.format(run=run_id), State)
        self._values: dict[str, Any] = {}
        is_name = re.fullmatch(r"[A-Za-z0-9_-]{1,99}", run_id)
        run = self._store.read(run_record(run_id), Run) if is_name else None
        if run is None:
            raise NotFound(f'There is no run "{run_id}". `headrace runs` lists them.')
        self.run = run
        self.reload(likely_number)

    def reload(self, likely_number: int | None = None) -> None:
        state = self._states.newest(likely_number) or State(format=FORMAT)
        # The stored records that make up the state, oldest first.
        self._layers = layers = [state]
        while (number := layers[0].base) is not None:
            if (base := self._states.at(number)) is None:
                raise PermanentError(f"State {number} of run {self.run.id} has been deleted.")
            layers.insert(0, base)
        items = {key: item for layer in layers for key, item in layer.items.items()}
        self.state = replace(state, items=items)
        self.plan = self.unpack(state.plan, Plan) if state.plan else self.run.plan
        if state.params is not None:
            self.run = replace(self.run, params=state.params, refusal=None)

    def save(self) -> None:
        state = self.state
        state.number += 1
        state.writer = self.services.clock.token()
        state.updated = self.services.clock.now()
        below, items = self._next_layer()
        needed = LAYERED_FORMAT if len(below) > 1 else FORMAT
        record = replace(
            state,
            format=state.format if state.format == CORRECTING_FORMAT else needed,
            base=below[-1].number if below else None,
            items=items,
        )
        if not self._states.put(state.number, record):
            raise Overtaken(f"Run {self.run.id} was changed by someone else.")
        self._layers = [*below, record]
        state.unsaved.clear()

    def _next_layer(self) -> tuple[list[State], dict[str, Item]]:
        """The layers that stay, and the items to store on top of them.

        Layers of like size are joined until they are full. So a change is written only a few
        times however many items the run has, and a reader needs few records.
        """
        state, below = self.state, [layer for layer in self._layers if layer.number]
        is_mostly_stale = sum(len(layer.items) for layer in below) > 2 * len(state.items)
        if len(state.items) <= _WHOLE_ITEMS or state.status.ended or is_mostly_stale:
            return [], dict(state.items)
        items = {key: state.items[key] for key in state.unsaved}
        while below and len(below[-1].items) <= min(2 * len(items), _FULL_LAYER - 1):
            items = below.pop().items | items
        return below, items

    def wake(self, at: datetime | None = None) -> None:
        wake(self.services, self.run, self.state.number, at)

    def pack_progress(self, step: StepPlan, value: object) -> Stored:
        """For a checkpoint or a report, whose own record would cost a write at each change."""
        share = _PROGRESS_BYTES // len(self.plan.steps) if step.for_each is None else 0
        return self.pack(value, max(share, _INLINE_BYTES))

    def pack(self, value: object, inline_bytes: int = _INLINE_BYTES) -> Stored:
        data = msgspec.json.encode(value)
        plain = msgspec.json.decode(data)
        if len(data) <= inline_bytes:
            return Stored(value=plain)
        ref = digest(data.decode())
        if ref not in self._values:
            self._store.create(self._value_record(ref), _Value(value=plain))
            self._values[ref] = plain
        return Stored(ref=ref)

    def unpack[T](self, stored: Stored, kind: type[T]) -> T:
        return msgspec.convert(self.value(stored), kind)

    def value(self, stored: Stored | None) -> Any:
        if stored is None or stored.ref is None:
            return stored.value if stored else None
        if stored.ref not in self._values:
            record = self._store.read(self._value_record(stored.ref), _Value)
            if record is None:
                raise PermanentError(f"A value of run {self.run.id} has been deleted.")
            self._values[stored.ref] = record.value
        return self._values[stored.ref]

    def _value_record(self, ref: str) -> str:
        return layout.VALUES.format(run=self.run.id, hash=ref)


def folded(text: str) -> str:
    """For comparing names as people do. A Mac writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", text).casefold()


def _spellings(name: str) -> set[str]:
    return {name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}


def _file_key(name: str) -> str:
    # A folder on a laptop takes names of 255 bytes.
    return quote(name.rpartition("/")[2].casefold(), safe="").replace(".", "%2E")[:200]


def _file_hash(key: str) -> str:
    return digest(key, length=9)


def time_key(timestamp: datetime) -> str:
    return newest_first(int(timestamp.timestamp() * 1_000_000))


def _ends_folder(run: Run) -> str:
    return f"{layout.ENDS}{run.plan.pipeline}/{time_key(run.created)}.{run.id}/"


def _run_id(entry: str) -> str:
    return entry.rpartition("/")[2].partition(".")[2]


class RunIndex:
    def __init__(self, services: Services) -> None:
        self._store = StateStore(services)

    def add(self, run: Run) -> None:
        for name in self.entries(run):
            self._store.mark(name)

    def entries(self, run: Run) -> Iterator[str]:
        entry = f"{time_key(run.created)}.{run.id}"
        keys = sorted({_file_key(file.version.name) for file in run.files})
        if len(keys) <= _FEW_FILES:
            yield from (f"{layout.BY_FILE}{key}/{entry}" for key in keys)
        else:
            for hashes in batched(map(_file_hash, keys), _HASHES_IN_A_NAME, strict=False):
                yield f"{layout.BY_FILE_HASH}{entry}/{'.'.join(hashes)}"
        # Last, so that a run which is listed has all its entries.
        yield f"{layout.BY_PIPELINE}{run.plan.pipeline}/{entry}"

    def created_before(self, timestamp: datetime) -> Iterator[str]:
        for entry in self._store.names(layout.BY_PIPELINE):
            if entry.partition("/")[2].partition(".")[0] > time_key(timestamp):
                yield _run_id(entry)

    def created_since(self, timestamp: datetime) -> Iterator[str]:
        for pipeline in self.pipelines():
            for entry in self._store.names(f"{layout.BY_PIPELINE}{pipeline}/", _NEWEST):
                if entry < time_key(timestamp):
                    yield _run_id(entry)

    def pipelines(self) -> list[str]:
        """Those that have runs, whether or not the project still has them."""
        return self._store.folders(layout.BY_PIPELINE)

    def recent(self, pipeline: str | None = None, limit: int | None = None) -> list[str]:
        """Run ids, newest first."""
        pipelines = [pipeline] if pipeline else self.pipelines()
        listings = [self._store.names(f"{layout.BY_PIPELINE}{name}/", limit) for name in pipelines]
        return [_run_id(entry) for entry in islice(heapq.merge(*listings), limit)]

    def between(
        self, pipeline: str | None, since: datetime | None, until: datetime | None
    ) -> list[str]:
        """The runs that were created from `since` on and before `until`, newest first."""
        names = self._store.names(layout.BY_PIPELINE + (f"{pipeline}/" if pipeline else ""))
        newest, oldest = time_key(until) if until else "", time_key(since) if since else "~"
        entries = sorted(name.rpartition("/")[2] for name in names)
        return [_run_id(e) for e in entries if newest < e.partition(".")[0] <= oldest]

    def add_end(self, run: Run, state: State) -> None:
        """Before it is deactivated, so that the sweeper makes up for a crash."""
        folder = _ends_folder(run)
        if state.status in INDEXED_ENDS:
            self._store.mark(f"{folder}{state.retries}.{state.status}")
        for name in self._store.names(folder) if state.retries else ():
            if int(name.partition(".")[0]) < state.retries:
                self._store.delete(folder + name)

    def ends(self, pipeline: str | None, since: datetime | None = None) -> dict[str, Status]:
        """How the runs ended that did not succeed, newest first. A retry may be under way."""
        found = []
        for name in self._store.names(layout.ENDS + (f"{pipeline}/" if pipeline else "")):
            entry, end = name.split("/")[-2:]
            if since is None or entry < time_key(since):
                found.append((entry, int(end.partition(".")[0]), Status(end.partition(".")[2])))
        return {_run_id(entry): status for entry, _, status in sorted(found)}

    def end_entries(self, run: Run) -> list[str]:
        return [_ends_folder(run) + name for name in self._store.names(_ends_folder(run))]

    def of_file(self, name: str, limit: int | None = None) -> list[str]:
        """The runs of files whose own name starts with this, in any case, newest first.

        A run of many files is found only by the whole of a file's own name. With a limit, longer
        names are looked at in their order, and only so far.
        """
        entries: set[str] = set()
        for key in set(map(_file_key, _spellings(name))):
            listed = self._store.names(f"{layout.BY_FILE}{key}", limit and 10 * limit)
            entries |= {entry.rpartition("/")[2] for entry in listed} | self._entries_of(key, limit)
        return [_run_id(entry) for entry in sorted(entries)[:limit]]

    def of_file_since(self, name: str, timestamp: datetime) -> list[str]:
        """The runs since a time of files with just this own name, oldest first."""
        entries = sorted(self._entries_of(_file_key(name), None), reverse=True)
        return [_run_id(entry) for entry in entries if entry < time_key(timestamp)]

    def _entries_of(self, key: str, limit: int | None) -> set[str]:
        entries = set(self._store.names(f"{layout.BY_FILE}{key}/", limit)) if key else set()
        for packed in self._store.names(layout.BY_FILE_HASH):
            entry, _, hashes = packed.partition("/")
            if _file_hash(key) in hashes:
                entries.add(entry)
        return entries

    def activate(self, run_id: str, number: int) -> None:
        """Show the run to the sweeper, from its state of this number on.

        The number keeps the end of one try from removing the entry of the retry after it.
        """
        self._store.mark(f"{layout.ACTIVE}{run_id}/{number}")

    def deactivate(self, run_id: str, up_to: int) -> None:
        for number in self._store.names(f"{layout.ACTIVE}{run_id}/") if up_to else ["0"]:
            if int(number) <= up_to:
                self._store.delete(f"{layout.ACTIVE}{run_id}/{number}")

    def active(self) -> list[str]:
        return list(
            dict.fromkeys(name.partition("/")[0] for name in self._store.names(layout.ACTIVE))
        )
