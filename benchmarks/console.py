"""How much slower each page of the console is among 10,000 runs than among 100.

Two local projects are filled with the records of finished runs and with their files. Their pages
are asked for in turn, in this process, and the median time of each is taken. A tenth of the runs
have failed. Then a backfill of a year is stopped under `headrace dev`, and timed from the request
until its page says so.

    python -m benchmarks.console [--runs 10000] [--rounds 15]
"""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

import requests
from werkzeug.test import Client

from headrace.local.web import local_console
from headrace.local.workspace import Workspace
from headrace.project.folder import Project
from tests.harness import history, offline
from tests.harness.files import write_files
from tests.harness.terminal import Terminal, eventually

FEW = 100
FILTERS = {
    "failed runs": "/runs?state=failed",
    "succeeded since": "/runs?state=succeeded&from=2020-01-01",
    "a search": "/runs?q=00042",
}


def console_with(folder, runs):
    write_files(folder, {"headrace.yaml": "name: shop", "pipelines/orders.yaml": history.PIPELINE})
    workspace = Workspace(Project(folder))
    app = workspace.app()
    run_id = history.add_runs(app.services, app.manifest(), range(runs))
    return Client(local_console(workspace, app)), history.pages(run_id) | FILTERS


def milliseconds(client, path):
    began = time.perf_counter()
    assert 'class="state ' in client.get(path).text
    return 1000 * (time.perf_counter() - began)


def stop_a_backfill(folder):
    headrace = Terminal(folder)
    pipeline = "steps: {work: {command: {run: [sleep, '600']}}}"
    headrace.write({"headrace.yaml": "name: shop", "pipelines/slow.yaml": pipeline})
    with headrace.dev() as dev:
        url = f"{dev.urls['console'].rstrip('/')}/pipelines/slow"
        form = {"token": re.search('name="token" value="(.*?)"', requests.get(url).text)[1]}
        page = requests.post(f"{url}/backfill", form | {"from": "2025-01-01", "to": "2025-12-31"})
        eventually(lambda: sum(bool(run["started"]) for run in headrace.runs()) == 4)
        began = time.perf_counter()
        assert ">stopped<" in requests.post(f"{page.url}/stop", form).text
        seconds = time.perf_counter() - began
        eventually(lambda: {run["state"] for run in headrace.runs()} == {"cancelled"})
        later = sum(bool(run["started"]) for run in headrace.runs()) - 4
    print(f"Stopping 365 dates takes {seconds:.2f} s, and {later} further dates begin.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    offline.enforce()
    with tempfile.TemporaryDirectory() as folder:
        consoles = [console_with(Path(folder, str(runs)), runs) for runs in (FEW, options.runs)]
        print(f"{'page':<20}{FEW:>10,} runs{options.runs:>10,} runs    ratio")
        for title in consoles[0][1]:
            rounds = [
                [milliseconds(client, pages[title]) for client, pages in consoles]
                for _ in range(options.rounds)
            ]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            print(f"{title:<20}{few:>12.1f} ms{many:>12.1f} ms{many / few:>8.1f}x")
        stop_a_backfill(Path(folder, "backfill"))


if __name__ == "__main__":
    main()
