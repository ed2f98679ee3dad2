"""A project's `.headrace/` folder, and the services that it stands for."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from headrace.adapters import PROVIDERS
from headrace.handlers.app import App
from headrace.local.bigquery.process import STAGING_DATASET
from headrace.local.folder_store import FolderStore
from headrace.local.outbox import STATE_BUCKET, Outbox
from headrace.ports.services import Deployment, Provider, Services
from headrace.project.folder import LiveProject, Project

# Stand-ins beyond the store and the queue, by port. Each is called with the LocalServices.
STAND_INS: dict[str, Provider] = {
    "Batches": "headrace.local.spark.batches:LocalBatches",
    "Programs": "headrace.local.programs:LocalPrograms",
    "Functions": "headrace.local.functions:LocalFunctions",
    "Federation": "headrace.local.federation:DriverFederation",
    "Publisher": "headrace.local.topics:LocalTopics",
    "SecretStore": "headrace.local.secrets:EnvironmentSecrets",
}


class LocalServices(Services):
    workspace: "Workspace"


class Workspace:
    def __init__(self, project: Project, scratch: Path | None = None) -> None:
        """With `scratch`, the project's own folder is left alone."""
        root, environment = project.root, project.environment
        self.project = (
            project if isinstance(project, LiveProject) else LiveProject(root, environment)
        )
        top = scratch or root / ".headrace"
        self.folder = top / "environments" / environment if environment and not scratch else top
        self.dev_file = self.folder / "dev.json"
        self._bigquery_file = self.folder / "bigquery.url"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.outbox = Outbox(self.folder / "outbox.sqlite")
        self.store = FolderStore(self.folder, on_write=self.outbox.announce)
        (top / ".gitignore").write_text("*\n")

    def is_users(self, bucket: str) -> bool:
        return bucket != STATE_BUCKET

    def buckets(self) -> list[str]:
        """The user's."""
        folders = (folder.name for folder in self.store.buckets.iterdir() if folder.is_dir())
        return sorted(filter(self.is_users, folders))

    def app(self, bigquery_url: str = "http://127.0.0.1:1") -> App:
        """Without a URL it can do everything but reach BigQuery."""
        return App(self.services(self.deployment(bigquery_url)), self.project.manifest)

    def deployment(self, bigquery_url: str) -> Deployment:
        return Deployment(
            name="local",
            env=self.project.environment or "",
            project="local",
            region="local",
            location="US",
            state_bucket=STATE_BUCKET,
            job_bucket=STATE_BUCKET,
            staging_dataset=STAGING_DATASET,
            queue="local",
            worker_url="",
            invoker="",
            endpoints={"bigquery": bigquery_url},
        )

    def services(self, deployment: Deployment) -> LocalServices:
        embedded: dict[str, Provider] = {
            "ObjectStore": lambda _: self.store,
            "TaskQueue": lambda _: self.outbox,
        }
        services = LocalServices(deployment, {**PROVIDERS, **embedded, **STAND_INS})
        services.workspace = self
        return services

    @contextmanager
    def hosting(self) -> Iterator[bool]:
        """Whether this process is now the one that may host. A killed host frees its claim."""
        with self._lock("host", fcntl.LOCK_EX | fcntl.LOCK_NB) as is_host:
            if is_host:
                self.dev_file.unlink(missing_ok=True)
                self._bigquery_file.unlink(missing_ok=True)
            yield is_host

    def waiting_as_dev(self) -> AbstractContextManager[bool]:
        return self._lock("dev", fcntl.LOCK_SH)

    def is_dev_waiting(self) -> bool:
        with self._lock("dev", fcntl.LOCK_EX | fcntl.LOCK_NB) as is_free:
            return not is_free

    @contextmanager
    def offering(self, bigquery_url: str) -> Iterator[None]:
        """Let other commands use the host's BigQuery, and at the end let their queries finish."""
        _write(self._bigquery_file, bigquery_url)
        try:
            yield
        finally:
            self._bigquery_file.unlink(missing_ok=True)
            with self._lock("queries", fcntl.LOCK_EX):
                pass

    def querying(self) -> AbstractContextManager[bool]:
        return self._lock("queries", fcntl.LOCK_SH)

    def bigquery_url(self) -> str | None:
        """What the host offers. Trust it only while a process is hosting."""
        return _read(self._bigquery_file)

    def dev_urls(self) -> dict[str, str] | None:
        """What `headrace dev` wrote. Trust it only while another process is hosting."""
        text = _read(self.dev_file)
        return dict(json.loads(text)) if text else None

    def running_dev_urls(self) -> dict[str, str] | None:
        with self.hosting() as is_free:
            return None if is_free else self.dev_urls()

    def write_dev_urls(self, urls: dict[str, str]) -> None:
        _write(self.dev_file, json.dumps(urls, indent=2) + "\n")

    @contextmanager
    def _lock(self, name: str, operation: int) -> Iterator[bool]:
        with (self.folder / f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, operation)
            except BlockingIOError:
                is_held = False
            else:
                is_held = True
            yield is_held


def _read(path: Path) -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None


def _write(path: Path, text: str) -> None:
    draft = Path(f"{path}.tmp")
    draft.write_text(text)
    draft.replace(path)
