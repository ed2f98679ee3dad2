"""A delta reads little and misses nothing."""

from datetime import timedelta

import pytest

from headrace.tables.modes.merge import Merge
from headrace.tables.writer import TableWriter

pytestmark = pytest.mark.servers
# For what does not depend on the source's SQL.
one_engine = pytest.mark.parametrize("db", ["postgres"], indirect=True)


def create(db, cursor=None):
    db.run(
        f"CREATE TABLE t (id INT PRIMARY KEY, v TEXT, updated_at {cursor or db.datetime} NULL)",
        "INSERT INTO t VALUES (1, 'a', '2026-01-01'), (2, 'b', '2026-01-05')",
        "INSERT INTO t VALUES (3, 'c', '2026-01-09')",
    )


def values(site, columns="v"):
    rows = site.tuples(f"SELECT {columns} FROM raw.t ORDER BY id")
    return rows if "," in columns else [value for (value,) in rows]


def read(run):
    assert run.error is None
    return run.steps["copy"].rows_read


def test_rows_without_a_cursor_or_from_the_future_hide_no_change(site, db, replicate, both_ways):
    create(db, "TIMESTAMP(6)" if db.is_mysql else "timestamptz")
    zero = "0" if db.is_mysql else "NULL"
    db.run(f"INSERT INTO t VALUES (4, 'd', NULL), (5, 'e', {zero}), (6, 'f', '2037-12-31')")
    assert read(replicate("{t: delta}")) == 6
    db.run(
        "UPDATE t SET v = 'A', updated_at = '2026-01-10' WHERE id = 1",
        "UPDATE t SET v = UPPER(v) WHERE id IN (4, 5)",
    )
    run = site.run("copy")
    assert read(run) == 5
    assert "t: every run reads the rows that have no updated_at: 2." in run.steps["copy"].notes
    assert values(site) == list("AbcDEf")


@one_engine
def test_a_change_in_the_hour_that_comes_twice_is_found(site, db, replicate):
    site.write(db.project(timezone="Europe/Berlin"))
    create(db)
    db.run("DELETE FROM t WHERE id > 1", "UPDATE t SET updated_at = '2025-10-26 02:59'")
    replicate("{t: delta}")
    db.run("INSERT INTO t VALUES (2, 'b', '2025-10-26 02:01')")
    site.run("copy")
    assert values(site) == ["a", "b"]


def test_a_new_column_is_filled_in_old_rows_and_a_dropped_one_stays(site, db, replicate):
    create(db, "DATE")
    replicate("{t: {mode: delta, partition_by: updated_at, cluster_by: id}}")
    db.run("ALTER TABLE t ADD COLUMN tier INT DEFAULT 7", "ALTER TABLE t DROP COLUMN v")
    notes = site.run("copy").steps["copy"].notes
    assert values(site, "v, tier") == [("a", 7), ("b", 7), ("c", 7)]
    assert notes[:2] == [
        "No longer copied, but still columns of raw.t: v.",
        "Added to raw.t: tier.",
    ]
    assert read(site.run("copy")) == 1
    assert site.table("raw.t").layout.partition_by == "updated_at"


def test_hard_deletes_are_kept_removed_or_marked(site, db, replicate):
    create(db)
    for name in ("removed", "marked"):
        db.run(f"CREATE VIEW {name} AS SELECT * FROM t")
    swept = "mode: delta, keys: id, deletes"
    replicate(
        f"{{t: delta, removed: {{{swept}: remove}}, marked: {{{swept}: mark}}}}", "chunk_rows: 2"
    )
    db.run("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (4, 'd', '2026-01-10')")
    assert read(site.run("copy")) == 3 * 2
    assert values(site) == list("abcd")
    assert site.tuples("SELECT v FROM raw.removed ORDER BY id") == [("b",), ("c",), ("d",)]
    deleted = "SELECT v FROM raw.marked WHERE _deleted_at IS NOT NULL"
    assert site.tuples(deleted) == [("a",)]
    db.run("INSERT INTO t VALUES (1, 'a', '2026-01-01')")
    site.run("copy")
    assert site.tuples(deleted) == []


@one_engine
def test_the_watermark_stays_where_it_is_when_the_merge_fails(site, db, replicate, monkeypatch):
    create(db)
    replicate("{t: delta}")
    db.run("INSERT INTO t VALUES (4, 'd', '2026-02-01'), (5, 'e', '2026-03-01')")
    with monkeypatch.context() as patch:
        patch.setattr(Merge, "_of_replica", lambda *_: "SELECT ERROR('full')")
        assert "full" in site.run("copy").error
    assert values(site) == list("abc")
    site.run("copy")
    assert values(site) == list("abcde")


def held_before_its_write(site, monkeypatch):
    run_id, start = site.start("copy"), TableWriter.start
    held = [run_id]

    def unless_held(writer, *arguments, **named):
        return None if writer._context.run.id in held else start(writer, *arguments, **named)

    monkeypatch.setattr(TableWriter, "start", unless_held)
    site.drain(within=timedelta(minutes=1))

    def release():
        held.clear()
        site.drain()
        return site.view(run_id)

    return release


@one_engine
@pytest.mark.parametrize("mode", ["full", "delta"])
def test_an_earlier_read_never_overwrites_a_later_one(site, db, replicate, monkeypatch, mode):
    create(db)
    replicate(f"{{t: {mode}}}", run=False)
    release = held_before_its_write(site, monkeypatch)
    db.run("UPDATE t SET v = 'C' WHERE id = 3")
    later = site.start("copy")
    while not site.view(later).state.ended:
        site.deliver(site.next_delivery())
    assert release().steps["copy"].rows_superseded == 3
    assert values(site) == list("abC")


@one_engine
def test_a_copy_that_is_dropped_is_made_again_whole(site, db, replicate, monkeypatch):
    create(db)
    replicate("{t: delta}")
    site.query("DROP TABLE raw.t")
    assert read(site.run("copy")) == 3
    release = held_before_its_write(site, monkeypatch)
    site.query("DROP TABLE raw.t")
    assert read(release()) == 3
    assert values(site) == list("abc")


@one_engine
def test_reread_every_finds_a_change_that_left_the_cursor_alone(site, db, replicate):
    create(db)
    replicate("{t: {mode: delta, reread_every: 7d}}")
    db.run("UPDATE t SET v = 'A' WHERE id = 1")
    for expected in ("abc", "Abc"):
        site.clock.skip(4 * 86400)
        site.run("copy")
        assert values(site) == list(expected)


@one_engine
def test_a_column_that_changes_its_type_fails_its_table_and_frees_the_lock(site, db, replicate):
    create(db)
    replicate("{t: delta}")
    db.run("ALTER TABLE t ALTER id TYPE text")
    assert "Column id of raw.t is INT64, and this step writes STRING" in site.run("copy").error
    site.query("DROP TABLE raw.t")
    assert read(site.run("copy")) == 3


@one_engine
def test_a_failed_check_keeps_the_copy_and_its_watermark(site, db, replicate):
    create(db)
    tables = "{t: {mode: delta, cursor: updated_at, checks: [{unique: v}]}}"
    replicate(tables, "checks: [{not_null: v}]")
    db.run("INSERT INTO t VALUES (4, 'a', '2026-02-01'), (5, 'e', '2026-03-01')")
    assert 'The check "unique: v" failed on 2 rows' in site.run("copy").error
    assert values(site) == ["a", "b", "c"]
    db.run("UPDATE t SET v = 'd' WHERE id = 4")
    assert [each.state for each in site.run("copy").steps["copy"].checks] == ["passed"] * 2
    assert values(site) == ["a", "b", "c", "d", "e"]
