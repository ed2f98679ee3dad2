"""Making one run of many files.

A group of files, a window's or a folder's, has a numbered series of batches. Each holds the group's
files less those of the batches before it, and only one writer gets a number. So a file is in one
batch, however often and by whomever the group is sealed.
"""

from collections.abc import Iterable, Sequence, Set
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Literal

from msgspec.structs import replace

from headrace.core.ids import digest
from headrace.manifest.plan import Pipeline
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state.records import Run, SourceFile
from headrace.state.store import Series, Versioned
from headrace.triggers.grouping import by_rendering
from headrace.triggers.runs import begin, files_run, identity, matching

# A window's further files go to its next batch. A marker's are one whole, and are refused.
WINDOW_FILES, WINDOW_BYTES = 5_000, 2 * 10**9
MARKER_FILES = 10_000
# The clocks of a function and of Cloud Tasks may differ by this much.
_SKEW = timedelta(seconds=2)
# A batch's run has been started by then. It must not be started anew once it has expired.
_STARTED_WITHIN = timedelta(days=14)

type Kind = Literal["window", "marker"]


class Batch(Versioned, frozen=True, kw_only=True):
    run_id: str
    sealed: datetime
    files: tuple[SourceFile, ...]
    earlier_files: tuple[SourceFile, ...] = ()


def seal_at(services: Services, task: dict[str, object], due: datetime) -> None:
    """One task for all who ask before it is due. It sees whatever they had stored by then."""
    services.queue.enqueue(digest(task, due), task, due + _SKEW)


def next_multiple(services: Services, seconds: int) -> datetime:
    now = services.clock.now().replace(microsecond=0)
    return now + timedelta(seconds=seconds - int(now.timestamp()) % seconds)


def files_of(
    services: Services, pipeline: Pipeline, versions: Iterable[ObjectInfo]
) -> list[SourceFile]:
    """Those that the pipeline takes, oldest first."""
    found = (matching(services, pipeline, version) for version in versions)
    return sorted(filter(None, found), key=lambda file: (file.version.created, file.version.name))


def next_batch(
    kind: Kind, groups: list[list[SourceFile]], taken: Set[str]
) -> tuple[list[SourceFile], list[SourceFile]] | None:
    """Its files, and the others of its marker that are `taken`. Drops the groups that are done."""
    while groups:
        if fresh := [file for file in groups[0] if identity(file.version) not in taken]:
            if kind == "marker":
                return fresh, [file for file in groups[0] if identity(file.version) in taken]
            sizes = accumulate(file.version.size for file in fresh[:WINDOW_FILES])
            return fresh[: max(sum(size <= WINDOW_BYTES for size in sizes), 1)], []
        del groups[0]
    return None


def batch_run(run: Run, kind: Kind, earlier_files: Sequence[SourceFile] = ()) -> Run:
    run = replace(run, batch=kind, earlier_files=tuple(earlier_files))
    if len(run.files) <= MARKER_FILES:
        return run
    refusal = (
        f"The marker stands for {len(run.files):,} files, and the limit is {MARKER_FILES:,}. "
        "Write fewer files, or give each subfolder a marker instead."
    )
    return replace(run, refusal=refusal)


class BatchSeries:
    def __init__(self, services: Services, pipeline: Pipeline, kind: Kind, name: str) -> None:
        self._services, self._pipeline, self._name = services, pipeline, name
        self._kind: Kind = kind
        self._series = Series(services, name, Batch)

    def seal(self, versions: Iterable[ObjectInfo]) -> list[Batch]:
        """Start runs for those of the group's files that have none. Returns all its batches."""
        files = files_of(self._services, self._pipeline, versions)
        groups = by_rendering(self._pipeline, files)
        batches: list[Batch] = []
        taken: set[str] = set()
        while True:
            while batch := self._series.at(len(batches) + 1):
                batches.append(batch)
                taken |= {identity(file.version) for file in batch.files}
            # Whoever sealed it may have died. All before it were started by whoever came next.
            if batches:
                self._start(batches[-1], len(batches))
            if not (found := next_batch(self._kind, groups, taken)):
                return batches
            number, (files, earlier) = len(batches) + 1, found
            batch = Batch(
                run_id=self._run(number, files).id,
                sealed=self._services.clock.now(),
                files=tuple(files),
                earlier_files=tuple(earlier),
            )
            self._series.put(number, batch)

    def _start(self, batch: Batch, number: int) -> None:
        if self._services.clock.now() < batch.sealed + _STARTED_WITHIN:
            run = batch_run(self._run(number, batch.files), self._kind, batch.earlier_files)
            begin(self._services, run, f"a batch of {len(batch.files):,}")

    def _run(self, number: int, files: Sequence[SourceFile]) -> Run:
        trigger = "events" if self._pipeline.triggers.is_batched else "upload"
        return files_run(self._services, self._pipeline, trigger, f"{self._name}/{number}", files)
