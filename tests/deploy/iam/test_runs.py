"""Real runs, with a plan's settings and Google's clients: every request on the wire is allowed."""

import base64
import io
import json
import os
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import pytest
import requests
from google.auth.transport.requests import AuthorizedSession
from msgspec.structs import replace
from werkzeug import Response
from werkzeug.test import Client

from headrace.adapters import PROVIDERS, run_jobs
from headrace.engine import control
from headrace.handlers.app import App
from headrace.local.outbox import push_body, storage_notification
from headrace.local.web import function_apps
from headrace.ports.services import Services
from headrace.ports.warehouse import Query
from headrace.state.runs import Journal, RunIndex
from headrace.state.views import view
from tests.deploy.google import reading_from
from tests.deploy.iam.apis import needs_of_request
from tests.deploy.iam.policy import Policy
from tests.harness.bundles import environment_of, function_process, unzipped, variables_of
from tests.harness.cloud_run import CloudRunServer
from tests.harness.dataproc import DataprocServer
from tests.harness.files import REPOSITORY
from tests.harness.loopback import CloudTasksServer, fake_gcs, make_bucket, served
from tests.harness.site import SkippingClock

pytestmark = pytest.mark.servers


def small_services(request):
    """Pub/Sub, Slack, and Secret Manager, whose every secret is the URL of that Slack."""
    secret = base64.b64encode(f"{request.host_url}hook".encode()).decode()
    bodies = {"publish": {"messageIds": ["1"]}, "access": {"payload": {"data": secret}}}
    body = bodies.get(request.path.rpartition(":")[2])
    return Response(json.dumps(body) if body else "ok")


class Deployed:
    """A project's functions, and the requests that each one's account has sent."""

    def __init__(self, project, endpoints, queue, clock):
        self.plan, self.queue = project.plan, queue
        self.services = Services(replace(self.plan.settings, endpoints=endpoints), PROVIDERS, clock)
        apps = function_apps(App(self.services, lambda: project.manifest))
        self.functions = {name: Client(app) for name, app in apps.items()}
        self.sent, self.account, self.delivered = defaultdict(list), None, set()

    def post(self, function, body, path="/"):
        self.account = self.plan.function(function)["service_account_email"]
        response = self.functions[function].post(path, json=body)
        self.account = None
        assert response.status_code < 300, response.text
        return response.json

    def upload(self, name, content):
        bucket = self.services.deployment.bucket("landing")
        version = self.services.objects.write(bucket, name, io.BytesIO(content))
        self.post("on_upload", storage_notification(version))
        self.drain()

    def drain(self, until=lambda: False):
        clock = self.services.clock
        while not until() and (names := self.queue.tasks.keys() - self.delivered):
            tasks = (self.queue.tasks[name] for name in names)
            due = {task.name: task.schedule_time or clock.now() for task in tasks}
            name = min(due, key=due.get)
            clock.skip((due[name] - clock.now()).total_seconds())
            self.delivered.add(name)
            request = self.queue.tasks[name].http_request
            if request.url == self.services.deployment.worker_url:
                self.post("worker", json.loads(request.body))
            else:
                for _ in range(2):
                    requests.post(self.python_url, request.body).raise_for_status()

    def outcomes(self):
        runs = (view(Journal(self.services, run)) for run in RunIndex(self.services).recent())
        return sorted((run.pipeline, run.state, run.error or "") for run in runs)

    def permissions_used(self):
        """Fails if the plan's grants would have had any request refused."""
        for upkeep in ("sweep", "daily"):
            self.post("worker", {upkeep: True})
        self.drain()
        policy, used = Policy.of(self.plan), set()
        for account in self.sent.keys() - {None}:
            needs = {need for sent in self.sent[account] for need in needs_of_request(*sent)}
            assert policy.refused(account, needs) == set()
            used |= {need.permission for need in needs}
        return used


def python_function(project, site, folder):
    """Its real bundle, with the plan's variables and the secrets that Cloud Run would add."""
    [name] = (f"python_{each}" for each in project.plan.settings.python_functions)
    source = unzipped(project.build, name, folder).rename(folder / "python_step")
    planned = project.plan.function(name)
    secrets = {each["key"]: "very-private" for each in planned["secret_environment_variables"]}
    variables = planned["environment_variables"] | secrets | variables_of(site.services.deployment)
    return function_process(source, environment_of(source), variables)


