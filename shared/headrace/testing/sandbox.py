"""One play of one test: the real handlers, engine and SQL, in a state that is thrown away."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine import control
from headrace.engine.graph import all_items, is_in_flight
from headrace.handlers.app import App
from headrace.local.bigquery.process import EmbeddedBigQuery
from headrace.local.processes import Processes
from headrace.local.workspace import STAND_INS, LocalServices, Workspace
from headrace.manifest.patterns import is_scaffolding
from headrace.manifest.plan import Manifest
from headrace.manifest.renames import renamed_path
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Provider
from headrace.ports.warehouse import TableRef
from headrace.project.pipeline_tests import Event, Run, Upload
from headrace.state.runs import Journal, RunIndex
from headrace.testing.captures import Captures
from headrace.testing.cases import Case, as_json, files_under, parameters_of, secret_names
from headrace.testing.deliveries import Deliveries, Delivery
from headrace.testing.stand_ins import JSON, StandIns
from headrace.testing.storage import VirtualFolderStore
from headrace.testing.warehouse import SCRIPT_FAULT, VirtualJobs, drop_all_datasets
from headrace.testing.world import RATES, Remote, World
from headrace.triggers.manual import manual_run
from headrace.triggers.upload import concerned

MAX_RUNS = 1000
# Where the local stand-ins keep the programs that they start.
_PROCESS_FOLDERS = ("processes", "batches")


def made_up_secret(name: str) -> str:
    """A URL, because a webhook has to be one."""
    return f"https://secret.invalid/{name}"


class Sandbox:
    def __init__(
        self,
        workspace: Workspace,
        bigquery: EmbeddedBigQuery,
        manifest: Manifest,
        case: Case,
        seed: int,
    ) -> None:
        self.workspace, self._bigquery, self.case = workspace, bigquery, case
        self.manifest = _without_airflow(manifest)
        start = datetime.fromisoformat(case.spec.given.now)
        start = start.replace(tzinfo=start.tzinfo or ZoneInfo(manifest.timezone)).astimezone(UTC)
        self.world = world = World(seed, start, RATES)
        # Certain in every other seed, so that the first one finds a script that is not idempotent.
        world.storm_rates[SCRIPT_FAULT] = seed % 2
        self._deliveries = Deliveries(world)
        self.captures, self.stand_ins = Captures(self._deliveries.publish), StandIns(case)
        self._secrets = {name: made_up_secret(name) for name in secret_names(manifest)}
        self._secrets |= case.spec.given.secrets
        # The uploads that no pipeline takes.
        self.unmatched: list[str] = []
        self._is_announcing = False
        # Every port is listed here, so that no client of an outside service can be made.
        remote = {
            "ObjectStore": VirtualFolderStore(workspace.folder, world, self._announce),
            "TaskQueue": self._deliveries,
            **dict.fromkeys(("Mailer", "Chat", "Airflow", "Publisher"), self.captures),
        }
        providers: dict[str, Provider] = {
            **{port: _providing(Remote(world, service)) for port, service in remote.items()},
            **{port: STAND_INS[port] for port in ("Programs", "Functions", "Batches")},
            "Warehouse": lambda services: Remote(world, VirtualJobs(services, world)),
            "WebClient": _providing(self.stand_ins),
            "SecretStore": _providing(self),
        }
        self.services = LocalServices(workspace.deployment(bigquery.url), providers, world)
        self.services.workspace = workspace
        self._deliveries.app = App(self.services, lambda: self.manifest, lambda _: self.stand_ins)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Afterwards the workspace is empty again."""
        users = filter(None, [*self.manifest.pipelines.values(), self.manifest.alerts])
        variables = {name for user in users for name in user.requirements.environment}
        try:
            with patch.dict(os.environ, {name: self._secrets[name] for name in variables}):
                yield
        finally:
            for name in _PROCESS_FOLDERS:
                for process in (self.workspace.folder / name).glob("*/"):
                    Processes(process.parent).cancel(process.name)
        drop_all_datasets(self.services.deployment)
        for name in ("buckets", "versions", "local_tables", *_PROCESS_FOLDERS):
            shutil.rmtree(self.workspace.folder / name, ignore_errors=True)

    def latest(self, name: str) -> str:
        """As the SecretStore."""
        return self._secrets.get(name, made_up_secret(name))

    def table(self, name: str) -> TableRef:
        real = renamed_path(name, self.manifest.renames.datasets)
        return TableRef.parse(real, self.services.deployment.project)

    def locate(self, path: str) -> tuple[str, str]:
        bucket, _, name = path.partition("/")
        return self.services.deployment.bucket(bucket), name

    def put(self, path: str, content: bytes) -> ObjectInfo:
        """Before the first event, it starts no run."""
        return self.services.objects.write(*self.locate(path), io.BytesIO(content))

    def journals(self) -> list[Journal]:
        """The oldest first."""
        return [Journal(self.services, run) for run in reversed(RunIndex(self.services).recent())]

    def begin(self, event: Event) -> None:
        self._is_announcing = True
        if event.upload:
            for path, content in self._files(event.upload):
                version = self.put(path, content)
                if not concerned(self.services, self.manifest, version):
                    self.unmatched.append(path)
        elif event.run:
            self._start(event.run)
        elif event.publish:
            sent = event.publish
            self._deliveries.publish(sent.topic, JSON.encode(sent.data), sent.attributes)
        elif (delivery := event.webhook) and (
            hook := self.manifest.pipeline(delivery.pipeline).triggers.webhook
        ):
            self._deliveries.publish(hook.topic, JSON.encode(delivery.data), delivery.attributes)
        else:
            self.world.run_for(event.wait or 0)

    def settle(self, *, is_last: bool) -> None:
        """Let the runs end. Before another event, spare those that could be waiting for it."""
        world, pending, began, steps = (
            self.world,
            self._deliveries.unacknowledged,
            self.world.now(),
            0,
        )
        while world.instances or not all(not is_last and self._can_wait(d, began) for d in pending):
            world.step()
            self._bigquery.check()
            steps += 1
            if steps % 10_000 == 0 and len(RunIndex(self.services).recent()) > MAX_RUNS:
                raise BadInput(f"it causes over {MAX_RUNS:,} runs. Do pipelines start each other?")

    def _can_wait(self, delivery: Delivery, began: datetime) -> bool:
        """Whether it closes a batch's window, or wakes a run that waits for a file or a slot."""
        if delivery.due <= self.world.seconds:
            return False
        if "run" not in delivery.body:
            return "window" in delivery.body
        journal = Journal(self.services, str(delivery.body["run"]))
        flying = [step for step, _, item in all_items(journal) if is_in_flight(item)]
        has_looked = journal.state.updated is not None and journal.state.updated > began
        return not flying or (has_looked and all(step.kind == "wait" for step in flying))

    def _announce(self, version: ObjectInfo) -> None:
        if self._is_announcing and self.workspace.is_users(version.bucket):
            self._deliveries.announce(version)

    def _files(self, upload: Upload) -> Iterator[tuple[str, bytes]]:
        if upload.file is None:
            yield upload.to, (upload.content or "").encode()
        elif (source := self.case.root / upload.file).is_file():
            yield upload.to + (source.name if upload.to.endswith("/") else ""), source.read_bytes()
        else:
            markers = {pipeline.marker for pipeline in self.manifest.pipelines.values()}

            def is_marker(file: Path) -> bool:
                return file.name in markers or is_scaffolding(file.name)

            # A marker says that the files before it are complete.
            for file in sorted(files_under(source), key=is_marker):
                name = file.relative_to(source).as_posix()
                yield f"{upload.to.rstrip('/')}/{name}", file.read_bytes()

    def _start(self, run: Run) -> None:
        request = manual_run(
            self.services,
            self.manifest.pipeline(run.pipeline).plan,
            day=date.fromisoformat(run.date) if run.date else None,
            params=parameters_of(run),
            variables=as_json(run.vars),
            step=run.step,
        )
        control.start(self.services, request)


def _providing(service: Any) -> Provider:
    return lambda _: service


def _without_airflow(manifest: Manifest) -> Manifest:
    """A pipeline means the same under every orchestrator, and no DAG would release its steps."""
    pipelines = {
        name: replace(pipeline, plan=replace(pipeline.plan, airflow_connection=None))
        for name, pipeline in manifest.pipelines.items()
    }
    return replace(manifest, pipelines=pipelines)
