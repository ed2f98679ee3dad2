"""The project, deployed to the simulated services."""

import functools
import io
import json
import logging
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from headrace.core.logs import log
from headrace.handlers.app import App
from headrace.manifest.plan import EVENTS_BUCKET
from headrace.ports.services import Services
from headrace.project.folder import Project
from headrace.state.runs import Journal, RunIndex
from headrace.testing.deliveries import Deliveries
from headrace.testing.world import Remote
from tests.harness.loopback import deployment
from tests.simulation.database import Database
from tests.simulation.objects import Objects
from tests.simulation.outside import Airflow, Dataproc
from tests.simulation.partner import Partner
from tests.simulation.users import Users
from tests.simulation.warehouse import Warehouse
from tests.simulation.watch import Watch

_manifest = functools.cache(lambda: Project(Path(__file__).parent / "project").manifest())
SWEEP_SECONDS = 900
_THREADED = ("headrace.triggers.backfill", "headrace.steps.replicate.chunks")


class Cloud(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self.world = world
        self.objects = Objects(world, self._notify)
        self.warehouse = Warehouse(world, self.objects)
        self.airflow, self.dataproc = Airflow(world), Dataproc(world)
        self.database, self.partner = Database(world), Partner(world)
        self._deliveries, self._watch = Deliveries(world), Watch(world, self.warehouse)
        # How runs may end in this round, besides well.
        self.also_expected = set()
        stand_ins = {
            "ObjectStore": self.objects,
            "TaskQueue": self._deliveries,
            "Warehouse": self.warehouse,
            "Airflow": self.airflow,
            "Batches": self.dataproc,
            "Databases": self.database,
        }
        providers = {port: lambda _, s=each: Remote(world, s) for port, each in stand_ins.items()}
        providers["Sftp"] = lambda _: self.partner
        providers["SecretStore"] = lambda _: SimpleNamespace(latest=lambda name: "secret")
        self.services = Services(deployment(), providers, world)
        self._deliveries.app = App(self.services, _manifest)
        self.users = Users(world, self._deliveries.app)

    def __enter__(self):
        self._patches = ExitStack()
        self._patches.enter_context(patch.multiple(log, handlers=[self], propagate=False))
        for direction in ("inbound", "outbound"):
            self._patches.enter_context(
                patch(f"headrace.steps.transfer.{direction}.CHUNK_BYTES", 4)
            )
        for module in _THREADED:
            self._patches.enter_context(patch(f"{module}.ThreadPoolExecutor", _InTurn))
        return self

    def __exit__(self, *_):
        self._patches.close()

    def emit(self, record):
        self.world.note(f"log: {record.getMessage()}")
        if getattr(record, "event", None) == "run_revived":
            self.world.require(self.world.has_faults, "The sweeper was needed without a fault")
        if record.exc_info:
            self.world.require(False, f"A step raised {record.exc_info[1]!r}")

    def upload(self, seconds, name, rows, header="id,v"):
        data = "".join(f"{line}\n" for line in (header, *(",".join(map(str, r)) for r in rows)))
        self.put(seconds, name, data.encode())

    def put(self, seconds, name, data):
        self.world.after(seconds, lambda: self.objects.write("landing", name, io.BytesIO(data)))

    def tick(self, seconds, pipeline):
        self._push(seconds, b"", {"headrace-schedule": pipeline}, "_headrace")

    def publish(self, seconds, topic, key, **params):
        self._push(seconds, json.dumps(params).encode(), {"headrace-id": key}, topic)

    def schedule(self, task):
        self._deliveries.send("worker", {task: True})

    def runs(self):
        return [Journal(self.services, run_id) for run_id in RunIndex(self.services).recent()]

    def cancel_a_run(self):
        if runs := self.runs():
            self.users.cancel(self.world.random.choice(runs).run.id)

    def let_runs_expire(self):
        self.world.run_for(_manifest().keep_runs + 86400)
        self.schedule("daily")
        self.world.run_for(86400)

    def _push(self, seconds, data, attributes, subscription):
        self.world.after(seconds, lambda: self._deliveries.publish(subscription, data, attributes))

    def _notify(self, version, data):
        if version.bucket == self.services.deployment.state_bucket:
            self._watch.on_record(version.name, data)
        elif version.bucket in ("landing", EVENTS_BUCKET):
            self._deliveries.announce(version)


class _InTurn(Executor):
    """In place of threads, whose calls no seed could put in order or fail."""

    def __init__(self, _):
        self.map = map
