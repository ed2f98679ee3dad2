from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import BinaryIO, Protocol

from headrace.core.errors import ObjectMissing
from headrace.manifest.plan import Record


class ObjectInfo(Record, frozen=True, kw_only=True):
    """One generation of an object."""

    bucket: str
    name: str
    generation: str
    size: int
    created: datetime

    @property
    def uri(self) -> str:
        return f"gs://{self.bucket}/{self.name}"


def vanished(version: ObjectInfo) -> ObjectMissing:
    return ObjectMissing(
        f"{version.uri} was overwritten or deleted before generation {version.generation} "
        "could be read. Upload it again if it is still wanted."
    )


class ObjectStore(Protocol):
    """Cloud Storage. Buckets are real names here, not logical ones."""

    def create(self, bucket: str, name: str, data: bytes) -> bool:
        """Write unless the name is taken.

        False can also mean that a retry met its own first try: compare the content to tell.
        """

    def write(self, bucket: str, name: str, source: BinaryIO) -> ObjectInfo:
        """Write or overwrite with all of a seekable stream, in bounded memory."""

    def compose(self, parts: Sequence[ObjectInfo], name: str) -> ObjectInfo:
        """Join one or more objects of one bucket, end to end, into an object in that bucket.

        Temporaries may lie beside it for a while, so use this in the state bucket.
        """

    def copy(
        self,
        source: ObjectInfo,
        bucket: str,
        name: str,
        *,
        replacing: str | None,
        media_type: str | None,
    ) -> ObjectInfo | None:
        """Write a copy if the name's live generation is `replacing`, where None means no object.

        None otherwise, which can also mean that a retry met its own first try.
        Without a media type, the copy has the source's metadata.
        """

    def read(self, bucket: str, name: str) -> bytes | None: ...

    def open(self, version: ObjectInfo) -> AbstractContextManager[BinaryIO]:
        """A seekable stream of exactly this generation. Raises ObjectMissing if it has gone."""

    def checksum(self, version: ObjectInfo) -> str:
        """The CRC32C of this generation, in base 64. Raises ObjectMissing if it has gone."""

    def stat(self, bucket: str, name: str) -> ObjectInfo | None: ...

    def list(self, bucket: str, prefix: str, *, limit: int | None = None) -> Iterator[ObjectInfo]:
        """The live objects whose names start with the prefix, in the order of their names."""

    def folders(self, bucket: str, prefix: str) -> Iterator[str]:
        """The names of the folders directly under a prefix that is empty or ends in `/`."""

    def delete(self, bucket: str, name: str, generation: str | None = None) -> None:
        """An object that is not there counts as deleted. With a generation, any other stays."""
