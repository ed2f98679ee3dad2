"""A validated project as plain data: what the functions carry, and what a run freezes.

These records are stored, so a field may be added with a default but never renamed or removed.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from msgspec import Struct, field

from headrace.core.errors import NotFound
from headrace.manifest.renames import Renames

type ParamType = Literal["string", "integer", "number", "boolean", "date", "timestamp", "json"]
# The keys and indexes that lead to a setting.
type Location = tuple[str | int, ...]

# Past the 31 days for which Pub/Sub can keep an event, so that its run is there to meet it.
SHORTEST_KEEP = timedelta(days=35)
DEFAULT_KEEP = timedelta(days=90)
# The logical bucket in which each pipeline with batched events has a folder.
EVENTS_BUCKET = "headrace-events"


def find_all[T](kind: type[T], value: Any, at: Location = ()) -> Iterator[tuple[Location, T]]:
    """Each value of a kind in these settings, however deep. They may be data or models."""
    if isinstance(value, kind):
        yield at, value
    fields = value if hasattr(value, "model_dump") else ()
    pairs = value.items() if isinstance(value, dict) else fields
    for key, inner in enumerate(value) if isinstance(value, list | tuple) else pairs:
        yield from find_all(kind, inner, (*at, key))


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Requirements(Record, frozen=True, kw_only=True):
    """What a step needs in order to run. Validation, Terraform and the bundles derive from it."""

    # As `dataset.table` or `project.dataset.table`; the last part may be a template.
    writes_tables: frozenset[str] = frozenset()
    # As `BUCKET/NAME` with a logical bucket; the name may be a pattern or a template.
    reads_objects: frozenset[str] = frozenset()
    writes_objects: frozenset[str] = frozenset()
    # Where loads put or delete files without triggering anything. "" is the trigger's bucket.
    archives: frozenset[str] = frozenset()
    topics: frozenset[str] = frozenset()
    # Project files that outside jobs read, so the deployment has to upload them.
    uploads: frozenset[str] = frozenset()
    # Container images, each of which needs a Cloud Run job.
    images: frozenset[str] = frozenset()
    apis: frozenset[str] = frozenset()
    # Project-level IAM roles of the worker.
    roles: frozenset[str] = frozenset()
    # The projects whose Composer the worker calls, where a connection names one.
    composer_projects: frozenset[str] = frozenset()
    # The projects whose BigQuery connections it uses, where a connection names one.
    connection_projects: frozenset[str] = frozenset()
    # Secret Manager secrets, and environment variables that hold secrets.
    secrets: frozenset[str] = frozenset()
    environment: frozenset[str] = frozenset()
    # Those of both that a Cloud Run job is given.
    job_secrets: frozenset[str] = frozenset()
    job_environment: frozenset[str] = frozenset()
    # Distributions that the worker's bundle must install.
    packages: frozenset[str] = frozenset()

    def __or__(self, other: "Requirements") -> "Requirements":
        return Requirements(
            **{name: getattr(self, name) | getattr(other, name) for name in self.__struct_fields__}
        )


class StepPlan(Record, frozen=True, kw_only=True):
    name: str
    kind: str
    settings: dict[str, Any]
    # The text of the project files that the settings name, such as SQL.
    files: dict[str, str] = {}
    needs: tuple[str, ...] = ()
    retries: int = 0
    retry_delay: float
    timeout: float
    condition: str | None = None
    for_each: list[Any] | str | None = None
    concurrency: int = 1
    always: bool = False
    # A later step reads its result.
    keeps_rows: bool = False
    # The tables that its script writes, which the worker cannot tell from the SQL.
    script_writes: tuple[str, ...] = ()


class Param(Record, frozen=True, kw_only=True):
    type: ParamType
    required: bool = False
    default: Any = None
    description: str | None = None


class Plan(Record, frozen=True, kw_only=True):
    pipeline: str
    timezone: str
    # Every step comes after those that it needs.
    steps: tuple[StepPlan, ...]
    params: dict[str, Param] = {}
    vars: dict[str, Any] = {}
    connections: dict[str, dict[str, Any]] = {}
    # For each group of runs that these belong to, how many may be active at once.
    limits: dict[str, int] = {}
    # The connection to the Airflow whose DAG an upload or a message triggers.
    airflow_connection: str | None = field(default=None, name="handover")


class Batching(Record, frozen=True, kw_only=True):
    # In seconds.
    window: int | None = None
    marker: str | None = None


class UploadTrigger(Record, frozen=True, kw_only=True):
    bucket: str
    match: str
    batch: Batching | None = None
    # A template for the run's `ds`.
    date: str | None = None


class TablesTrigger(Record, frozen=True, kw_only=True):
    # One of the two is empty.
    all: tuple[str, ...] = ()
    any: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.all or self.any

    def name_of(self, table: str, project: str) -> str | None:
        """As the trigger has it, for a table's full id."""
        return next((name for name in self.names if table in (name, f"{project}.{name}")), None)


