import pytest

from headrace.ports.warehouse import Query, TableRef
from headrace.tables.lock import SUBMIT_GRACE, TableLock


@pytest.fixture
def lock(site):
    lock = TableLock(site.services, TableRef.parse("raw.t", site.services.deployment.project))
    assert lock.take(lock.look("first"), "first", {"mark": "5"})
    return lock


def finish(site, job_id, sql):
    warehouse = site.services.warehouse
    warehouse.start_query(job_id, Query(sql=sql))
    while not (job := warehouse.job(job_id)).done:
        pass
    return job


def test_of_two_who_saw_the_lock_free_one_gets_it(site, lock):
    finish(site, "first", "SELECT 1")
    seen = lock.look("second"), lock.look("third")
    assert [lock.take(seen[0], "second", {}), lock.take(seen[1], "third", {})] == [True, False]


@pytest.mark.parametrize(("sql", "marks"), [("SELECT 1", {"mark": "5"}), ("SELECT ERROR('x')", {})])
def test_marks_move_only_with_a_job_that_took_effect(site, lock, sql, marks):
    assert lock.look("second") is None
    finish(site, "first", sql)
    assert lock.look("second").marks == marks


def test_a_holder_that_never_submitted_can_no_longer_write_once_displaced(site, lock):
    site.clock.skip(SUBMIT_GRACE.total_seconds() + 1)
    while lock.look("second") is None:
        pass
    site.query("CREATE SCHEMA raw")
    assert not finish(site, "first", "CREATE TABLE raw.t AS SELECT 1 AS v").took_effect
    assert site.table("raw.t") is None
