"""The ledger: which uploads each table has loaded, and how they were corrected. It never expires.

An entry travels in the table's lock, and whoever frees the lock publishes it if its job took
effect. So the ledger and the table agree, wherever a worker dies.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from headrace.core.ids import digest, newest_first
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.archive import for_all
from headrace.state.store import StateStore, Versioned
from headrace.state.uploads import Upload

# In place of a file's key, in the name of an entry that is about several.
_SEVERAL = "several"
# The `read` settings that choose a part of a file.
_PART = ("members", "records")


class Entry(Versioned, frozen=True, kw_only=True):
    """One write to a table."""

    table: str
    run_id: str
    trigger: str
    at: datetime
    uploads: tuple[Upload, ...]
    settings: dict[str, Any] = {}
    # The columns that it wrote.
    columns: tuple[str, ...] = ()
    # The URIs of other uploads whose rows it brought back.
    reread: tuple[str, ...] = ()
    is_correction: bool = False
    # The number of the lock's record that carried it, which orders a table's entries.
    number: int = 0
    # Tells the table from a dropped one of the same name. None if there was none.
    table_created: datetime | None = None
    creates_table: bool = False


class Listed(NamedTuple):
    """What an entry's name says."""

    name: str
    number: int
    key: str
    run_id: str


def publish(services: Services, entry: Entry) -> None:
    store, uris = StateStore(services), {each.cause.uri for each in entry.uploads}
    key = _key(*uris) if len(uris) == 1 else _SEVERAL
    name = f"{newest_first(entry.number)}.{key}.{entry.run_id}"
    store.create(layout.LEDGER.format(table=entry.table) + name, entry)
    if entry.is_correction:
        # Apart too, so that it holds when the files are replayed into a new table.
        folder = layout.CORRECTIONS.format(pipeline=entry.uploads[0].pipeline)
        store.create(f"{folder}{name}.{digest(entry.table, length=12)}", entry)


class Entries:
    """The entries in one folder, which are read only as far as their names make that needful."""

    def __init__(self, services: Services, folder: str) -> None:
        self._store, self._folder = StateStore(services), folder

    def listed(self, limit: int | None = None) -> list[Listed]:
        """Newest first."""
        parts = ((name, *name.split(".")) for name in self._store.names(self._folder, limit))
        return [
            Listed(name, int(newest_first(int(number))), key, run_id)
            for name, number, key, run_id, *_ in parts
        ]

    def after(self, number: int) -> list[Entry]:
        limit = 16
        while len(found := self.listed(limit)) == limit and found[-1].number > number:
            limit *= 16
        return self.read([each for each in found if each.number > number])

    def read(
        self, listed: Sequence[Listed], uris: Iterable[str] | None = None, run_id: str = ""
    ) -> list[Entry]:
        """Oldest first. With `uris`, only this run's and those that may be about these files."""
        if uris is not None:
            keys = {_SEVERAL, *map(_key, uris)}
            listed = [each for each in listed if each.key in keys or each.run_id == run_id]
        names = [self._folder + each.name for each in reversed(listed)]
        return list(filter(None, for_all(lambda name: self._store.read(name, Entry), names)))


def entries_of(services: Services, table: str) -> Entries:
    return Entries(services, layout.LEDGER.format(table=table))


class Ledger:
    """The latest record of each upload, from a table's entries in their order."""

    def __init__(self) -> None:
        self._by_uri = defaultdict[str, list[Upload]](list)
        # The loads of a step without an upload of its own, by the run that made them.
        self._by_run = defaultdict[tuple[str, str, int], set[str]](set)
        # The names of the uploads that replaced as one whole.
        self.groups = defaultdict[str, set[str]](set)
        self.columns: set[str] = set()
        # From each former name of a column to the one that it was given.
        self.renames: dict[str, str] = {}

    def __iter__(self) -> Iterator[Upload]:
        return (each for records in self._by_uri.values() for each in records)

    def add(self, entry: Entry) -> list[Upload]:
        """Returns the records that it displaces."""
        self.columns.update(entry.columns)
        self.renames |= renames_in(entry.settings)
        new = [replace(each, settings=entry.settings) for each in entry.uploads]
        displaced: list[Upload] = []
        for upload in new:
            uris = {upload.cause.uri}
            if not entry.is_correction:
                uris |= self._by_run.pop((upload.run_id, upload.step, upload.index), set())
            for uri in uris:
                records, self._by_uri[uri] = self._by_uri[uri], []
                for old in records:
                    (displaced if _displaces(entry, upload, old) else self._by_uri[uri]).append(old)
        for upload in new:
            self._by_uri[upload.cause.uri].append(upload)
            self._by_run[upload.run_id, upload.step, upload.index].add(upload.cause.uri)
            if upload.group:
                self.groups[upload.group].add(upload.name)
        return displaced

    def of(self, upload: Upload) -> Upload | None:
        """Its own record."""
        return next((old for old in self._near(upload) if _is_same(upload, old)), None)

    def standing_for(self, upload: Upload) -> list[Upload]:
        """Its own record, or those that a replay or a retry has put in its place."""
        if own := self.of(upload):
            return [own]
        return [
            old
            for old in self._near(upload)
            if old.owner == upload.owner
            and (is_duplicate(upload, old) or _share_origin(upload, old))
        ]

    def _near(self, upload: Upload) -> list[Upload]:
        return self._by_uri.get(upload.cause.uri, [])