class MessageTrigger(Record, frozen=True, kw_only=True):
    topic: str
    batch: Batching | None = None


class Signature(Record, frozen=True, kw_only=True):
    """How a webhook's sender signs its requests."""

    provider: str
    secrets: tuple[str, ...]
    header: str
    algorithm: str = "sha256"
    encoding: str = "hex"
    prefix: str = ""
    id_header: str | None = None


class WebhookTrigger(MessageTrigger, frozen=True, kw_only=True):
    """Its deliveries become messages on a topic of its own."""

    signature: Signature


class HttpTrigger(Record, frozen=True, kw_only=True):
    pass


class Triggers(Record, frozen=True, kw_only=True):
    # With batched events, it watches the files that their subscription writes.
    upload: UploadTrigger | None = None
    # Five cron fields, in the project's time zone.
    schedule: str | None = None
    message: MessageTrigger | None = None
    http: HttpTrigger | None = None
    tables: TablesTrigger | None = None
    webhook: WebhookTrigger | None = None

    @property
    def subscriptions(self) -> dict[str, int | None]:
        """Each topic that it takes messages from, and their window if they are batched."""
        triggers = filter(None, (self.message, self.webhook))
        return {each.topic: each.batch.window if each.batch else None for each in triggers}

    @property
    def is_batched(self) -> bool:
        """Whether its files are batches of events."""
        return any(self.subscriptions.values())


class Pipeline(Record, frozen=True, kw_only=True):
    name: str
    # The pipeline's file, relative to the project.
    path: str
    description: str | None = None
    triggers: Triggers
    orchestrator: Literal["functions", "airflow", "argo"] = "functions"
    plan: Plan
    requirements: Requirements = field(default_factory=Requirements)

    @property
    def window(self) -> int | None:
        upload = self.triggers.upload
        return upload.batch.window if upload and upload.batch else None

    @property
    def marker(self) -> str | None:
        upload = self.triggers.upload
        return upload.batch.marker if upload and upload.batch else None


class Alerts(Record, frozen=True, kw_only=True):
    """The `alerts` of headrace.yaml, with what they refer to."""

    settings: dict[str, Any]
    connections: dict[str, dict[str, Any]]
    vars: dict[str, Any] = {}
    requirements: Requirements = field(default_factory=Requirements)


class Manifest(Record, frozen=True, kw_only=True):
    name: str
    timezone: str
    location: str
    pipelines: dict[str, Pipeline]
    alerts: Alerts | None = None
    # In seconds.
    keep_runs: float = DEFAULT_KEEP.total_seconds()
    # The environment whose patch has been applied.
    environment: str | None = None
    # The pipelines have the real names of datasets and secrets already. Those of topics and buckets
    # are for Terraform, from which a deployment learns them.
    renames: Renames = field(default_factory=Renames)

    def waiting_for(self, table: str, project: str) -> list[str]:
        """The pipelines that a write to the table of this full id may start."""
        return [
            name
            for name, pipeline in self.pipelines.items()
            if pipeline.triggers.tables and pipeline.triggers.tables.name_of(table, project)
        ]

    def pipeline(self, name: str) -> Pipeline:
        if name not in self.pipelines:
            known = ", ".join(self.pipelines) or "none"
            raise NotFound(f'There is no pipeline "{name}". This project has: {known}.')
        return self.pipelines[name]
