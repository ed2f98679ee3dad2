"""Archiving uploads, and finding their bytes again.

An upload keeps its URI, generation and upload time wherever its bytes go. Archiving copies, then
records the copy, and only then deletes, so that at any time `locate` finds one or the other.
"""

import io
from collections.abc import Buffer, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import BinaryIO, cast
from urllib.parse import quote

from headrace.core.errors import ObjectMissing, PermanentError
from headrace.core.ids import digest
from headrace.manifest.patterns import archive_name, compile_pattern
from headrace.ports.objects import ObjectInfo, vanished
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.store import StateStore, Versioned

_THREADS = 16
_THREADS_FROM = 32


class Archived(Versioned, frozen=True, kw_only=True):
    upload: ObjectInfo
    copy: ObjectInfo
    is_moved: bool
    # For a copy under an error prefix: the load that failed.
    failed_in: str = ""


def locate(services: Services, upload: ObjectInfo) -> ObjectInfo:
    """The object that holds an upload's bytes now: itself, or a copy. Raises ObjectMissing.

    Use it for the bytes alone. Lineage and order go by the upload.
    """
    if _is_live(services, upload):
        return upload
    copies = [record.copy for record in _records_of(services, upload).values()]
    for copy in copies:
        if _is_live(services, copy):
            return copy
    # A versioned bucket keeps a generation for a while after it was overwritten or deleted.
    for place in (upload, *copies):
        with suppress(ObjectMissing):
            services.objects.checksum(place)
            return place
    if copies:
        raise ObjectMissing(
            f"{upload.uri} was archived as {copies[0].uri}, which has been overwritten or deleted "
            "since. Upload it again if it is still wanted."
        )
    raise vanished(upload)


def wherever[T](services: Services, upload: ObjectInfo, use: Callable[[ObjectInfo], T]) -> T:
    """Call `use` with the upload, and again with its copy if another load has just moved it."""
    place, tried = upload, set()
    while True:
        try:
            return use(place)
        except PermanentError:
            tried.add(place)
            if (place := locate(services, upload)) in tried:
                raise


@contextmanager
def open_upload(services: Services, upload: ObjectInfo) -> Iterator[BinaryIO]:
    """A seekable stream of an upload's bytes, which goes on if they are moved midway."""
    with ExitStack() as opened:
        yield cast(BinaryIO, io.BufferedReader(_Following(services, upload, opened)))


def archive(
    services: Services,
    upload: ObjectInfo,
    bucket: str,
    prefix: str,
    *,
    moves: bool,
    failed_in: str = "",
) -> ObjectInfo:
    """Copy or move an upload under a prefix. Doing it again, or twice at once, changes nothing."""
    objects = services.objects
    identity = digest(upload.uri, upload.generation, failed_in)
    name = archive_name(bucket, prefix + upload.name, upload.created, identity)

    def copy_of(source: ObjectInfo) -> ObjectInfo:
        if made := objects.copy(source, bucket, name, replacing=None, media_type=None):
            return made
        found = objects.stat(bucket, name)
        if found is None or objects.checksum(found) != objects.checksum(source):
            raise PermanentError(f"gs://{bucket}/{name} exists, and has other content.")
        return found

    copy = wherever(services, upload, copy_of)
    record = Archived(upload=upload, copy=copy, is_moved=moves, failed_in=failed_in)
    own = digest(copy.uri, copy.generation, moves, length=12)
    StateStore(services).create(f"{_folder(upload)}{upload.generation}.{own}", record)
    if moves:
        objects.delete(upload.bucket, upload.name, upload.generation)
    return copy


def is_moved(services: Services, upload: ObjectInfo) -> bool:
    return any(record.is_moved for record in _records_of(services, upload).values())


