"""What a run costs in storage calls, and how the engine and `validate` grow with a project.

The engine's time is CPU time, for items that do nothing.
"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, ratio, show
from headrace.local.bigquery.process import embedded_bigquery
from headrace.project.folder import Project
from headrace.steps import STEPS
from tests.harness.files import write_files
from tests.harness.meter import meter_site
from tests.harness.site import Site

TARGET_CALLS, TARGET_TEN_TIMES = 15, 12


def class_a_calls(site):
    trigger = {"upload": {"bucket": "landing", "match": "*.csv"}}
    site.pipeline(
        "p", json.dumps({"trigger": trigger, "steps": {"s": {"load": {"table": "raw.t"}}}})
    )
    site.upload("landing/1.csv", "id\n1\n")
    meter = meter_site(site)
    assert site.upload("landing/2.csv", "id\n2\n").steps["s"].rows_loaded == 1
    return meter.total("A")


def fan_out_seconds(site, items):
    step = {"for_each": f"{{{{ range({items}) | list }}}}", "probe": {}}
    site.pipeline("p", json.dumps({"steps": {"s": step}}))
    began = time.process_time()
    assert site.run("p").state == "succeeded"
    return time.process_time() - began


def validate_seconds(root, pipelines):
    files = {"headrace.yaml": "name: many"}
    for n in range(pipelines):
        trigger = {"upload": {"bucket": "landing", "match": f"in_{n}/*.csv"}}
        export = {"query": "SELECT 1 AS n", "to": f"landing/out_{n}/{{{{ ds }}}}.csv"}
        files[f"pipelines/p{n}.yaml"] = json.dumps(
            {"trigger": trigger, "steps": {"s": {"export": export}}}
        )
    write_files(root, files)
    began = time.process_time()
    assert not Project(root).read().errors
    return time.process_time() - began


def figures():
    STEPS["probe"] = "tests.harness.probe:Probe"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (state := folder / "project/.headrace").mkdir(parents=True)
        with embedded_bigquery(state) as bigquery:
            site = Site(folder / "project", bigquery.url, "local")
            calls = class_a_calls(site)
            yield Figure("Class A calls to append one file", "", "", calls, TARGET_CALLS, "")
            _, few, many = (fan_out_seconds(site, items) for items in (10, 100, 1000))
        yield ratio("`for_each` with 1,000 items", many, few, TARGET_TEN_TIMES, "100 items")
        _, few, many = (validate_seconds(folder / str(n), n) for n in (6, 60, 600))
        yield ratio("Checking 600 pipelines that export", many, few, TARGET_TEN_TIMES, "60")


if __name__ == "__main__":
    show(figures())
