"""What a burst of small files costs in storage operations and BigQuery jobs.

The real functions handle every event. Calls are counted at the ObjectStore port, as the GCS client
turns them into requests, and jobs are counted by the embedded BigQuery.

    python -m benchmarks.burst [--files 5000] [--batch "window: 2m"] [--mode append]
"""

import argparse
import io
import math
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
from werkzeug.test import Client

from headrace.adapters import PROVIDERS
from headrace.handlers.app import App
from headrace.local.bigquery.process import embedded_bigquery
from headrace.local.web import function_apps
from headrace.local.workspace import Workspace
from headrace.ports.services import Clock, Services
from headrace.ports.warehouse import Query
from headrace.project.folder import Project
from headrace.state.runs import RunIndex
from tests.harness.meter import Meter

TARGETS = {"class A a file": 1.2, "class B a file": 2.4, "BigQuery jobs a batch": 10}
ROWS = 10


class _HastyClock(Clock):
    """Jumps to the time of each task instead of waiting for it."""

    ahead = timedelta()

    def now(self):
        return datetime.now(UTC) + self.ahead


def metered(workspace, deployment, clock):
    """The functions' clients, and the meter that all their storage calls go through."""
    meter = Meter(workspace.store)
    ports = {"ObjectStore": lambda _: meter, "TaskQueue": lambda _: workspace.outbox}
    app = App(Services(deployment, {**PROVIDERS, **ports}, clock), workspace.project.manifest)
    return {name: Client(each) for name, each in function_apps(app).items()}, meter


def deliver_all(workspace, functions, function, clock):
    while due := workspace.outbox.due(function, 1, by=math.inf):
        clock.ahead += timedelta(seconds=max(due[0].due - clock.now().timestamp(), 0))
        response = functions[function].post(data=due[0].body, content_type="application/json")
        if response.status_code != 200:
            sys.exit(f"{function} returned {response.status_code}.")
        workspace.outbox.acknowledge(due[0])


def measure(root, files, batch, mode):
    (root / "pipelines").mkdir()
    (root / "headrace.yaml").write_text("name: burst")
    keys = ", keys: id" if mode in ("merge", "history") else ""
    (root / "pipelines/events.yaml").write_text(
        f'trigger: {{upload: {{bucket: landing, match: "events/*.csv", batch: {{{batch}}}}}}}\n'
        f"steps: {{events: {{load: {{table: raw.events, mode: {mode}{keys}}}}}}}\n"
    )
    workspace, clock = Workspace(Project(root)), _HastyClock()
    for number in range(files):
        rows = "".join(f"{number * ROWS + n},user {n},{n}.50\n" for n in range(ROWS))
        content = io.BytesIO(f"id,name,amount\n{rows}".encode())
        workspace.store.write("landing", f"events/{number}.csv", content)
    if marker := workspace.project.manifest().pipeline("events").marker:
        workspace.store.write("landing", f"events/{marker}", io.BytesIO())

    with embedded_bigquery(workspace.folder) as bigquery:
        bigquery.wait_until_ready()
        functions, meter = metered(workspace, workspace.deployment(bigquery.url), clock)
        deliver_all(workspace, functions, "on_upload", clock)
        print(f"on_upload alone: {meter.total('A'):,} class A, {meter.total('B'):,} class B")
        deliver_all(workspace, functions, "worker", clock)
        listing = f"{bigquery.url}/bigquery/v2/projects/local/jobs?maxResults=100000"
        jobs = len(requests.get(listing, timeout=60).json()["jobs"])
        services = workspace.app(bigquery.url).services
        count = "SELECT COUNT(*) AS n, COUNT(DISTINCT id) AS ids FROM raw.events"
        [loaded] = services.warehouse.rows(Query(sql=count))

    index = RunIndex(services)
    batches = len(index.recent())
    print(
        f"{files:,} files, batches: {batches}, rows: {loaded['n']:,}, distinct: {loaded['ids']:,}"
    )
    for (price, method), calls in sorted(meter.bill.items()):
        print(f"  {price:5}{method:12}{calls:8,}")
    if not loaded["n"] == loaded["ids"] == files * ROWS:
        sys.exit(f"Expected each of {files * ROWS:,} rows once.")
    if not index.of_file(f"{files - 1}.csv"):
        sys.exit("The last file's run cannot be found by its name.")
    figures = (meter.total("A") / files, meter.total("B") / files, jobs / batches)
    return dict(zip(TARGETS, figures, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--batch", default="window: 2m")
    parser.add_argument("--mode", default="append", choices=["append", "merge", "history"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-burst-") as folder:
        figures = measure(Path(folder), options.files, options.batch, options.mode)
    for name, figure in figures.items():
        print(f"{name}: {figure:.3f} (target: at most {TARGETS[name]})")
    if any(figure > TARGETS[name] for name, figure in figures.items()):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
