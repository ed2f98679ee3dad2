"""Views, histories of a query, and the rows that a step keeps for later ones."""

import pytest


def test_a_view_follows_its_tables_and_its_definition(site):
    pipeline = """
        steps:
          rows: {sql: {query: SELECT 2 AS n, table: raw.t}}
          view:
            needs: rows
            sql: {query: "SELECT SUM(n) * %d AS n FROM raw.t;", table: marts.v, mode: view}
    """
    site.pipeline("a", pipeline % 1)
    site.run("a")
    site.run("a", step="rows")
    assert site.tuples("SELECT n FROM marts.v") == [(4,)]
    site.pipeline("a", pipeline % 10)
    assert site.run("a", step="view").state == "succeeded"
    assert site.tuples("SELECT n FROM marts.v") == [(40,)]


def test_a_view_never_takes_the_place_of_a_table(site):
    site.pipeline("a", "steps: {a: {sql: {query: SELECT 1 AS n, table: raw.t}}}")
    site.run("a")
    site.pipeline("a", "steps: {a: {sql: {query: SELECT 2 AS n, table: raw.t, mode: view}}}")
    assert site.run("a").state == "failed"
    assert site.tuples("SELECT n FROM raw.t") == [(1,)]


def test_a_history_of_a_query_goes_by_the_runs_dates_in_whatever_order_they_come(site):
    site.pipeline(
        "a",
        """
        params: {tier: {}, id: {type: integer, default: 1}}
        steps:
          a:
            sql:
              query: SELECT NULLIF(@id, 0) AS id, @tier AS tier, @tier = 'gone' AS is_gone
              table: marts.tiers
              mode: history
              keys: [id]
              delete_marker: is_gone
        """,
    )
    for day, tier in ((1, "a"), (5, "a"), (3, "wrong"), (3, "b"), (7, "gone")):
        assert site.run("a", day=f"2026-03-0{day}", params={"tier": tier}).state == "succeeded"
    days = "EXTRACT(DAY FROM _valid_from), EXTRACT(DAY FROM _valid_to)"
    versions = site.tuples(f"SELECT {days}, tier FROM marts.tiers ORDER BY 1")
    assert versions == [(1, 3, "a"), (3, 5, "b"), (5, 7, "a")]
    assert "NULL in its keys" in site.run("a", params={"tier": "a", "id": 0}).error


def test_a_history_refuses_a_table_that_has_other_rows(site):
    site.pipeline("a", "steps: {a: {sql: {query: SELECT 1 AS n, table: raw.t}}}")
    site.run("a")
    site.pipeline(
        "a", "steps: {a: {sql: {query: SELECT 1 AS n, table: raw.t, mode: history, keys: n}}}"
    )
    assert "not loaded as a history" in site.run("a").error


@pytest.mark.parametrize("mode", ["append", "merge, keys: n", "history, keys: n"])
def test_later_steps_read_the_rows_of_an_incremental_query(site, mode):
    site.pipeline(
        "seed", f"steps: {{a: {{sql: {{query: SELECT 1 AS n, table: raw.t, mode: {mode}}}}}}}"
    )
    site.run("seed")
    site.pipeline(
        "a",
        f"""
        steps:
          add-new:
            sql: {{table: raw.t, mode: {mode},
                  query: "SELECT n FROM UNNEST([1, 2, 3]) AS n
                    WHERE n > (SELECT MAX(n) FROM raw.t)"}}
          count: {{needs: add-new, sql: {{query: "SELECT n * 2 AS n FROM `_steps.add-new`"}}}}
          file: {{needs: count, export: {{table: _steps.count, to: out/new.csv}}}}
        """,
    )
    run = site.run("a")
    assert run.state == "succeeded", run.error
    assert sorted(site.read("out/new.csv").split()) == [b"4", b"6", b"n"]
    assert site.tuples("SELECT n FROM raw.t ORDER BY n") == [(1,), (2,), (3,)]
    assert "Leave out --step" in site.run("a", step="file").error


def test_each_item_reads_the_rows_of_its_own_partner(site):
    site.pipeline(
        "a",
        """
        steps:
          one: {for_each: [1, 2], check: {query: SELECT @item AS n}}
          two: {for_each: [1, 2], needs: one,
                sql: {table: raw.t, query: "SELECT n, @item AS m FROM _steps.one"}}
        """,
    )
    site.run("a")
    assert site.tuples("SELECT n, m FROM raw.t ORDER BY n") == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("sql: {query: SELECT 1}", "", "only those that it `needs`"),
        ("sql: {query: DELETE FROM a.b WHERE TRUE}", "needs: a, ", "not a single SELECT"),
        ("load: {table: a.b, from: in/a.csv}", "needs: a, ", "_run_id = @run_id"),
        ("for_each: [1], sql: {query: SELECT 1}", "needs: a, ", "give this one the same"),
    ],
)
def test_validate_refuses_rows_that_will_not_be_there(site, first, second, words):
    steps = f"steps:\n  a: {{{first}}}\n  b: {{{second}check: {{query: SELECT 1 FROM _steps.a}}}}"
    site.write({"pipelines/a.yaml": steps})
    assert words in "\n".join(site.problems())
