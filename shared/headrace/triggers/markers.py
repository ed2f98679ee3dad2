"""Batches by marker: a file such as _SUCCESS releases the files in and below its folder.

Listings are strongly consistent, so the landing bucket itself says which files those are, together
with the records of those that a load has moved.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from headrace.core.ids import digest
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Pipeline
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.store import StateStore, Versioned
from headrace.triggers.batches import Batch, BatchSeries, next_multiple, seal_at
from headrace.triggers.runs import identity, matching

# Files that come after their marker are gathered for at most this long.
_LATE_SECONDS = 60


class _Owner(Versioned, frozen=True, kw_only=True):
    folder: str


def folder_of(name: str) -> str:
    """Empty, or with its last slash."""
    return name[: name.rfind("/") + 1]


class Markers:
    def __init__(self, services: Services, pipeline: Pipeline) -> None:
        trigger = pipeline.triggers.upload
        self._services, self._pipeline = services, pipeline
        self._store = StateStore(services)
        self._bucket = services.deployment.bucket(trigger.bucket) if trigger else ""
        # A marker above the fixed part of the pattern is about other files.
        self._top = folder_of(compile_pattern(trigger.match).prefix) if trigger else ""

    def is_marker(self, version: ObjectInfo) -> bool:
        return (
            version.bucket == self._bucket
            and version.name.startswith(self._top)
            and version.name.rpartition("/")[2] == self._pipeline.marker
        )

    def add(self, version: ObjectInfo) -> None:
        """Have a task look at the folder of this marker, or of this file, which may be late."""
        task: dict[str, object] = {
            "pipeline": self._pipeline.name,
            "folder": folder_of(version.name),
        }
        if self.is_marker(version):
            self._services.queue.enqueue(digest(task, identity(version)), task)
        else:
            seal_at(self._services, task, next_multiple(self._services, _LATE_SECONDS))

    def seal(self, folders: Iterable[str]) -> list[Batch]:
        """Seal what the nearest marker in or above each of these folders releases."""
        return [batch for marked in self.nearest(folders) for batch in self._seal(marked)]

    def nearest(self, folders: Iterable[str]) -> list[str]:
        """The folders of those markers, inner ones first."""
        marked = {next(self._marked_above(folder), None) for folder in sorted(set(folders))}
        return sorted((folder for folder in marked if folder is not None), reverse=True)

    def under(self, folder: str) -> list[ObjectInfo]:
        from headrace.state.archive import listing  # not needed by the entry functions

        live, moved = listing(self._services, self._bucket, folder)
        earlier = self._of_earlier_markers(folder) if moved else set()
        return [*live, *(version for version in moved if identity(version) not in earlier)]

    def _of_earlier_markers(self, folder: str) -> set[str]:
        """A folder that is filled again gets a new marker. What had left it by then is no part."""
        objects, state_bucket = self._services.objects, self._services.deployment.state_bucket
        marker = objects.stat(self._bucket, f"{folder}{self._pipeline.marker}")
        records = objects.list(state_bucket, f"{self._records(folder)}/batches/")
        names = [each.name for each in records if marker and each.created < marker.created]
        batches = filter(None, (self._store.read(name, Batch) for name in names))
        return {identity(file.version) for batch in batches for file in batch.files}

    def _marked_above(self, folder: str) -> Iterator[str]:
        while self._pipeline.marker and folder.startswith(self._top):
            if self._services.objects.stat(self._bucket, folder + self._pipeline.marker):
                yield folder
            if not folder:
                return
            folder = folder_of(folder[:-1])

    def _seal(self, marked: str) -> Iterator[Batch]:
        by_folder: dict[str, list[ObjectInfo]] = defaultdict(list)
        by_owner: dict[str, list[ObjectInfo]] = defaultdict(list)
        for version in self.under(marked):
            if matching(self._services, self._pipeline, version):
                by_folder[folder_of(version.name)].append(version)
        for folder, versions in by_folder.items():
            by_owner[self._owner(folder, marked)] += versions
        for owner, versions in by_owner.items():
            name = f"{self._records(owner)}/batches"
            yield from BatchSeries(self._services, self._pipeline, "marker", name).seal(versions)

    def _owner(self, folder: str, marked: str) -> str:
        """Markers may be nested. A folder's files stay with the first that released any."""
        name = f"{self._records(folder)}/owner"
        while not (owner := self._store.read(name, _Owner)):
            self._store.create(name, _Owner(folder=marked))
        return owner.folder

    def _records(self, folder: str) -> str:
        return layout.MARKERS.format(
            pipeline=self._pipeline.name, folder=digest(self._bucket, folder)
        )
