"""A project that runs in the test's own process, one delivery at a time.

Everything is real but the clock, which skips ahead instead of waiting.
"""

import io
import math
import time
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace
from werkzeug.test import Client

from headrace.corrections.again import retry_from
from headrace.corrections.fix import find_fixable, fix_run
from headrace.corrections.undo import effects, undo_run
from headrace.engine import control
from headrace.engine.retry import retry_run
from headrace.files.reports.values import plain
from headrace.handlers.app import App
from headrace.local.tables import seed_tables
from headrace.local.web import function_apps
from headrace.local.workspace import Workspace
from headrace.ports.services import Clock
from headrace.ports.warehouse import Query, TableRef
from headrace.project.folder import Project
from headrace.state.runs import Journal, RunIndex
from headrace.state.views import view
from headrace.triggers.manual import manual_run
from headrace.triggers.replay import replay_runs
from tests.harness.files import as_bytes, copy_example, write_files


class SkippingClock(Clock):
    def __init__(self):
        self.skipped = timedelta()
        # The real part of a sleep, in which a real job can get on.
        self.pause = 0.03

    def now(self):
        return datetime.now(UTC) + self.skipped

    def sleep(self, seconds):
        time.sleep(min(seconds, self.pause))
        self.skip(seconds - self.pause)

    def skip(self, seconds):
        self.skipped += timedelta(seconds=max(seconds, 0))


class Site:
    def __init__(self, root, bigquery_url, project_id):
        self.root = root
        self.write({"headrace.yaml": "name: test"})
        self.workspace = Workspace(Project(root))
        deployment = replace(self.workspace.deployment(bigquery_url), project=project_id)
        self.services = self.workspace.services(deployment)
        self.clock = self.services.clock = SkippingClock()
        self.app = App(self.services, self.workspace.project.manifest)
        self.functions = {name: Client(each) for name, each in function_apps(self.app).items()}

    def write(self, files):
        write_files(self.root, files)

    def pipeline(self, name, text):
        self.write({f"pipelines/{name}.yaml": text})
        assert self.problems() == []

    def example(self, name):
        copy_example(name, self.root)
        seed_tables(self.workspace, self.services)
        assert self.problems() == []

    def problems(self):
        return [str(problem) for problem in self.workspace.project.read().errors]

    def put(self, path, content):
        """Write BUCKET/NAME. Its event waits for `drain`."""
        bucket, _, name = path.partition("/")
        return self.services.objects.write(bucket, name, io.BytesIO(as_bytes(content)))

    def read(self, path):
        return self.services.objects.read(*path.split("/", 1))

    def upload(self, path, content):
        """The one run that the file causes, once nothing is left to do."""
        before = {run.id for run in self.runs()}
        uri = self.put(path, content).uri
        self.drain()
        [run] = [run for run in self.runs() if run.id not in before and uri in run.files]
        return run

    def start(self, pipeline, day=None, **options):
        plan = self.app.manifest().pipeline(pipeline).plan
        run = manual_run(self.services, plan, day=day and date.fromisoformat(day), **options)
        control.start(self.services, run)
        return run.id

    def run(self, pipeline, **options):
        run_id = self.start(pipeline, **options)
        self.drain()
        return self.view(run_id)

    def retry(self, run):
        retry_run(self.services, run.id, self.app.manifest().pipeline(run.pipeline).plan)
        self.drain()
        return self.view(run.id)

    def retry_from(self, run, step, **options):
        plan = self.app.manifest().pipeline(run.pipeline).plan
        retry_from(self.services, run.id, plan, step, **options)
        self.drain()
        return self.view(run.id)

    def start_fix(self, run, content, name="fix.csv", *, whole=False, step=None, file=None):
        journal = Journal(self.services, run.id)
        fixable = find_fixable(journal, self.app.manifest(), step=step, file=file, is_whole=whole)
        request = fix_run(fixable, name, io.BytesIO(as_bytes(content)), is_whole=whole)
        control.start(self.services, request)
        return request.id

    def fix(self, run, content, name="fix.csv", **options):
        run_id = self.start_fix(run, content, name, **options)
        self.drain()
        return self.view(run_id)

    def undo(self, run, **options):
        """None if there was nothing to do."""
        request = undo_run(Journal(self.services, run.id), self.app.manifest(), **options)
        if request:
            effects(self.services, request)
            control.start(self.services, request)
            self.drain()
        return request and self.view(request.id)

    def replay(self, path):
        pipelines = list(self.app.manifest().pipelines.values())
        runs = replay_runs(self.services, pipelines, *path.split("/", 1))
        for run in runs:
            control.start(self.services, run)
        self.drain()
        return [self.view(run.id) for run in runs]

    def cancel(self, run_id):
        control.cancel(self.services, run_id)
        self.drain()
        return self.view(run_id)

    def next_delivery(self):
        outbox = self.workspace.outbox
        waiting = [each for name in self.functions for each in outbox.due(name, 1, by=math.inf)]
        return min(waiting, key=lambda delivery: delivery.due, default=None)

    def deliver(self, delivery):
        self.clock.skip(delivery.due - self.clock.now().timestamp())
        response = self.functions[delivery.function].post(
            data=delivery.body, content_type="application/json"
        )
        assert response.status_code == 200
        self.workspace.outbox.acknowledge(delivery)

    def drain(self, within=timedelta(days=2)):
        """Deliver all that falls due within this time, and all that that causes."""
        until = (self.clock.now() + within).timestamp()
        while (delivery := self.next_delivery()) and delivery.due <= until:
            self.deliver(delivery)

    def view(self, run_id):
        return view(Journal(self.services, run_id))

    def runs(self, pipeline=None):
        return [self.view(run_id) for run_id in RunIndex(self.services).recent(pipeline)]

    def query(self, sql):
        """Rows as `headrace query --json` gives them."""
        return [plain(row) for row in self.services.warehouse.rows(Query(sql=sql))]

    def tuples(self, sql):
        return [tuple(row.values()) for row in self.query(sql)]

    def table(self, name):
        return self.services.warehouse.table(TableRef.parse(name, self.services.deployment.project))

    def types(self, name):
        fields = self.table(name).fields
        return {field.name: field.type for field in fields if not field.name.startswith("_")}