@pytest.fixture
def deploy(planned, bigquery, tmp_path, monkeypatch):
    @contextmanager
    def deployed(name):
        project, clock, queue = planned(name), SkippingClock(), CloudTasksServer()
        settings, containers = project.plan.settings, CloudRunServer({"PATH": os.defpath})
        for key, value in project.plan.function("worker")["environment_variables"].items():
            if not key.startswith("HEADRACE_"):
                monkeypatch.setenv(key, value)
        buckets = bigquery.log.with_name("buckets")
        buckets.unlink(missing_ok=True)
        buckets.symlink_to(tmp_path / "buckets")
        monkeypatch.setattr(run_jobs, "MOUNT", tmp_path / "mnt")
        (tmp_path / "mnt/code/project/tools").mkdir(parents=True)
        (tmp_path / "mnt/code/project/tools/run.sh").write_text("true")
        containers.job_environment["TMPDIR"] = str(tmp_path)
        with ExitStack() as stack:
            stack.callback(containers.close)
            storage, dataproc = stack.enter_context(fake_gcs()), DataprocServer(clock)
            handlers = {
                "tasks": queue,
                "bigquery": reading_from(
                    storage, bigquery, tmp_path, settings.state_bucket, settings.job_bucket
                ),
                "dataproc": dataproc,
                "run": containers,
                "pubsub": small_services,
                "secretmanager": small_services,
            }
            endpoints = {key: stack.enter_context(served(each)) for key, each in handlers.items()}
            site = Deployed(project, endpoints | {"storage": storage}, queue, clock)
            site.dataproc = dataproc
            if name == "everything":
                site.python_url = stack.enter_context(python_function(project, site, tmp_path)).url
            for bucket in project.plan.all("storage_bucket"):
                make_bucket(storage, bucket["name"])
            for dataset in project.plan.all("bigquery_dataset"):
                site.services.warehouse.ensure_dataset(dataset["project"], dataset["dataset_id"])

            def recorded(session, request, **options):
                site.sent[site.account].append((request.method, request.url, request.body))
                return requests.Session.send(session, request, **options)

            monkeypatch.setattr(AuthorizedSession, "send", recorded)
            yield site

    return deployed


@pytest.mark.parametrize(
    ("example", "file", "name"),
    [
        ("shop", "2026-03-01.csv", "orders/a.csv"),
        ("jaffle", "raw_orders.csv", "jaffle/raw_orders.csv"),
    ],
)
def test_an_example_sends_only_what_its_accounts_may(deploy, example, file, name):
    with deploy(example) as site:
        warehouse = site.services.warehouse
        list(warehouse.rows(Query(sql="DROP TABLE IF EXISTS raw.orders")))
        site.upload(name, (REPOSITORY / "examples" / example / "data" / file).read_bytes())
        assert [outcome[1:] for outcome in site.outcomes()] == [("succeeded", "")]
        assert site.permissions_used() >= {"bigquery.tables.updateData", "storage.buckets.get"}


def test_every_write_mode_and_service_sends_only_what_the_accounts_may(deploy, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "private")
    with deploy("everything") as site:
        warehouse = site.services.warehouse
        warehouse.ensure_dataset("other-project", "crm")
        warehouse.ensure_dataset("acme-data", "finance")
        list(warehouse.rows(Query(sql="DROP TABLE IF EXISTS raw.orders")))
        list(warehouse.rows(Query(sql="CREATE TABLE finance.rates AS SELECT 2 AS rate")))
        site.upload("in/orders/1/a.csv", b"zone,amount\nnorth,1.5\n")
        site.upload("in/modes/a.csv", b"id,day\n1,2026-03-01\n")
        site.upload("in/modes/b.csv", b"id,day,note\n1,2026-03-02,new\n")
        site.post("on_message", push_body("1", b"{}", {}), "/topics/events")
        site.post("on_request", {}, "/pipelines/nightly/runs")
        scoring = site.post("on_request", {}, "/pipelines/scores/runs")["id"]
        site.drain()
        [step] = view(Journal(site.services, scoring)).steps.values()
        assert (step.error, step.notes, step.rows_loaded) == (None, ["with [secret]"], 1)
        cancelled = site.post("on_request", {}, "/pipelines/nightly/runs")["id"]
        site.drain(until=lambda: site.dataproc.batches)
        control.cancel(site.services, cancelled)
        site.drain()
        outcomes = site.outcomes()
        assert outcomes.pop(2)[:2] == ("nightly", "cancelled"), outcomes
        pipelines = ["modes", "modes", "nightly", "orders", "returns", "scores"]
        assert outcomes == [(name, "succeeded", "") for name in pipelines]
        assert site.permissions_used() >= {
            *("bigquery.tables.update", "bigquery.tables.delete", "cloudtasks.tasks.create"),
            *("dataproc.batches.cancel", "dataproc.batches.delete", "run.executions.get"),
            *("pubsub.topics.publish", "secretmanager.versions.access"),
        }