class Corrections:
    """How the uploads of a pipeline have been corrected."""

    def __init__(self, services: Services, pipeline: str, files: Collection[ObjectInfo]) -> None:
        entries = Entries(services, layout.CORRECTIONS.format(pipeline=pipeline))
        found = entries.read(entries.listed(), (file.uri for file in files))
        self._by_uri = defaultdict[str, list[tuple[str, Upload]]](list)
        for entry in sorted(found, key=lambda entry: (entry.at, entry.number), reverse=True):
            for upload in entry.uploads:
                self._by_uri[upload.cause.uri].append((entry.table, upload))

    def applied_to(self, upload: Upload, table: str, *, has_items: bool) -> Upload:
        """The upload with what was asked for it, or for the file that it repeats."""
        latest: dict[str, Upload] = {}
        for other, each in self._by_uri.get(upload.cause.uri, ()):
            # Either the step or its table may have a new name.
            is_step = each.step == upload.step
            if (is_step and not has_items) or (
                other == table and (is_step or not each.has_sibling)
            ):
                latest.setdefault(each.name, each)
        alike = (old for old in latest.values() if _repeats(upload, old))
        if (old := latest.get(upload.name) or next(alike, None)) is None:
            return upload
        is_own = old.name == upload.name or old.file.uri == upload.file.uri
        return replace(
            upload,
            fixes=old.fixes if is_own or len(latest) == 1 else (),
            fixed_at=old.fixed_at,
            is_undone=old.is_undone,
            undone_at=old.undone_at,
        )

    def is_undone(self, file: ObjectInfo) -> bool:
        """In every table in which it was corrected."""
        latest = {
            (table, old.step): old.is_undone
            for table, old in reversed(self._by_uri.get(file.uri, ()))
            if old.cause == file
        }
        return bool(latest) and all(latest.values())


def is_duplicate(one: Upload, other: Upload) -> bool:
    """Whether an append takes them for the same file, sent twice."""
    return bool(one.fingerprint) and (one.fingerprint, _part(one)) == (
        other.fingerprint,
        _part(other),
    )


def renames_in(settings: Mapping[str, Any]) -> dict[str, str]:
    columns = settings.get("columns", {}).items()
    return {each["renamed_from"]: name for name, each in columns if each.get("renamed_from")}


def _is_same(upload: Upload, old: Upload) -> bool:
    is_renamed = upload.pipeline == old.pipeline and not (upload.has_sibling or old.has_sibling)
    return upload.name == old.name and (upload.owner == old.owner or is_renamed)


def _displaces(entry: Entry, upload: Upload, old: Upload) -> bool:
    if _is_same(upload, old):
        return True
    if entry.is_correction or old.is_undone:
        return False
    is_same_step = (upload.owner, upload.index) == (old.owner, old.index)
    if is_same_step and (upload.run_id == old.run_id or _share_origin(upload, old)):
        # The step has run again, and may have found other files than before.
        return True
    is_same_part = upload.name == old.name and _part(upload) == _part(old)
    return (
        entry.trigger == "replay"
        and not (upload.has_sibling and upload.step != old.step)
        and (is_same_part or is_duplicate(upload, old))
    )


def _repeats(upload: Upload, old: Upload) -> bool:
    """A file that is sent again after it was undone is a new upload."""
    is_later = old.is_undone and old.undone_at and upload.file.created > old.undone_at
    return _share_origin(upload, old) or (is_duplicate(upload, old) and not is_later)


def _share_origin(one: Upload, other: Upload) -> bool:
    return one.origin is not None and one.origin == other.origin


def _part(upload: Upload) -> tuple[object, ...]:
    return upload.sheet, *map(upload.settings.get("read", {}).get, _PART)


def _key(uri: str) -> str:
    return digest(uri, length=12)
