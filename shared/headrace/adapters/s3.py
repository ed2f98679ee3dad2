"""Amazon S3, and the stores that speak its protocol."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from urllib3.exceptions import HTTPError

from headrace.core.errors import PermanentError
from headrace.ports.remotes import (
    CHUNK_BYTES,
    TIMEOUT_SECONDS,
    ConnectionBroken,
    RemoteFile,
    S3Bucket,
)
from headrace.ports.services import Services

_GONE = ("404", "NoSuchKey", "NoSuchUpload", "PreconditionFailed", "InvalidRange")


class Boto:
    def __init__(self, services: Services) -> None:
        pass

    @contextmanager
    def connect(self, bucket: S3Bucket) -> Iterator["_Session"]:
        config = Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            # The step tries again, and knows what that is safe for.
            retries={"total_max_attempts": 1},
            # Many compatible stores refuse the checksums that are newer than they are.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            defaults_mode="legacy",
            ignore_configured_endpoint_urls=True,
        )
        # With keys given, it looks for no credentials of this machine.
        session = boto3.Session(bucket.access_key_id, bucket.secret_access_key, None, bucket.region)
        with closing(session.client("s3", endpoint_url=bucket.endpoint, config=config)) as client:
            yield _Session(client, bucket.bucket)


class _Session:
    def __init__(self, client: Any, bucket: str) -> None:
        self._s3, self._bucket = client, bucket

    def check(self) -> None:
        with self._trying("list", ""):
            self._s3.list_objects_v2(Bucket=self._bucket, MaxKeys=1)

    def files(self, prefix: str, may_hold: Callable[[str], bool]) -> Iterator[RemoteFile]:
        with self._trying("list", prefix):
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=prefix):
                for entry in page.get("Contents", ()):
                    if not entry["Key"].endswith("/"):
                        yield _file(entry["Key"], entry["Size"], entry)

    def stat(self, path: str) -> RemoteFile | None:
        with self._trying("look at", path, may_be_gone=True):
            head = self._s3.head_object(Bucket=self._bucket, Key=path)
            return _file(path, head["ContentLength"], head)
        return None

    def read(self, file: RemoteFile, offset: int, size: int) -> bytes:
        with self._trying("read", file.path, may_be_gone=True):
            wanted = {"Range": f"bytes={offset}-{offset + size - 1}", "IfMatch": file.tag}
            response = self._s3.get_object(Bucket=self._bucket, Key=file.path, **wanted)
            return bytes(response["Body"].read())
        return b""

    def remove(self, file: RemoteFile, archive: str | None) -> None:
        with self._trying("move" if archive else "remove", file.path, may_be_gone=True):
            if archive:
                self._s3.copy({"Bucket": self._bucket, "Key": file.path}, self._bucket, archive)
            # A copy takes time, in which the file may have been replaced.
            if not archive or self.stat(file.path) == file:
                self._s3.delete_object(Bucket=self._bucket, Key=file.path)

    def begin(self, path: str, token: str) -> str:
        with self._trying("write", path):
            upload = self._s3.create_multipart_upload(Bucket=self._bucket, Key=path)
        return str(upload["UploadId"])

    def write(self, path: str, draft: str, offset: int, data: bytes) -> None:
        with self._trying("write", path):
            number = offset // CHUNK_BYTES + 1
            self._s3.upload_part(**self._upload(path, draft), PartNumber=number, Body=data)

    def finish(self, path: str, draft: str) -> None:
        with self._trying("finish", path, may_be_gone=True):
            pages = self._s3.get_paginator("list_parts").paginate(**self._upload(path, draft))
            parts = [
                {"PartNumber": part["PartNumber"], "ETag": part["ETag"]}
                for page in pages
                for part in page.get("Parts", ())
            ]
            whole = {"Parts": parts}
            self._s3.complete_multipart_upload(**self._upload(path, draft), MultipartUpload=whole)

    def discard(self, path: str, draft: str) -> None:
        with self._trying("discard a draft of", path, may_be_gone=True):
            self._s3.abort_multipart_upload(**self._upload(path, draft))

    def _upload(self, path: str, draft: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": path, "UploadId": draft}

    @contextmanager
    def _trying(self, doing: str, path: str, *, may_be_gone: bool = False) -> Iterator[None]:
        failure = f"Could not {doing} s3://{self._bucket}/{path}"
        try:
            yield
        except ClientError as error:
            said, status = error.response["Error"], error.response["ResponseMetadata"]
            if may_be_gone and said.get("Code") in _GONE:
                return
            is_passing = status["HTTPStatusCode"] >= 500 or status["HTTPStatusCode"] in (408, 429)
            kind = ConnectionBroken if is_passing else PermanentError
            raise kind(f"{failure}: {said.get('Code')}. {said.get('Message', '')!s:.200}") from None
        except ParamValidationError as error:
            raise PermanentError(f"{failure}: {error}") from None
        except (BotoCoreError, HTTPError) as error:
            raise ConnectionBroken(f"{failure}: {error}") from None


def _file(path: str, size: int, entry: dict[str, Any]) -> RemoteFile:
    # A listing may have milliseconds, and a header never has.
    modified = int(entry["LastModified"].timestamp())
    return RemoteFile(path=path, size=size, modified=modified, tag=entry["ETag"])
