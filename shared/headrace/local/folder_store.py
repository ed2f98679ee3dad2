"""Cloud Storage as folders of ordinary files, which a user may also fill by hand."""

import base64
import fcntl
import io
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from headrace.core.errors import BadInput
from headrace.core.ids import digest
from headrace.ports.objects import ObjectInfo, vanished

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class FolderStore:
    """Keeps `buckets/BUCKET/NAME` under a root, and replaced ones in `versions/BUCKET/`."""

    def __init__(self, root: Path, on_write: Callable[[ObjectInfo], None] | None = None) -> None:
        self.buckets = root / "buckets"
        self._versions = root / "versions"
        self._incoming = root / "incoming"
        self._on_write = on_write
        for folder in (self.buckets, self._versions, self._incoming):
            folder.mkdir(parents=True, exist_ok=True)

    def path(self, bucket: str, name: str) -> Path:
        parts = [bucket, *name.split("/")]
        if "/" in bucket or any(
            part in ("", ".", "..") or "\0" in part or len(os.fsencode(part)) > 255
            for part in parts
        ):
            raise BadInput(f"A folder cannot hold an object named {bucket}/{name!s:.300}.")
        return self.buckets.joinpath(*parts)

    def create(self, bucket: str, name: str, data: bytes) -> bool:
        with self._received(io.BytesIO(data)) as whole:
            try:
                self._place(os.link, whole, self.path(bucket, name))
            except FileExistsError:
                return False
        return True

    def write(self, bucket: str, name: str, source: BinaryIO) -> ObjectInfo:
        path = self.path(bucket, name)
        source.seek(0)
        with self._received(source) as whole, whole.open("rb") as held:
            with self._locked("replace", fcntl.LOCK_SH):
                with suppress(FileExistsError, *_ABSENT):
                    if replaced := self.stat(bucket, name):
                        self._kept(replaced).parent.mkdir(exist_ok=True)
                        self._kept(replaced).hardlink_to(path)
                self._place(os.replace, whole, path)
            written = _info(bucket, name, os.fstat(held.fileno()))
        if self._on_write:
            self._on_write(written)
        return written

    def compose(self, parts: Sequence[ObjectInfo], name: str) -> ObjectInfo:
        with tempfile.TemporaryFile(dir=self._incoming) as whole:
            for part in parts:
                with self.open(part) as stream:
                    shutil.copyfileobj(stream, whole, 1 << 20)
            return self.write(parts[0].bucket, name, whole)

    def copy(
        self,
        source: ObjectInfo,
        bucket: str,
        name: str,
        *,
        replacing: str | None,
        media_type: str | None,
    ) -> ObjectInfo | None:
        with self._locked("copy", fcntl.LOCK_EX):
            live = self.stat(bucket, name)
            if (live.generation if live else None) != replacing:
                return None
            with self.open(source) as stream:
                return self.write(bucket, name, stream)

    def read(self, bucket: str, name: str) -> bytes | None:
        with suppress(*_ABSENT):
            return self.path(bucket, name).read_bytes()
        return None

    @contextmanager
    def open(self, version: ObjectInfo) -> Iterator[BinaryIO]:
        kept = self._kept(version)
        # The last is where earlier releases kept it.
        for path in (self.path(version.bucket, version.name), kept, self._versions / kept.name):
            try:
                stream = path.open("rb")
            except _ABSENT:
                continue
            # A reader may close what it is given, so the check below has a descriptor of its own.
            with stream, os.fdopen(os.dup(stream.fileno()), "rb") as witness:
                if _generation(os.fstat(witness.fileno())) != version.generation:
                    continue
                try:
                    yield stream
                finally:
                    # Unlike an object, a file can be rewritten under its reader.
                    if _generation(os.fstat(witness.fileno())) != version.generation:
                        raise vanished(version)
                return
        raise vanished(version)

    def checksum(self, version: ObjectInfo) -> str:
        checksum = google_crc32c.Checksum()
        with self.open(version) as stream:
            while chunk := stream.read(1 << 20):
                checksum.update(chunk)
        return base64.b64encode(checksum.digest()).decode()

    def stat(self, bucket: str, name: str) -> ObjectInfo | None:
        with suppress(*_ABSENT):
            status = self.path(bucket, name).stat()
            return _info(bucket, name, status) if stat.S_ISREG(status.st_mode) else None
        return None

    def list(self, bucket: str, prefix: str, *, limit: int | None = None) -> Iterator[ObjectInfo]:
        return islice(self._walk(bucket, prefix), limit)

    def folders(self, bucket: str, prefix: str) -> Iterator[str]:
        for name in self._children(bucket, prefix):
            if name.endswith("/") and any(self.list(bucket, name, limit=1)):
                yield name[len(prefix) : -1]

    def delete(self, bucket: str, name: str, generation: str | None = None) -> None:
        path = self.path(bucket, name)
        with (
            self._locked("replace", fcntl.LOCK_EX) if generation else nullcontext(),
            suppress(*_ABSENT),
        ):
            if generation is None or generation == _generation(path.stat()):
                path.unlink()
        # GCS has no empty folders.
        with suppress(OSError):
            for folder in path.parents[: name.count("/")]:
                folder.rmdir()

    def _walk(self, bucket: str, prefix: str) -> Iterator[ObjectInfo]:
        for name in self._children(bucket, prefix):
            if name.endswith("/"):
                yield from self._walk(bucket, name)
            elif found := self.stat(bucket, name):
                yield found

    def _children(self, bucket: str, prefix: str) -> Iterator[str]:
        """Names one level below the prefix, in the order of GCS. Folders end in a slash."""
        folder, slash, start = prefix.rpartition("/")
        path = self.path(bucket, f"{folder}{slash}x").parent
        with suppress(*_ABSENT), os.scandir(path) as entries:
            yield from sorted(
                f"{folder}{slash}{entry.name}{'/' if entry.is_dir(follow_symlinks=False) else ''}"
                for entry in entries
                if entry.name.startswith(start)
            )

    def _kept(self, version: ObjectInfo) -> Path:
        return self._versions / version.bucket / digest(version.uri, version.generation)

    @contextmanager
    def _locked(self, name: str, operation: int) -> Iterator[None]:
        """A file system cannot compare and then replace or delete in one call."""
        with (self._versions / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, operation)
            yield

    @contextmanager
    def _received(self, source: BinaryIO) -> Iterator[Path]:
        """The content as a complete file outside every bucket."""
        descriptor, name = tempfile.mkstemp(dir=self._incoming)
        try:
            with os.fdopen(descriptor, "wb") as file:
                shutil.copyfileobj(source, file, 1 << 20)
            # The file system's own clock ticks too slowly to tell two quick writes apart.
            now = time.time_ns()
            os.utime(name, ns=(now, now))
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def _place(self, move: Callable[[Path, Path], None], whole: Path, path: Path) -> None:
        while True:
            # A delete may remove an empty folder at any time.
            with suppress(FileNotFoundError):
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                except (FileExistsError, NotADirectoryError):
                    if any(parent.is_file() for parent in path.parents):
                        raise BadInput(
                            f"{path.parent} cannot be a folder: a file has the name."
                        ) from None
                    continue
                if path.is_dir():
                    raise BadInput(f"{path} cannot be a file: a folder has the name.")
                return move(whole, path)
            whole.stat()  # if this is what is missing, trying again will not help


def _generation(status: os.stat_result) -> str:
    # As on GCS, it is unique and says nothing about order.
    return str(int(digest(status.st_mtime_ns, status.st_size, length=15), 16))


def _info(bucket: str, name: str, status: os.stat_result) -> ObjectInfo:
    # `mv` and `cp -p` keep a file's old modification time; its change time is when it arrived.
    nanoseconds = max(status.st_ctime_ns, min(status.st_mtime_ns, status.st_ctime_ns + 10**8))
    return ObjectInfo(
        bucket=bucket,
        name=name,
        generation=_generation(status),
        size=status.st_size,
        created=_EPOCH + timedelta(microseconds=nanoseconds // 1000),
    )
