"""A long history of runs, each with its file, written as records rather than run."""

import os
from datetime import timedelta

import msgspec

from headrace.core.ids import newest_first
from headrace.state.records import Item, Report, State, Status, Stored
from headrace.state.runs import RunIndex, run_record
from headrace.state.store import FORMAT
from headrace.triggers.runs import matching
from headrace.triggers.upload import run_of

PIPELINE = """
    trigger: {upload: {bucket: landing, match: "orders/*.csv"}}
    steps: {load: {load: {table: raw.orders}}}
    """


def add_runs(services, manifest, numbers):
    """Of the files landing/orders/NUMBER.csv, for the pipeline `orders`. Returns the last id.

    One in ten has failed.
    """
    store, pipeline = services.objects, manifest.pipeline("orders")
    report = Stored(value=msgspec.to_builtins(Report(rows_read=9, rows_loaded=9, rows_rejected=0)))

    # Not through the store, whose atomic writes would take most of a test's time.
    def put(bucket, name, data=b""):
        path = f"{store.buckets}/{bucket}/{name}"
        os.makedirs(path.rpartition("/")[0], exist_ok=True)  # noqa: PTH103
        with open(path, "wb") as file:  # noqa: PTH123
            file.write(data)

    for number in numbers:
        name = f"orders/{number:05d}.csv"
        put("landing", name)
        file = matching(services, pipeline, store.stat("landing", name))
        run = run_of(services, pipeline, file)
        ended = run.created + timedelta(seconds=2)
        status = Status.FAILED if number % 10 == 5 else Status.SUCCEEDED
        item = Item(status=status, started=run.created, ended=ended, report=report)
        state = State(
            format=FORMAT, number=1, status=item.status, updated=ended, items={"load/0": item}
        )
        records = {run_record(run.id): run, f"runs/{run.id}/states/{newest_first(1)}": state}
        for record, value in (records | dict.fromkeys(RunIndex(services).entries(run))).items():
            put(services.deployment.state_bucket, record, msgspec.json.encode(value))
        if status is Status.FAILED:
            RunIndex(services).add_end(run, state)
    return run.id


def pages(run_id):
    return {
        "pipelines": "/",
        "a pipeline": "/pipelines/orders",
        "runs": "/runs",
        "a run": f"/runs/{run_id}",
        "a file by its path": "/files?name=landing/orders/00042.csv",
        "a file by its name": "/files?name=00042.csv",
    }
