"""Checks judge a table as it would be, and a failure leaves all as it was."""

import json

import pytest

from headrace.ports.warehouse import TableRef
from headrace.state.ledger import entries_of
from headrace.tables.lock import TableLock

MODES = {
    "append": "mode: append",
    "reupload": "on_reupload: replace",
    "replace": "mode: replace",
    "replace_partitions": "mode: replace_partitions, partition_by: day",
    "merge": "mode: merge, keys: [id], partition_by: day",
    "deletes": "mode: merge, keys: [id], delete_marker: {column: amount, values: [0]}",
    "history": "mode: history, keys: [id]",
}
HEADER = "id,day,amount\n"
GOOD = HEADER + "1,2026-03-01,10\n2,2026-03-02,20\n"


def loading(site, checks, more="mode: append"):
    site.pipeline(
        "feed",
        f"""
        trigger: {{upload: {{bucket: landing}}}}
        steps:
          load:
            load: {{table: raw.t, {more}, checks: {json.dumps(checks)}}}
        """,
    )


def everything(site):
    table = TableRef.parse("raw.t", site.services.deployment.project)
    names = [name for name in ("raw.t", "raw.t__log", "raw.t__tombstones") if site.table(name)]
    return {
        "tables": {
            n: (site.table(n).fields, sorted(map(str, site.query(f"SELECT * FROM {n}"))))
            for n in names
        },
        "marks": dict(TableLock(site.services, table).marks()),
        "ledger": list(entries_of(site.services, table.id).listed()),
    }


def results(run, step="load"):
    return [(each.check, each.state, each.rows) for each in run.steps[step].checks]


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_check_leaves_the_table_and_its_records_and_the_next_file_loads(site, mode):
    checks = [{"expression": "amount >= 0"}, {"unique": ["id", "day"]}, {"rows": {"min": 1}}]
    loading(site, checks, MODES[mode])
    # Neither the types nor the columns of a refused file may bind the next one.
    assert site.upload("landing/0.csv", "id,day,amount\nx,2026-03-01,-1.5\n").state == "failed"
    assert everything(site) == {"tables": {}, "marks": {}, "ledger": []}
    assert site.upload("landing/1.csv", GOOD).state == "succeeded"
    before = everything(site)
    for bad in (
        HEADER + "1,2026-03-01,0\n3,2026-03-02,-7\n",
        "id,day,amount,extra\n3,2026-03-02,5,a\n4,2026-03-02,-7,b\n",
        "id,amount,day\n4,1,2026-03-04\n3,-7,2026-03-03\n",
    ):
        run = site.upload("landing/1.csv", bad)
        assert run.state == "failed"
        assert 'The check "expression: amount >= 0" failed on 1 row of raw.t:' in run.error
        assert "gs://landing/1.csv line 3: " in run.error
        assert '"amount":-7' in run.error
        assert results(run)[0] == ("expression: amount >= 0", "failed", 1)
        assert everything(site) == before
    run = site.upload("landing/2.csv", "id,day,amount,extra\n3,2026-03-03,30,1\n")
    assert [state for _, state, _ in results(run)] == ["passed"] * 3
    assert run.steps["load"].rows_loaded == 1
    assert (3, 30, 1) in site.tuples("SELECT id, amount, extra FROM raw.t")
    assert site.types("raw.t")["extra"] == "INT64"


def test_a_key_that_collides_with_an_earlier_file_fails_unique_and_nulls_do_not(site):
    loading(site, [{"unique": "id"}])
    site.upload("landing/a.csv", GOOD + ",2026-03-02,1\n")
    run = site.upload("landing/b.csv", HEADER + ",2026-03-02,1\n2,2026-03-09,5\n")
    assert run.steps["load"].checks[0].examples == (
        'gs://landing/a.csv line 3: {"id":2}',
        'gs://landing/b.csv line 3: {"id":2}',
    )
    assert site.upload("landing/a.csv", GOOD + ",2026-03-02,1\n").state == "skipped"
    assert [run.state for run in site.replay("landing/a.csv")] == ["succeeded"]
    assert site.tuples("SELECT COUNT(*) FROM raw.t") == [(3,)]


def test_a_row_that_loses_a_merge_is_not_judged_and_a_missing_column_is_null(site):
    loading(site, [{"expression": "amount > 0"}], "mode: merge, keys: [id], order_by: day")
    site.upload("landing/a.csv", GOOD)
    assert site.upload("landing/b.csv", HEADER + "1,2026-02-01,-1\n").state == "succeeded"
    loading(site, [{"not_null": ["amount"]}], "mode: merge, keys: [id], order_by: day")
    assert site.upload("landing/c.csv", "id,day\n1,2026-04-01\n").state == "succeeded"
    assert site.upload("landing/d.csv", "id,day\n9,2026-04-01\n").state == "failed"
    loading(site, [{"not_null": ["amount"]}])
    assert results(site.upload("landing/e.csv", "id,day\n9,2026-04-01\n"))[0][1:] == ("failed", 1)


