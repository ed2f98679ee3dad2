"""Each bundle in an environment with only its own requirements, against loopback servers."""

import hmac
import io
import json
import os
import re
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
import requests
from werkzeug import Response

from headrace.adapters import PROVIDERS
from headrace.handlers.app import FUNCTIONS
from headrace.local.bigquery.process import embedded_bigquery
from headrace.local.outbox import push_body, storage_notification
from headrace.ports.services import Services
from headrace.ports.warehouse import Query
from headrace.state.runs import RunIndex
from tests.deploy.google import reading_from
from tests.deploy.projects import built
from tests.harness.bundles import environment_of, function_process, unzipped, variables_of
from tests.harness.files import write_files
from tests.harness.loopback import CloudTasksServer, deployment, fake_gcs, make_bucket, served
from tests.harness.terminal import eventually

pytestmark = pytest.mark.servers

# Builds each step and connection as a run would, and the provider of each port that it names.
LOAD_EVERY_STEP = r"""
import inspect, pathlib, pkgutil, re
from headrace.handlers.app import deployed
from headrace.adapters import PROVIDERS
from headrace.steps import CONNECTIONS, make_step

for pipeline in deployed(pathlib.Path()).manifest().pipelines.values():
    for connection in pipeline.plan.connections.values():
        pkgutil.resolve_name(CONNECTIONS[connection["type"]]).model_validate(connection)
    for plan in pipeline.plan.steps:
        source = inspect.getsource(inspect.getmodule(make_step(plan)))
        ports = re.findall(r"\.use\((\w+)\)", source)
        ports += ["SecretStore"] * bool(pipeline.requirements.secrets)
        ports += ["Warehouse"] * bool(pipeline.requirements.writes_tables)
        for port in ports:
            pkgutil.resolve_name(PROVIDERS[port])
"""
PING = """
    trigger: {schedule: "0 6 * * *", message: {topic: events}, http: {}}
    steps: {one: {sql: {query: SELECT 1 AS one, table: raw.pings}}}
"""


# The steps of the other examples need no package that these lack.
@pytest.mark.parametrize("name", ["everything", "shop", "insurer", "public_schemes", "supplier"])
def test_a_worker_has_exactly_its_pins_and_loads_each_of_its_steps(tmp_path, name):
    source = unzipped(built(tmp_path, name)[1], "worker", tmp_path)
    prefix = environment_of(source)
    installed = (path.stem.rpartition("-") for path in prefix.glob("lib/*/*/*.dist-info"))
    pins = {f"{re.sub('[_.]', '-', name).lower()}=={version}" for name, _, version in installed}
    assert pins == set((source / "requirements.txt").read_text().split())
    queue = CloudTasksServer()
    with fake_gcs() as storage, served(queue) as tasks:
        settings = deployment(storage=storage, tasks=tasks)
        make_bucket(storage, settings.state_bucket)
        variables = variables_of(settings)
        probe = [prefix / "bin" / "python", "-c", LOAD_EVERY_STEP]
        subprocess.run(probe, cwd=source, env=os.environ | variables, check=True)
        with function_process(source, prefix, variables) as worker:
            assert requests.post(worker.url, json={"daily": True}).status_code == 200
    assert queue.tasks


def test_the_four_bundles_take_every_kind_of_event_into_bigquery(tmp_path):
    write_files(tmp_path, {"pipelines/ping.yaml": PING})
    _, build = built(tmp_path, "shop")
    queue, urls = CloudTasksServer(), {}
    with ExitStack() as stack:
        storage = stack.enter_context(fake_gcs())
        bigquery = stack.enter_context(embedded_bigquery(tmp_path))
        settings = deployment(
            storage=storage,
            tasks=stack.enter_context(served(queue)),
            bigquery=stack.enter_context(served(reading_from(storage, bigquery, tmp_path))),
        )
        services = Services(settings, PROVIDERS)
        for bucket in (settings.state_bucket, "landing"):
            make_bucket(storage, bucket)
        for name in FUNCTIONS:
            source = unzipped(build, name, tmp_path)
            prefix = environment_of(source)
            process = function_process(source, prefix, variables_of(settings))
            urls[name] = stack.enter_context(process).url

        csv = b"id,order_date,status,amount,updated_at\n7,2026-03-01,ok,1.25,2026-03-01 08:00:00\n"
        upload = services.objects.write("landing", "orders/a.csv", io.BytesIO(csv))
        tick = push_body("1", b"", {"headrace-schedule": "ping"})
        for url, body in 2 * [
            (urls["on_upload"], storage_notification(upload)),
            (f"{urls['on_message']}/schedules", tick),
            (f"{urls['on_message']}/topics/events", push_body("2", b"{}", {})),
            (f"{urls['on_request']}/pipelines/ping/runs", {}),
        ]:
            requests.post(url, json=body, headers={"Idempotency-Key": "a"}).raise_for_status()

        def states():
            while tasks := [task for name, task in queue.tasks.items() if name not in delivered]:
                task = tasks[0]
                if task.schedule_time and task.schedule_time > datetime.now(UTC) + timedelta(0, 1):
                    return None
                requests.post(urls["worker"], task.http_request.body).raise_for_status()
                delivered.add(task.name)
            runs = (f"{urls['on_request']}/runs/{run}" for run in RunIndex(services).recent())
            return [(run["state"], run["error"]) for run in (requests.get(u).json() for u in runs)]

        delivered = set()
        assert eventually(states) == [("succeeded", None)] * 4
        sql = "SELECT id, amount, (SELECT COUNT(*) FROM raw.pings) FROM raw.orders"
        assert [list(row.values()) for row in services.warehouse.rows(Query(sql=sql))] == [
            [7, Decimal("1.25"), 3]
        ]


def test_the_webhook_s_bundle_publishes_what_is_signed_and_asks_google_for_nothing_else(tmp_path):
    asked = []

    def google(request):
        asked.append((request.path, request.get_json(silent=True)))
        return Response(json.dumps({"messageIds": ["1"], "payload": {"data": "a2V5"}}))

    source = unzipped(built(tmp_path, "clicks")[1], "on_webhook", tmp_path)
    signature = f"sha256={hmac.digest(b'key', b'{}', 'sha256').hex()}"
    with served(google) as url:
        variables = variables_of(deployment(pubsub=url, secretmanager=url, storage=url, tasks=url))
        with function_process(source, environment_of(source), variables) as function:
            for header, status in (("", 401), (signature, 200)):
                headers = {"X-Hub-Signature-256": header, "X-GitHub-Delivery": "7"}
                response = requests.post(f"{function.url}/webhooks/pushes", b"{}", headers=headers)
                assert response.status_code == status
    assert [path.rpartition(":")[2] for path, _ in asked] == ["access", "publish"]
    assert asked[1][1] == {"messages": [{"data": "e30=", "attributes": {"headrace-id": "7"}}]}