def clear_error_copies(services: Services, upload: ObjectInfo, failed_in: str) -> None:
    """Once the load has succeeded, and the upload is safe in its archive."""
    for name, record in _records_of(services, upload).items():
        if record.failed_in == failed_in:
            services.objects.delete(record.copy.bucket, record.copy.name, record.copy.generation)
            # The record of a move stays, or the upload would drop out of listings.
            if not record.is_moved:
                StateStore(services).delete(name)


def listing(
    services: Services, bucket: str, prefix: str, *, moved_since: datetime | None = None
) -> tuple[list[ObjectInfo], list[ObjectInfo]]:
    """The live objects under a prefix, and the uploads that would be there but for a move."""
    # In this order, so that a file which is moved meanwhile is in at least one of them.
    live = list(services.objects.list(bucket, prefix))
    store, start = StateStore(services), f"{layout.ARCHIVED}{bucket}/{_key(prefix)}"
    found = services.objects.list(services.deployment.state_bucket, start)
    names = [each.name for each in found if not moved_since or each.created >= moved_since]
    records = filter(None, for_all(lambda name: store.read(name, Archived), names))
    uploads = (r.upload for r in records if r.is_moved and r.upload.name.startswith(prefix))
    moved = {upload.name: upload for upload in sorted(uploads, key=lambda each: each.created)}
    for version in live:
        moved.pop(version.name, None)
    return live, list(moved.values())


def moved_from(services: Services, path: str, since: datetime | None = None) -> list[ObjectInfo]:
    """The uploads that BUCKET/PATTERN would match but for a move, if their bytes are still kept."""
    logical, _, written = path.partition("/")
    bucket, pattern = services.deployment.bucket(logical), compile_pattern(written)
    _, moved = listing(services, bucket, pattern.prefix, moved_since=since)

    def kept(upload: ObjectInfo) -> ObjectInfo | None:
        with suppress(ObjectMissing):
            locate(services, upload)
            return upload
        return None

    matching = [upload for upload in moved if pattern.match(upload.name) is not None]
    return list(filter(None, for_all(kept, matching)))


def for_all[T, R](call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A batch has thousands of files, and each call waits for the network."""
    if len(items) < _THREADS_FROM:
        return list(map(call, items))
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(call, items))


def _is_live(services: Services, version: ObjectInfo) -> bool:
    live = services.objects.stat(version.bucket, version.name)
    return live is not None and live.generation == version.generation


def _records_of(services: Services, upload: ObjectInfo) -> dict[str, Archived]:
    store, start = StateStore(services), f"{_folder(upload)}{upload.generation}."
    records = {start + rest: store.read(start + rest, Archived) for rest in store.names(start)}
    return {name: record for name, record in records.items() if record}


def _folder(upload: ObjectInfo) -> str:
    return f"{layout.ARCHIVED}{upload.bucket}/{_key(upload.name)}~{digest(upload.name, length=12)}/"


def _key(name: str) -> str:
    # A folder on a laptop takes names of 255 bytes.
    return quote(name, safe="")[:200]


class _Following(io.RawIOBase):
    def __init__(self, services: Services, upload: ObjectInfo, opened: ExitStack) -> None:
        self._services, self._upload, self._opened = services, upload, opened
        self._position = 0
        self._stream = wherever(services, upload, self._open)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._upload.size)[whence]
        return self._position

    def readall(self) -> bytes:
        data = bytearray(max(self._upload.size - self._position, 0))
        return bytes(memoryview(data)[: self.readinto(data)])

    def readinto(self, buffer: Buffer) -> int:
        try:
            return self._read(buffer)
        except ObjectMissing:
            self._stream = self._open(locate(self._services, self._upload))
            return self._read(buffer)

    def _read(self, buffer: Buffer) -> int:
        self._stream.seek(self._position)
        count = self._stream.readinto(buffer)
        self._position += count
        return count

    def _open(self, place: ObjectInfo) -> io.BufferedIOBase:
        stream = self._opened.enter_context(self._services.objects.open(place))
        return cast(io.BufferedIOBase, stream)
