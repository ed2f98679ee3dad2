import json
from datetime import timedelta

import pytest

from headrace.core.errors import UsageError
from headrace.corrections.undo import effects, undo_run
from headrace.state.runs import Journal
from tests.corrections.test_fix import HEADER, ORIGINAL, RIGHT, ROWS, TYPED, held, pipeline
from tests.files.reading import loading, workbook

MERGE = {"mode": "merge", "keys": "id"}


def test_only_files_with_the_same_keys_are_read_and_one_that_is_gone_refuses_all_tables(site):
    pipeline(site, a={"load": {"table": "raw.added"}}, m={"load": {"table": "raw.t", **MERGE}})
    site.upload("landing/far.csv", HEADER + "90,1\n")
    site.upload("landing/near.csv", HEADER + "1,1\n")
    run = site.upload("landing/bad.csv", HEADER + "1,2\n2,2\n")
    request = undo_run(Journal(site.services, run.id), site.app.manifest())
    found = [(each.table, each.rows_held, each.reread) for each in effects(site.services, request)]
    assert found == [("raw.added", 2, []), ("raw.t", 2, ["gs://landing/near.csv"])]
    site.services.objects.delete("landing", "near.csv")
    with pytest.raises(UsageError, match=r"gone: gs://landing/near\.csv"):
        site.undo(run)
    assert (len(held(site, "raw.added")), len(held(site))) == (4, 3)


def test_a_replay_skips_an_undone_file_until_it_is_restored_or_sent_again(site):
    loading(site, {})
    run = site.upload("landing/a.csv", ROWS)
    site.undo(run)
    assert site.undo(run) is None
    [replay] = site.replay("landing/a.csv")
    assert (replay.state, "was undone" in replay.steps["s"].notes[0]) == ("skipped", True)
    assert held(site) == []
    site.upload("landing/a.csv", ROWS)
    site.replay("landing/a.csv")
    site.undo(run, restores=True)
    assert held(site) == [(2, 20), (4, 40)]


@pytest.mark.parametrize("mode", [{}, MERGE])
def test_corrections_outlive_their_runs_and_hold_in_a_new_table(site, mode):
    loading(site, TYPED | mode)
    site.fix(site.upload("landing/a.csv", ORIGINAL), ROWS)
    site.undo(site.upload("landing/b.csv", HEADER + "1,99\n"))
    site.clock.skip(timedelta(days=100).total_seconds())
    site.services.queue.enqueue("expire", {"daily": True})
    site.drain()
    assert site.runs() == []
    site.query("DROP TABLE raw.t")
    site.replay("landing/")
    assert held(site) == RIGHT


def test_a_key_keeps_a_value_that_no_file_gave(site):
    loading(site, MERGE)
    site.upload("landing/a.csv", HEADER + "1,1\n")
    run = site.upload("landing/b.csv", HEADER + "1,2\n")
    site.query("ALTER TABLE raw.t ADD COLUMN remark STRING")
    site.query("UPDATE raw.t SET remark = 'checked' WHERE TRUE")
    site.undo(run)
    assert site.tuples("SELECT n, remark FROM raw.t") == [(1, "checked")]


def test_an_earlier_file_is_read_again_as_it_was_first_read(site):
    loading(site, MERGE | {"read": {"delimiter": "^"}})
    site.upload("landing/a.csv", "id^n\n1^1\n")
    loading(site, MERGE | {"columns": {"id": "INT64", "m": {"type": "INT64", "renamed_from": "n"}}})
    site.undo(site.upload("landing/b.csv", "id,m\n1,2\n"))
    assert (site.types("raw.t"), site.tuples("SELECT m FROM raw.t")) == (
        {"id": "INT64", "m": "INT64"},
        [(1,)],
    )


def test_two_steps_that_load_one_table_are_undone_and_fixed_apart(site):
    sheets = {name: {"load": {"table": "raw.t", "read": {"sheet": name}, **TYPED}} for name in "ab"}
    pipeline(site, **sheets)
    book = workbook(("a", [["id", "n"], [1, 10], [2, "x"]]), ("b", [["id", "n"], [3, 30], [4, 40]]))
    run = site.upload("landing/book.xlsx", book)
    assert (site.fix(run, HEADER + "2,20\n").error, held(site)) == (None, RIGHT)
    assert (site.undo(run).error, held(site)) == (None, [])
    assert (site.undo(run, restores=True).error, held(site)) == (None, RIGHT)
    assert (site.replay("landing/")[0].error, held(site)) == (None, RIGHT)


def test_one_file_of_a_run_and_every_item_of_a_step_can_be_undone(site):
    step = {"for_each": ["t", "u"], "load": {"table": "raw.{{ item }}", "from": "in/*.csv"}}
    site.pipeline("p", json.dumps({"steps": {"s": step}}))
    site.put("in/a.csv", HEADER + "1,10\n")
    site.put("in/b.csv", ROWS)
    site.undo(site.run("p"), file="b.csv")
    site.run("p")
    assert held(site) == held(site, "raw.u") == [(1, 10)]


@pytest.mark.parametrize("mode", ["append", "replace", "replace_partitions", "merge", "history"])
def test_every_mode_is_undone_on_a_table_that_requires_a_partition_filter(site, mode):
    keys = {"keys": ["id", "day"]} if mode in ("merge", "history") else {}
    loading(site, {"mode": mode, "partition_by": "day", **keys})
    site.upload("landing/a.csv", "id,day,n\n1,2026-01-01,1\n")
    run = site.upload("landing/b.csv", "id,day,n\n1,2026-01-01,2\n2,2026-01-02,2\n")
    site.query("ALTER TABLE raw.t SET OPTIONS (require_partition_filter = TRUE)")
    assert site.undo(run).error is None
    assert site.tuples("SELECT id, n FROM raw.t WHERE day > '2000-01-01'") == [(1, 1)]


def test_the_commands_say_what_they_did_and_what_is_left_to_do(headrace):
    load = {"table": "raw.t", **TYPED}
    total = {"query": "SELECT SUM(n) AS n FROM raw.t", "table": "out.t", "mode": "replace"}
    steps = {"s": {"load": load}, "total": {"needs": "s", "sql": total}}
    written = json.dumps(
        {"trigger": {"upload": {"bucket": "landing", "match": "*"}}, "steps": steps}
    )
    headrace.write({"headrace.yaml": "name: t", "pipelines/p.yaml": written, "a.csv": ORIGINAL})
    with headrace.dev():
        headrace("upload", "a.csv", "landing/")
        run = headrace.runs()[0]["id"]
        hint = headrace("rejects", run, "--out", "out").stderr
        assert f"headrace fix {run} out/a.csv" in hint
        headrace.write({"out/a.csv": ROWS})
        assert f"retry {run} --from total" in headrace("fix", run, "out/a.csv").stdout
        headrace("retry", run, "--from", "total")
        assert headrace.query("SELECT n FROM out.t") == [{"n": 100}]
        assert "raw.t: 4 rows of gs://landing/a.csv" in headrace("undo", run, "--dry-run").stdout
        assert "4 removed" in headrace("undo", run).stdout
        assert "undone" in headrace("replay", "landing/", "--dry-run").stdout
        listed = headrace("file", "a.csv").stdout
    assert f"fix of {run}" in listed
    assert f"undo of {run}" in listed
