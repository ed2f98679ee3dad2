"""Where a project runs: its resources' names, its clock, and what implements each port there."""

import json
import pkgutil
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, cast

import msgspec

from headrace.core.errors import BadInput, UsageError
from headrace.manifest.patterns import compile_pattern, shown
from headrace.ports.objects import ObjectInfo, ObjectStore
from headrace.ports.queue import TaskQueue
from headrace.ports.warehouse import Warehouse

# A callable that takes the Services, or its import path as `module:name`.
type Provider = str | Callable[["Services"], object]


class Deployment(msgspec.Struct, frozen=True, kw_only=True):
    """Each field is read from the environment variable HEADRACE_<FIELD>; maps are JSON."""

    name: str
    # What `--deployment` calls it, such as prod. Empty on a laptop.
    alias: str = ""
    # The environment of headrace.yaml that it runs, if any.
    env: str = ""
    project: str
    region: str
    location: str
    state_bucket: str
    staging_dataset: str
    queue: str
    # The queue's region, where it is not `region`.
    tasks_region: str = ""
    worker_url: str
    # The service account whose identity token Cloud Tasks presents to the worker.
    invoker: str
    # A logical bucket is the one in `buckets`, or else its name behind `bucket_prefix`.
    buckets: dict[str, str] = {}
    bucket_prefix: str = ""
    # A topic is the one in `topics`, as projects/P/topics/T, or else this project's of its name.
    topics: dict[str, str] = {}
    # The gs:// folder, without a last slash, that holds the project files that outside jobs read.
    code_uri: str = ""
    # The service account as which Dataproc batches and Cloud Run jobs run.
    job_account: str = ""
    # From each container image to the name of its Cloud Run job.
    jobs: dict[str, str] = {}
    # The bucket that every Cloud Run job mounts, through which a program gets and gives files.
    job_bucket: str = ""
    # The URL of each function of `python` steps by its id, and the queue that calls them.
    python_functions: dict[str, str] = {}
    python_queue: str = ""
    # Fields of a Dataproc batch's `execution_config`, for the steps that do not set them.
    batch_defaults: dict[str, Any] = {}
    # Services to reach at another URL, without credentials: how tests and laptops stay offline.
    endpoints: dict[str, str] = {}

    @property
    def has_embedded_bigquery(self) -> bool:
        return "bigquery" in self.endpoints

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Deployment":
        values = {}
        for field in msgspec.structs.fields(cls):
            variable = f"HEADRACE_{field.name.upper()}"
            if variable in environment:
                text = environment[variable]
                values[field.name] = text if field.type is str else json.loads(text)
            elif field.required:
                raise UsageError(f"{variable} is not set. Terraform sets it on every function.")
        return msgspec.convert(values, cls)

    def bucket(self, logical: str) -> str:
        return self.buckets.get(logical, self.bucket_prefix + logical)

    def topic(self, name: str) -> str:
        return self.topics.get(name, f"projects/{self.project}/topics/{name}")

    def command(self, words: str) -> str:
        """A command line that acts on this deployment, for a message that suggests one."""
        if self.alias:
            return f"headrace {words} --deployment {self.alias}"
        return f"headrace {words} --env {self.env}" if self.env else f"headrace {words}"


class Clock:
    """Time and chance, in one place, so that a test can supply both."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def token(self) -> str:
        """A value that no other call returns."""
        return secrets.token_hex(8)


class Services:
    """A deployment's implementation of each port.

    Each is made on first use, so that a function imports only the clients that it calls.
    """

    def __init__(
        self, deployment: Deployment, providers: Mapping[str, Provider], clock: Clock | None = None
    ) -> None:
        self.deployment = deployment
        self.clock = clock or Clock()
        # For each series of records: the newest number that this process has seen, and when.
        self.numbers_seen: dict[str, tuple[int, datetime]] = {}
        self._providers = providers
        self._made: dict[str, Any] = {}
        self._making = threading.RLock()

    def use[Port](self, port: type[Port]) -> Port:
        name = port.__name__
        if name not in self._made:
            with self._making:
                if name not in self._made:
                    provider = self._providers[name]
                    make = pkgutil.resolve_name(provider) if isinstance(provider, str) else provider
                    self._made[name] = make(self)
        return cast(Port, self._made[name])

    @property
    def objects(self) -> ObjectStore:
        return self.use(ObjectStore)

    @property
    def queue(self) -> TaskQueue:
        return self.use(TaskQueue)

    @property
    def warehouse(self) -> Warehouse:
        return self.use(Warehouse)

    def find(self, path: str) -> Iterator[tuple[ObjectInfo, dict[str, str]]]:
        """The live objects that BUCKET/PATTERN matches, each with the named parts of its name."""
        logical, _, written = path.partition("/")
        try:
            pattern = compile_pattern(written)
        except ValueError as error:
            raise BadInput(f"In {shown(path)}, {error}.") from None
        for version in self.objects.list(self.deployment.bucket(logical), pattern.prefix):
            if (match := pattern.match(version.name)) is not None:
                yield version, match
