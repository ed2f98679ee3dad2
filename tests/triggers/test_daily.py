"""Missed uploads, replay and expiry."""

import io
import itertools
from datetime import timedelta

import pytest

from headrace.core.errors import UsageError
from headrace.engine import control
from headrace.ports.warehouse import TableRef
from headrace.tables.lock import TableLock
from headrace.triggers import daily
from headrace.triggers.replay import replay_runs
from tests.harness.uploads import dying, held_back, loading, tick, values

BATCHES = ["", "window: 1m", "marker: _SUCCESS"]


def state(site, prefix=""):
    return [found.name for found in site.services.objects.list("_state", prefix)]


def days_pass(site, days):
    site.clock.skip(timedelta(days=days).total_seconds())


def replay(site, pattern):
    for run in replay_runs(site.services, [site.app.manifest().pipeline("p")], "landing", pattern):
        control.start(site.services, run)
    site.drain()
    return site.runs()[0]


@pytest.mark.parametrize("batch", BATCHES)
def test_the_daily_pass_loads_what_was_missed_since_activation_once(site, batch, caplog):
    loading(site, batch=batch)
    held_back(site, "before/0.csv", "v\n0\n")
    held_back(site, "before/_SUCCESS", "")
    tick(site, "sweep")
    site.put("landing/a/1.csv", "v\n1\n")
    site.put("landing/a/_SUCCESS", "")
    missed = held_back(site, "b/2.csv", "v\n2\n")
    held_back(site, "b/_SUCCESS", "")
    site.drain()
    tick(site, "daily")
    assert "Found 1 uploads that no event had announced, such as gs://landing/b/2" in caplog.text
    site.deliver(missed)
    tick(site, "daily")
    assert (len(site.runs()), values(site)) == (2, [1, 2])


def test_a_changed_trigger_does_not_make_loaded_files_look_missed(site):
    loading(site)
    tick(site, "sweep")
    site.upload("landing/1.csv", "v\n1\n")
    loading(site, batch="window: 1m")
    tick(site, "daily")
    assert len(site.runs()) == 1


@pytest.mark.parametrize("batch", BATCHES)
def test_expiry_never_causes_a_reload(site, batch):
    loading(site, "mode: merge, keys: v", batch=batch)
    tick(site, "sweep")
    events = [held_back(site, "a/1.csv", "v\n1\n"), held_back(site, "a/_SUCCESS", "")]

    def deliver_events():
        for event in events:
            site.deliver(event)
        site.drain()

    deliver_events()
    days_pass(site, 89)
    tick(site, "daily")
    assert len(site.runs()) == 1
    days_pass(site, 2)
    tick(site, "daily")
    kept = {"activations", "horizon", "ledger", "locks"} | (
        {"markers"} if "marker" in batch else set()
    )
    assert {name.partition("/")[0] for name in state(site)} == kept
    deliver_events()
    tick(site, "daily")
    assert site.runs() == []


def test_expiry_keeps_marks_locks_and_runs_that_have_not_ended(site):
    loading(site, "mode: replace")
    site.upload("landing/1.csv", "v\n1\n")
    lock = TableLock(site.services, TableRef.parse("raw.t", site.services.deployment.project))
    assert lock.take(lock.look("job"), "job", {})
    marks = lock.marks()
    site.pipeline("q", "steps: {w: {wait: {object: landing/never}, timeout: 200d}}")
    waiting = site.start("q")
    site.workspace.outbox.acknowledge(site.next_delivery())
    for run_id in (waiting, "gone"):
        site.services.objects.write("_state", f"staging/{run_id}/a/part", io.BytesIO(b"x"))
    days_pass(site, 91)
    tick(site, "daily")
    assert [run.id for run in site.runs()] == [waiting]
    assert state(site, "staging/") == [f"staging/{waiting}/a/part"]
    assert len(state(site, "locks/")) == 1
    assert marks
    assert lock.marks() == marks
    assert lock.look("job").holder.job_id == "job"


def test_an_expiry_that_dies_midway_is_finished_by_the_next(site):
    site.pipeline("p", "steps: {s: {sql: {query: SELECT 1}, if: false}}")
    for calls in itertools.count():
        site.run("p")
        days_pass(site, 91)
        daily.begin_pass(site.services, site.app.manifest(), rescan=False)
        days_pass(site, 1)
        with dying(site, calls) as deaths:
            daily.expire(site.services)
        assert all(run.state == "skipped" for run in site.runs())
        site.drain()
        assert {name.partition("/")[0] for name in state(site)} == {"horizon"}
        if not deaths:
            break
    assert calls > 3


@pytest.mark.parametrize("batch", BATCHES)
def test_a_replay_reads_a_file_anew_and_doubles_no_row(site, batch):
    loading(site, batch=batch)
    for name in ("a/1.csv", "a/2.csv", "a/_SUCCESS"):
        site.put(f"landing/{name}", f"n,v\n{name[2]},-\n")
    site.drain()
    loading(site, 'read: {null_values: ["-"]}', batch=batch)
    run = replay(site, "a/2.csv")
    assert (run.trigger, run.steps["s"].rows_loaded) == ("replay", 1)
    assert values(site, "n, v") == [(1, "-"), (2, None)]


def test_a_replay_takes_the_place_of_the_duplicate_that_was_loaded(site):
    loading(site)
    for content in ("v\n1\n", "v\n2\n", "v\n2\n"):
        site.upload("landing/a.csv", content)
    replay(site, "")
    assert values(site) == [1, 2]


def test_a_replayed_file_never_overwrites_a_newer_one(site):
    loading(site, "mode: merge, keys: id")
    site.upload("landing/a.csv", "id,v\n1,old\n2,old\n")
    site.upload("landing/b.csv", "id,v\n1,new\n")
    site.query("DELETE FROM raw.t WHERE id = 2")
    replay(site, "a.csv")
    assert values(site, "id, v") == [(1, "new"), (2, "old")]


@pytest.mark.parametrize(("pattern", "error"), [("a", "No file matches"), ("a/", "No pipeline's")])
def test_a_replay_of_nothing_says_why(site, pattern, error):
    loading(site)
    site.put("landing/a/notes.txt", "x")
    with pytest.raises(UsageError, match=error):
        replay(site, pattern)
