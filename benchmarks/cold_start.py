"""Each entry function's cold start, against a function that only imports two Google clients.

A start lasts from launching functions-framework until the first event has been handled, for which
a run is recorded and enqueued on loopback servers. Each function has an environment with only its
own requirements. The bare one responds at once. So does one that imports no client, which
shows the floor. A ratio is the median of those within each turn.

    python -m benchmarks.cold_start [--repeats 15]
"""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median

import requests

from benchmarks.figures import Figure, show
from headrace.deploy.build import build
from headrace.local.outbox import push_body, storage_notification
from headrace.ports.objects import ObjectInfo
from headrace.project.folder import Project
from tests.harness import offline
from tests.harness.bundles import environment_of, function_process, unzipped, variables_of
from tests.harness.files import copy_example, write_files
from tests.harness.loopback import CloudTasksServer, deployment, fake_gcs, make_bucket, served

BARE = """
import functions_framework
from google.cloud import bigquery, storage

@functions_framework.http
def bare(request):
    return ""
"""
FRAMEWORK = BARE.replace("from google.cloud import bigquery, storage", "").replace(
    "bare", "framework"
)
TARGET = 0.6
BARE_PACKAGES = ("functions-framework", "google-cloud-bigquery", "google-cloud-storage")
PIPELINE = """
trigger: {message: {topic: events}, http: {}}
steps: {one: {sql: {query: SELECT 1}}}
"""


def event(function: str, number: int) -> tuple[str, object]:
    """A path and a body that start a new run."""
    if function == "on_upload":
        upload = ObjectInfo(
            bucket="landing",
            name=f"orders/{number}.csv",
            generation="1",
            size=1,
            created=datetime.now(UTC),
        )
        return "/", storage_notification(upload)
    if function == "on_message":
        return "/topics/events", push_body(str(number), b"{}", {})
    return "/pipelines/ping/runs", {}


def cold_start(source: Path, variables: dict[str, str], number: int) -> float:
    prefix, (path, body) = environment_of(source, compiled=True), event(source.name, number)
    began = time.perf_counter()
    with function_process(source, prefix, variables, subprocess.DEVNULL) as process:
        requests.post(process.url + path, json.dumps(body), timeout=120).raise_for_status()
        return time.perf_counter() - began


def sources_in(folder: Path) -> list[Path]:
    copy_example("shop", folder / "shop")
    pins = "\n".join(f"{name}=={version(name)}" for name in BARE_PACKAGES)
    files = {"shop/pipelines/ping.yaml": PIPELINE, "bare/main.py": BARE}
    write_files(folder, files | {"bare/requirements.txt": pins})
    write_files(folder, {"framework/main.py": FRAMEWORK, "framework/requirements.txt": pins})
    build(Project(folder / "shop"), folder / "build")
    entries = ("on_upload", "on_message", "on_request")
    ours = (unzipped(folder / "build", name, folder) for name in entries)
    return [folder / "bare", *ours, folder / "framework"]


def figures(repeats=15):
    offline.enforce()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    queue = CloudTasksServer()
    with tempfile.TemporaryDirectory() as folder, fake_gcs() as storage, served(queue) as tasks:
        settings = deployment(storage=storage, tasks=tasks)
        make_bucket(storage, settings.state_bucket)
        sources, variables = sources_in(Path(folder)), variables_of(settings)
        # In turns, so that a busy period falls on all alike. The first turn warms the disk's cache.
        turns = [
            [cold_start(source, variables, number) for source in sources]
            for number in range(repeats + 1)
        ][1:]
    assert len(queue.tasks) == 3 * (repeats + 1), "Not every event started a run."
    bare = f"Bare: {median(turn[0] for turn in turns):.2f} s"
    for index, source in enumerate(sources[1:], 1):
        is_floor = source.name == "framework"
        work = "Cold start of " + ("functions-framework alone" if is_floor else f"`{source.name}`")
        ours = f"{median(turn[index] for turn in turns):.2f} s"
        share = median(turn[index] / turn[0] for turn in turns)
        yield Figure(work, ours, bare, share, None if is_floor else TARGET)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    show(figures(parser.parse_args().repeats))
