import io
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from typing import BinaryIO

import google.cloud.storage as storage
from google.api_core.exceptions import NotFound, PreconditionFailed
from google.cloud.storage.retry import DEFAULT_RETRY

from headrace.adapters.access import REQUEST_SECONDS, RETRY_SECONDS, client_arguments
from headrace.adapters.failures import classified
from headrace.ports.objects import ObjectInfo, vanished
from headrace.ports.services import Services

_CHUNK_BYTES = 8 * 1024 * 1024
_MAX_COMPOSED = 32
_CALL = {"timeout": REQUEST_SECONDS, "retry": DEFAULT_RETRY.with_timeout(RETRY_SECONDS)}


class CloudStorage:
    def __init__(self, services: Services) -> None:
        deployment = services.deployment
        self._client = storage.Client(deployment.project, **client_arguments(deployment, "storage"))

    def create(self, bucket: str, name: str, data: bytes) -> bool:
        with classified(f"write gs://{bucket}/{name}"):
            try:
                self._blob(bucket, name).upload_from_string(
                    data, "application/json", if_generation_match=0, **_CALL
                )
            except PreconditionFailed:
                return False
        return True

    def write(self, bucket: str, name: str, source: BinaryIO) -> ObjectInfo:
        blob = self._blob(bucket, name)
        blob.chunk_size = _CHUNK_BYTES
        size = source.seek(0, io.SEEK_END)
        with classified(f"write gs://{bucket}/{name}"):
            blob.upload_from_file(source, rewind=True, size=size, **_CALL)
        return _info(blob)

    def compose(self, parts: Sequence[ObjectInfo], name: str) -> ObjectInfo:
        bucket = parts[0].bucket
        if len(parts) > _MAX_COMPOSED:
            groups = enumerate(batched(parts, _MAX_COMPOSED, strict=False))
            joined = [self.compose(group, f"{name}.{len(parts)}-{n}") for n, group in groups]
            whole = self.compose(joined, name)
            for temporary in joined:
                self.delete(bucket, temporary.name)
            return whole
        blob = self._blob(bucket, name)
        blob.content_type = "application/octet-stream"
        with classified(f"compose gs://{bucket}/{name}"):
            blob.compose([self._pinned(part) for part in parts], **_CALL)
        return _info(blob)

    def copy(
        self,
        source: ObjectInfo,
        bucket: str,
        name: str,
        *,
        replacing: str | None,
        media_type: str | None,
    ) -> ObjectInfo | None:
        blob, token = self._blob(bucket, name), None
        if media_type:
            blob.content_type = media_type
        with classified(f"write gs://{bucket}/{name}"), suppress(PreconditionFailed):
            while True:
                # Between locations or storage classes, a large object takes several calls.
                token, _, _ = blob.rewrite(
                    self._pinned(source), token, if_generation_match=int(replacing or 0), **_CALL
                )
                if token is None:
                    return _info(blob)
        return None

    def read(self, bucket: str, name: str) -> bytes | None:
        with classified(f"read gs://{bucket}/{name}"), suppress(NotFound):
            return bytes(self._blob(bucket, name).download_as_bytes(**_CALL))
        return None

    @contextmanager
    def open(self, version: ObjectInfo) -> Iterator[BinaryIO]:
        with io.BufferedReader(_Ranges(self._pinned(version), version), _CHUNK_BYTES) as stream:
            yield stream

    def checksum(self, version: ObjectInfo) -> str:
        blob = self._pinned(version)
        with _reading(version):
            blob.reload(**_CALL)
        return str(blob.crc32c)

    def stat(self, bucket: str, name: str) -> ObjectInfo | None:
        with classified(f"look at gs://{bucket}/{name}"):
            blob = self._client.bucket(bucket).get_blob(name, **_CALL)
        return _info(blob) if blob else None

    def list(self, bucket: str, prefix: str, *, limit: int | None = None) -> Iterator[ObjectInfo]:
        with classified(f"list gs://{bucket}/{prefix}"):
            for blob in self._client.list_blobs(bucket, prefix=prefix, max_results=limit, **_CALL):
                yield _info(blob)

    def folders(self, bucket: str, prefix: str) -> Iterator[str]:
        with classified(f"list gs://{bucket}/{prefix}"):
            for page in self._client.list_blobs(
                bucket, prefix=prefix, delimiter="/", **_CALL
            ).pages:
                yield from (folder[len(prefix) : -1] for folder in sorted(page.prefixes))

    def delete(self, bucket: str, name: str, generation: str | None = None) -> None:
        # As a condition: naming the generation would also purge it from a versioned bucket.
        only = None if generation is None else int(generation)
        with classified(f"delete gs://{bucket}/{name}"), suppress(NotFound, PreconditionFailed):
            self._blob(bucket, name).delete(if_generation_match=only, **_CALL)

    def _blob(self, bucket: str, name: str) -> storage.Blob:
        return self._client.bucket(bucket).blob(name)

    def _pinned(self, version: ObjectInfo) -> storage.Blob:
        bucket = self._client.bucket(version.bucket)
        return bucket.blob(version.name, generation=int(version.generation))


@contextmanager
def _reading(version: ObjectInfo) -> Iterator[None]:
    with classified(f"read {version.uri}"):
        try:
            yield
        except NotFound as error:
            raise vanished(version) from error


class _Ranges(io.RawIOBase):
    """Ranged reads of one generation, whose errors are classified wherever the reader is used."""

    def __init__(self, blob: storage.Blob, version: ObjectInfo) -> None:
        self._blob, self._version = blob, version
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._version.size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self._next(self._version.size)

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._next(len(view))
        view[: len(data)] = data
        return len(data)

    def _next(self, count: int) -> bytes:
        end = min(self._position + count, self._version.size)
        if end <= self._position:
            return b""
        with _reading(self._version):
            # Raw, because GCS ignores the range when it unpacks an object stored with gzip.
            data: bytes = self._blob.download_as_bytes(
                start=self._position, end=end - 1, raw_download=True, checksum=None, **_CALL
            )
        self._position += len(data)
        return data


def _info(blob: storage.Blob) -> ObjectInfo:
    return ObjectInfo(
        bucket=blob.bucket.name,
        name=blob.name,
        generation=str(blob.generation),
        size=blob.size,
        created=blob.time_created,
    )
