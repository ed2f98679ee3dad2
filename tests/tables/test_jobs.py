"""What a step does about the jobs that it starts: billing, stopping, and the lock."""

import pytest
from msgspec.structs import replace

from headrace.engine import control
from headrace.ports.warehouse import Job, TableRef
from headrace.tables.lock import TableLock
from tests.harness.uploads import loading, replay_all

FILE = "id,day,v\n1,2026-03-01,a\n"


@pytest.mark.parametrize(
    "settings",
    [
        "mode: append",
        "on_reupload: replace",
        "mode: replace_partitions, partition_by: day",
        "mode: merge, keys: [id, day], partition_by: day",
        "mode: history, keys: id",
    ],
)
def test_nothing_is_queried_between_taking_the_lock_and_submitting_its_job(
    site, monkeypatch, settings
):
    site.query("CREATE SCHEMA raw; CREATE TABLE raw.t (id INT64, day DATE) PARTITION BY day")
    loading(site, settings)
    site.pipeline("q", "steps: {s: {sql: {query: SELECT 5 AS id, table: raw.t}}}")
    warehouse, locked = site.services.warehouse, []
    lock = TableLock(site.services, TableRef.parse("raw.t", site.services.deployment.project))

    def watched(name):
        call = getattr(warehouse, name)

        def watch(*arguments, **named):
            if lock.look("other") is None and not str(arguments[0]).endswith("_apply"):
                locked.append(arguments)
            return call(*arguments, **named)

        return watch

    for name in ("rows", "describe", "start_query"):
        monkeypatch.setattr(warehouse, name, watched(name))
    site.upload("landing/a.csv", FILE)
    site.upload("landing/a.csv", FILE.replace(",a", ",b"))
    replay_all(site, "a.csv")
    site.run("q")
    assert [run.error for run in site.runs()] == [None] * 4
    assert locked == []


def test_a_step_is_billed_for_each_of_its_jobs_once(site, monkeypatch):
    warehouse, ids = site.services.warehouse, set()
    described = warehouse._described

    def billing(job):
        ids.add(job.job_id)
        return replace(described(job), bytes_billed=10)

    monkeypatch.setattr(warehouse, "_described", billing)
    for settings in ("mode: merge, keys: day, partition_by: day", "direct_above: 1", ""):
        loading(site, settings)
        for _ in range(2):
            ids.clear()
            assert site.upload("landing/a.csv", FILE).steps["s"].bytes_billed == 10 * len(ids) > 0
    site.pipeline("q", "steps: {s: {retries: 2, check: {query: SELECT FALSE}}}")
    assert site.run("q").steps["s"].bytes_billed == 30


@pytest.mark.parametrize(
    ("settings", "purpose"),
    [("", "stage"), ("direct_above: 1", "read_0"), ("direct_above: 1", "type")],
)
def test_cancelling_a_load_cancels_the_job_that_it_waits_for(site, monkeypatch, settings, purpose):
    loading(site, settings)
    warehouse, cancelled = site.services.warehouse, []
    described = warehouse._described

    def endless(job):
        if not job.job_id.endswith(purpose):
            return described(job)
        is_over = job.job_id in cancelled
        return Job(id=job.job_id, done=is_over, error="Cancelled" if is_over else None)

    monkeypatch.setattr(warehouse, "_described", endless)
    monkeypatch.setattr(warehouse, "cancel", cancelled.append)
    site.put("landing/a.csv", FILE)
    for _ in range(4):
        site.deliver(site.next_delivery())
    [run] = site.runs()
    control.cancel(site.services, run.id)
    site.drain()
    assert site.view(run.id).state == "cancelled"
    assert {job_id.endswith(purpose) for job_id in cancelled} == {True}
    assert site.table("raw.t") is None
