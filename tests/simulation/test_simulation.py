import os
import subprocess
import sys
from collections import Counter

import pytest
from greenlet import getcurrent

from headrace.engine import admission, control
from headrace.engine.admission import Admission
from headrace.engine.step import StepContext
from headrace.ports.warehouse import Query
from headrace.tables.lock import TableLock
from headrace.triggers import runs
from tests.harness.files import REPOSITORY
from tests.simulation.simulation import outcome, simulate
from tests.simulation.world import FAULTS

SEEDS = 200


def test_every_event_takes_effect_once_under_every_kind_of_fault():
    outcomes = [outcome(seed) for seed in range(SEEDS)]
    assert {seed: violations for seed, violations, _ in outcomes if violations} == {}
    assert sum((faults for *_, faults in outcomes), Counter()).keys() == set(FAULTS)


def test_a_seed_replays_exactly_in_another_process():
    replay = subprocess.check_output(
        [sys.executable, "-m", "tests.simulation", "--seed", "11"],
        cwd=REPOSITORY,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        text=True,
    )
    assert replay.splitlines() == simulate(11).trace


def without_the_table_lock(patch):
    patch.setattr(TableLock, "take", lambda *_: True)


def without_deterministic_job_ids(patch):
    job_id = StepContext.job_id

    def of_this_instance(context, purpose):
        return f"{job_id(context, purpose)}_{getcurrent().name}"

    patch.setattr(StepContext, "job_id", of_this_instance)


def without_run_ids_from_events(patch):
    numbers = iter(range(10**6))
    patch.setattr(runs, "run_id", lambda *_: f"run-{next(numbers)}")


def without_incarnations(patch):
    patch.setattr(control, "_KEYED_TRIGGERS", ())


def without_cancelling_staging_jobs(patch):
    patch.setattr("headrace.steps.load.step.halt_all", lambda *_: True)


def with_a_query_under_the_lock(patch):
    take = TableLock.take

    def take_and_ask(lock, *arguments):
        return take(lock, *arguments) and any(lock._services.warehouse.rows(Query(sql="SELECT 1")))

    patch.setattr(TableLock, "take", take_and_ask)


def without_stops(patch):
    patch.setattr(admission, "is_stopped", lambda _: False)


@pytest.mark.parametrize(
    ("remove_safeguard", "scenario", "fault"),
    [
        (without_the_table_lock, "merge", "Found"),
        (without_deterministic_job_ids, "append", "Found"),
        (without_run_ids_from_events, "outside", "started, though"),
        (without_incarnations, "reused_id", "Found"),
        (without_cancelling_staging_jobs, "cancellation", "outlived the run"),
        (with_a_query_under_the_lock, "merge", "A query ran before"),
        (without_stops, "stopped_backfill", "began after the stop"),
    ],
)
def test_the_simulation_finds_a_missing_safeguard(monkeypatch, remove_safeguard, scenario, fault):
    remove_safeguard(monkeypatch)
    found = (text for seed in range(500) for text in simulate(seed, scenario).violations)
    assert any(fault in text for text in found)


def test_the_simulation_finds_a_run_that_sleeps_on_its_slot(monkeypatch):
    monkeypatch.setattr(Admission, "after_losing", lambda _: None)
    worlds = (simulate(seed, "backfill", with_faults=False) for seed in range(2000))
    assert any("stalled" in text for world in worlds for text in world.violations)