def test_a_reference_fails_until_the_other_table_has_the_rows_and_a_warning_only_notes(site):
    reference = {"references": {"columns": ["id"], "table": "raw.known", "to": ["key"]}}
    loading(site, [reference, {"expression": "amount < 15 -- small", "severity": "warn"}])
    run = site.upload("landing/a.csv", GOOD)
    assert results(run)[0] == ("references: id in raw.known", "failed", 2)
    site.services.warehouse.ensure_dataset(site.services.deployment.project, "raw")
    site.query("CREATE TABLE raw.known AS SELECT key FROM UNNEST([1, 2]) AS key")
    run = site.retry(run)
    assert [state for _, state, _ in results(run)] == ["passed", "warned"]
    assert any("warned on 1 row" in note for note in run.steps["load"].notes)
    assert site.tuples("SELECT COUNT(*) FROM raw.t") == [(2,)]


def test_a_table_may_reference_itself(site):
    loading(site, [{"references": {"columns": "boss", "table": "raw.t", "to": "id"}}])
    assert site.upload("landing/a.csv", "id,boss\n1,\n2,1\n").state == "succeeded"
    assert site.upload("landing/b.csv", "id,boss\n3,4\n").state == "failed"


@pytest.mark.parametrize("mode", ["append", "merge", "history"])
def test_a_fix_is_checked_and_an_undo_is_only_warned_of(site, mode):
    loading(
        site,
        [{"rows": {"min": 1}}, {"expression": "amount > 0"}],
        MODES[mode] + ", max_rejected: 1, columns: {id: INT64, day: DATE, amount: INT64}",
    )
    run = site.upload("landing/a.csv", GOOD + "3,2026-03-03,x\n")
    assert "fix.csv line 2" in site.fix(run, HEADER + "3,2026-03-03,-3\n").error
    assert site.fix(run, HEADER + "3,2026-03-03,3\n").state == "succeeded"
    assert results(site.undo(run))[0] == ("rows: min 1", "warned", 0)
    assert site.query("SELECT * FROM raw.t") == []


def test_a_file_without_rows_fails_a_minimum(site):
    loading(site, [{"rows": {"min": 1, "max": 2}}])
    assert "raw.t comes to 0 rows" in site.upload("landing/a.csv", HEADER).error
    assert site.upload("landing/b.csv", GOOD).state == "succeeded"
    assert site.upload("landing/c.csv", HEADER).state == "succeeded"
    assert "raw.t comes to 4 rows" in site.upload("landing/d.csv", GOOD).error


@pytest.mark.parametrize("mode", ["append", "replace", "replace_partitions", "merge", "history"])
def test_a_query_is_checked_in_every_mode(site, mode):
    site.pipeline(
        "mart",
        f"""
        params: {{amount: {{type: integer}}}}
        steps:
          load:
            sql:
              {{query: "SELECT 1 AS id, @ds AS day, @amount AS amount", table: raw.t, {MODES[mode]},
                checks: [{{expression: "amount > 0 AND day = @ds"}}, {{not_null: [id]}}]}}
        """,
    )
    assert site.run("mart", params={"amount": 0}).state == "failed"
    assert site.table("raw.t") is None
    assert site.run("mart", params={"amount": 1}).steps["load"].rows_loaded == 1
    before = everything(site)
    assert '"amount":-1' in site.run("mart", params={"amount": -1}).error
    assert everything(site) == before


def test_a_check_of_a_column_that_the_table_lacks_says_so(site):
    loading(site, [{"unique": ["idd"]}])
    assert "names idd" in site.upload("landing/a.csv", GOOD).error
    assert site.table("raw.t") is None


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("sql: {query: SELECT 1, checks: [{unique: a}]}", "no effect without `table`"),
        ("sql: {query: SELECT 1, table: a.b, checks: [{uniq: a}]}", 'Did you mean "unique"'),
        ("sql: {query: SELECT 1, table: a.b, checks: [{unique: a, not_null: a}]}", "of its own"),
        ("sql: {query: SELECT 1, table: a.b, checks: [{expression: 'a; b'}]}", "one condition"),
        ("sql: {query: SELECT 1, table: a.b, checks: [{expression: 'a = @x'}]}", "no parameter"),
        ("sql: {query: SELECT 1, table: a.b, checks: [{rows: {}}]}", "`min`"),
        ("sql: {query: SELECT 1, table: a.b, mode: view, checks: [{unique: a}]}", "no rows"),
    ],
)
def test_validate_refuses_a_check_that_makes_no_sense(site, step, words):
    site.write({"pipelines/a.yaml": f"steps:\n  a:\n    {step}"})
    assert words in "\n".join(site.problems())
