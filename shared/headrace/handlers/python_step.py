"""The function of `python` steps: it has a child process call the user's code, and watches it.

It runs as the job account, so all that it knows of a run is in the job bucket.
"""

import functools
import io
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import msgspec
from flask import Request, Response

from headrace.adapters import PROVIDERS
from headrace.core.errors import TransientError
from headrace.core.logs import masked
from headrace.ports.programs import CLAIM, LOG, OUTCOME, Execution, exchange_prefix
from headrace.ports.services import Deployment, Services
from headrace.runner.folder import ORDER

# Where a bundle has the user's files.
PROJECT_FOLDER = "project"
# Cloud Storage takes one write a second to a name.
LOOK_SECONDS = 3.0
_HEAD_BYTES, _TAIL_BYTES = 1_100_000, 16_000
_DIED = "Its function stopped in mid-call. If it ran out of memory, raise `python` in Terraform."


class BucketFolder:
    """A launch's files, as `runner.folder.Folder`."""

    def __init__(self, services: Services, launch_id: str) -> None:
        self._objects, self._bucket = services.objects, services.deployment.job_bucket
        self._prefix = exchange_prefix(launch_id)

    def names(self, prefix: str) -> list[str]:
        found = self._objects.list(self._bucket, self._prefix + prefix)
        return [each.name.removeprefix(self._prefix) for each in found]

    def open(self, name: str) -> AbstractContextManager[BinaryIO]:
        if (version := self._objects.stat(self._bucket, self._prefix + name)) is None:
            raise FileNotFoundError(name)
        return self._objects.open(version)

    def write(self, name: str, data: bytes) -> None:
        self._objects.write(self._bucket, self._prefix + name, io.BytesIO(data))

    def read(self, name: str) -> bytes | None:
        return self._objects.read(self._bucket, self._prefix + name)

    def claim(self, name: str, data: bytes) -> bool:
        # A write whose response was lost is repeated, and then meets itself.
        return (
            self._objects.create(self._bucket, self._prefix + name, data) or self.read(name) == data
        )


@functools.cache
def _services() -> Services:
    providers = {"ObjectStore": PROVIDERS["ObjectStore"]}
    return Services(Deployment.from_environment(os.environ), providers)


def handle(request: Request, bundle: Path) -> Response:
    body = request.get_json(force=True, silent=True)
    launch_id = str(body.get("launch")) if isinstance(body, dict) else ""
    if not re.fullmatch("[0-9a-f]{32}", launch_id):
        return Response(status=200)
    folder = BucketFolder(_services(), launch_id)
    if folder.read(OUTCOME) or not (order := folder.read(ORDER)):
        return Response(status=200)
    if folder.claim(CLAIM, _services().clock.token().encode()):
        outcome = _call(folder, launch_id, bundle, json.loads(order)["secrets"].values())
    elif request.headers.get("X-CloudTasks-TaskRetryCount", "0") != "0":
        outcome = Execution(state="failed", reason=_DIED)
    else:
        return Response(status=200)
    folder.claim(OUTCOME, msgspec.json.encode(outcome))
    return Response(status=200)


def _call(folder: BucketFolder, launch_id: str, bundle: Path, named: Collection[str]) -> Execution:
    secrets = {
        name: os.environ.get(name, "") for name in os.environ.get("SECRET_VARIABLES", "").split()
    }
    # The function has the secrets of all steps, and a step gets its own.
    environment = {k: v for k, v in os.environ.items() if k in named or k not in secrets}
    child = subprocess.Popen(
        [sys.executable, "-u", "-P", "-m", __name__, launch_id],
        cwd=bundle / PROJECT_FOLDER,
        env=environment | {"PYTHONPATH": os.pathsep.join([str(bundle), *sys.path])},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert child.stdout
    output = _Output(child.stdout, [value.rstrip("\r\n") for value in secrets.values() if value])
    try:
        while not _has_ended(child):
            with suppress(TransientError):
                output.store(folder)
                if folder.read(OUTCOME):
                    break
    finally:
        child.kill()
    status = child.wait()
    output.reader.join(LOOK_SECONDS)
    output.store(folder)
    reason = f"Signal {-status} ended it." if status < 0 else f"Its exit status was {status}."
    return Execution(state="failed" if status else "succeeded", reason=reason)


def _has_ended(child: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(LOOK_SECONDS)
    return child.returncode is not None


class _Output:
    """The start and the end of what the child prints."""

    def __init__(self, pipe: IO[bytes], secrets: Collection[str]) -> None:
        self._head, self._tail, self._stored = bytearray(), b"", b""
        self.reader = threading.Thread(target=self._read, args=[pipe, secrets], daemon=True)
        self.reader.start()

    def store(self, folder: BucketFolder) -> None:
        if (data := bytes(self._head) + self._tail) != self._stored:
            folder.write(LOG, data)
            self._stored = data

    def _read(self, pipe: IO[bytes], secrets: Collection[str]) -> None:
        while line := pipe.readline(_HEAD_BYTES):
            line = masked(line.decode(errors="replace"), secrets).encode()
            if len(self._head) < _HEAD_BYTES:
                self._head += line
            else:
                self._tail = (self._tail + line)[-_TAIL_BYTES:]


if __name__ == "__main__":
    from headrace.runner.calling import carry_out

    sys.exit(carry_out(BucketFolder(_services(), sys.argv[1])))
