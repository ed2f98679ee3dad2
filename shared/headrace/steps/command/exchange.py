"""The files that a program reads and writes, in a bucket that it sees as a folder.

It works on copies, so an input cannot change under it, and a failure leaves no output behind.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

import msgspec

from headrace.core.errors import BadInput, ObjectMissing, PermanentError
from headrace.core.logs import masked_in
from headrace.engine.step import StepContext
from headrace.ports.objects import ObjectInfo
from headrace.ports.programs import Programs, exchange_prefix
from headrace.state.archive import wherever
from headrace.steps.atomic_output import AtomicOutput, media_type, prepare

MAX_FILES = 1000
MAX_VALUE_BYTES = 1_000_000


class Exchange:
    def __init__(self, context: StepContext) -> None:
        self._context, self._objects = context, context.services.objects
        self._bucket = context.services.deployment.job_bucket
        self._prefix = exchange_prefix(context.attempt_id)

    def path(self, local_path: str) -> str:
        """As the program sees it."""
        return f"{self._context.services.use(Programs).mount}/{self._prefix}{local_path}"

    def copy_in(self, inputs: Mapping[str, str]) -> dict[str, str]:
        """The place of each input. Two workers never share one, so they cannot mix versions."""
        root = f"inputs/{self._context.services.clock.token()}"
        local_paths, copies = {}, {}
        for name, template in inputs.items():
            path = self._rendered(template)
            local_paths[name] = _relative_path(root, name, path)
            for rest, version in self._versions(path).items():
                copies[local_paths[name] + rest] = version
        _check_count(len(copies), "inputs")
        for local_path, version in copies.items():
            name, kind = self._prefix + local_path, media_type(local_path)
            copy = partial(
                self._objects.copy, bucket=self._bucket, name=name, replacing=None, media_type=kind
            )
            wherever(self._context.services, version, copy)
        return local_paths

    def output_paths(self, outputs: Mapping[str, str]) -> dict[str, str]:
        return {
            name: _relative_path("outputs", name, self._rendered(to))
            for name, to in outputs.items()
        }

    def deliveries(self, outputs: Mapping[str, str]) -> list[AtomicOutput]:
        written = {}
        for name, local_path in self.output_paths(outputs).items():
            path = self._rendered(outputs[name])
            if path.endswith("/"):
                for rest, version in self._under(self._bucket, self._prefix + local_path).items():
                    written[path + rest] = version
            elif file := self._objects.stat(self._bucket, self._prefix + local_path):
                written[path] = file
            else:
                raise PermanentError(
                    f'The program succeeded without writing its output "{name}". '
                    f'Pass it "{{{{ outputs.{name} }}}}", and have it write to that path.'
                )
        _check_count(len(written), "outputs")
        return [prepare(self._context, [file], *self._real(path)) for path, file in written.items()]

    def value(self, secrets: Iterable[str], what: str, if_large: str) -> object:
        """What the program wrote to $HEADRACE_OUTPUT, without these secrets."""
        file = self._objects.stat(self._bucket, f"{self._prefix}output.json")
        if file is None:
            return None
        if file.size > MAX_VALUE_BYTES:
            raise PermanentError(f"{what} holds over 1 MB. {if_large}")
        try:
            data = self._objects.read(file.bucket, file.name) or b""
            value = msgspec.json.Decoder(float_hook=_exact).decode(data.decode("utf-8-sig"))
            return masked_in(value, list(secrets))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PermanentError(f"{what} must hold one JSON value: {error}.") from None

    def clear(self) -> None:
        for folder in ("inputs/", "outputs/", "output.json"):
            for file in list(self._objects.list(self._bucket, self._prefix + folder)):
                self._objects.delete(file.bucket, file.name)

    def _rendered(self, template: str) -> str:
        path = self._context.render(template)
        if {"", ".", ".."} & set(path.removesuffix("/").split("/")):
            raise BadInput(f'"{path}" cannot be a file: a part of it is empty, "." or "..".')
        return path

    def _real(self, path: str) -> tuple[str, str]:
        logical, _, name = path.partition("/")
        return self._context.services.deployment.bucket(logical), name

    def _versions(self, path: str) -> dict[str, ObjectInfo]:
        bucket, name = self._real(path)
        if path.endswith("/"):
            return self._under(bucket, name)
        # A file that started the run is read as it was then.
        pinned = {file.version.uri: file.version for file in self._context.run.files}
        if version := pinned.get(f"gs://{bucket}/{name}") or self._objects.stat(bucket, name):
            return {"": version}
        raise ObjectMissing(f"The input {path} does not exist. If it is a folder, end it with /.")

    def _under(self, bucket: str, prefix: str) -> dict[str, ObjectInfo]:
        files = (each for each in self._objects.list(bucket, prefix) if each.name[-1] != "/")
        return {file.name.removeprefix(prefix): file for file in islice(files, MAX_FILES + 1)}


def _exact(number: str) -> float | str:
    """Text, if a float would lose digits."""
    value = float(number)
    return value if Decimal(repr(value)) == Decimal(number) else number


def _relative_path(root: str, name: str, path: str) -> str:
    # A file keeps its name, since programs tell formats by the extension.
    return f"{root}/{name}/{'' if path.endswith('/') else PurePosixPath(path).name}"


def _check_count(count: int, what: str) -> None:
    if count > MAX_FILES:
        raise BadInput(f"The {what} are over {MAX_FILES:,} files. Split the step with for_each.")
