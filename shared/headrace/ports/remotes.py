"""Partners' SFTP servers and S3 buckets."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from headrace.core.errors import HeadraceError
from headrace.manifest.plan import Record

# What one read or write moves. S3 wants at least 5 MiB in each part but the last.
CHUNK_BYTES = 16 * 2**20
TIMEOUT_SECONDS = 60


class ConnectionBroken(HeadraceError):
    """It could not be made or was cut. A request that was under way may have taken effect."""


class RemoteFile(Record, frozen=True, kw_only=True):
    path: str
    size: int
    # In seconds since 1970.
    modified: float
    # S3's ETag.
    tag: str = ""


@dataclass(frozen=True, kw_only=True)
class SftpServer:
    host: str
    port: int
    user: str
    host_key: str
    # With a private key, its passphrase.
    password: str | None = field(repr=False)
    private_key: str | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class S3Bucket:
    bucket: str
    region: str
    endpoint: str | None
    access_key_id: str
    secret_access_key: str = field(repr=False)


class RemoteStore(Protocol):
    """A refusal raises PermanentError."""

    def check(self) -> None:
        """Raise unless the account is let in."""

    def files(self, prefix: str, may_hold: Callable[[str], bool]) -> Iterator[RemoteFile]:
        """At least those whose paths start with it, in the folders that `may_hold` allows."""

    def stat(self, path: str) -> RemoteFile | None: ...

    def read(self, file: RemoteFile, offset: int, size: int) -> bytes:
        """Fewer bytes if the file has shrunk or gone."""

    def remove(self, file: RemoteFile, archive: str | None) -> None:
        """Delete it, or move it to that path. One that has gone counts as removed."""

    def begin(self, path: str, token: str) -> str:
        """Start a draft of a file, which no reader takes for the file. Returns its id."""

    def write(self, path: str, draft: str, offset: int, data: bytes) -> None:
        """One chunk. It may be written twice."""

    def finish(self, path: str, draft: str) -> None:
        """Give a draft its file's name. One that has gone counts as finished."""

    def discard(self, path: str, draft: str) -> None: ...


class Sftp(Protocol):
    def connect(self, server: SftpServer) -> AbstractContextManager[RemoteStore]: ...


class S3(Protocol):
    def connect(self, bucket: S3Bucket) -> AbstractContextManager[RemoteStore]: ...
