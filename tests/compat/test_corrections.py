"""Fixes and undos of what the release loaded, which kept no ledger. They share one folder."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from headrace.core.errors import UsageError
from tests.compat.workspace import RELEASED_AT


@pytest.fixture(scope="module")
def site(upgraded):
    warehouse = upgraded.services.warehouse
    look_up = warehouse.table

    # The embedded BigQuery has a process of its own, which the release's clock did not reach.
    def as_old_as_the_release(table):
        found = look_up(table)
        return found and replace(found, created=RELEASED_AT - timedelta(hours=1))

    warehouse.table = as_old_as_the_release
    upgraded.drain()
    return upgraded


def run_of(site, name):
    return next(
        run for run in site.runs() if run.files == [f"gs://landing/{name}"] and not run.corrects
    )


def test_its_rejected_rows_are_fixed_and_its_file_is_undone(site):
    run = run_of(site, "append/first.csv")
    assert site.fix(run, "id,name\n2,b\n").error is None
    assert site.tuples("SELECT id FROM raw.append ORDER BY id") == [(1,), (2,), (3,)]
    site.undo(run)
    assert site.tuples("SELECT id FROM raw.append") == []


@pytest.mark.parametrize(
    ("name", "query", "rows"),
    [
        ("replace/newer.csv", "SELECT name FROM raw.replace", [("older",)]),
        ("partitions/newer.csv", "SELECT name FROM raw.partitions", [("older",)] * 2),
        ("deletes/second.csv", "SELECT id FROM raw.deletes ORDER BY id", [(1,), (2,), (3,)]),
        ("history/second.csv", "SELECT plan, _is_current FROM raw.history", [("free", True)]),
    ],
)
def test_its_earlier_files_come_back(site, name, query, rows):
    assert site.undo(run_of(site, name)).error is None
    assert site.tuples(query) == rows


def test_an_undo_is_refused_once_the_runs_that_would_tell_have_expired(site):
    site.clock.skip(timedelta(days=100).total_seconds())
    site.services.queue.enqueue("expire", {"daily": True})
    site.drain(timedelta(hours=3))
    [run] = site.replay("landing/merge/first.csv")
    before = site.query("SELECT * FROM raw.merge ORDER BY id")
    with pytest.raises(UsageError, match="no record says which"):
        site.undo(run)
    assert site.query("SELECT * FROM raw.merge ORDER BY id") == before
