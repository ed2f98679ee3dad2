"""A folder of objects whose times are virtual."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from headrace.local.folder_store import FolderStore
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Clock

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class VirtualFolderStore(FolderStore):
    """A generation follows from its file's time. So run ids, too, are the same in every play."""

    def __init__(self, root: Path, clock: Clock, on_write: Callable[[ObjectInfo], None]) -> None:
        super().__init__(root)
        self._clock, self._announce, self._last = clock, on_write, 0

    def write(self, bucket: str, name: str, source: BinaryIO) -> ObjectInfo:
        written = self._as_stamped(super().write(bucket, name, source))
        self._announce(written)
        return written

    def stat(self, bucket: str, name: str) -> ObjectInfo | None:
        found = super().stat(bucket, name)
        return found and self._as_stamped(found)

    def _as_stamped(self, version: ObjectInfo) -> ObjectInfo:
        nanoseconds = self.path(version.bucket, version.name).stat().st_mtime_ns
        return replace(version, created=_EPOCH + nanoseconds // 1000 * _MICROSECOND)

    @contextmanager
    def _received(self, source: BinaryIO) -> Iterator[Path]:
        with super()._received(source) as whole:
            self._last = max(self._last + 1, (self._clock.now() - _EPOCH) // _MICROSECOND)
            os.utime(whole, ns=(self._last * 1000,) * 2)
            yield whole
