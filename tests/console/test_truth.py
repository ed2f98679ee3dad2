"""What the pages say when something has gone wrong."""

import re
import unicodedata

import pytest

from headrace.state.store import StateStore

DATED = """
    steps:
      day:
        retries: 0
        check: {query: "SELECT EXTRACT(DAY FROM @ds) > %d AS is_late", message: It is too early.}
"""
LOAD = """
    trigger: {upload: {bucket: landing, match: "in/*.csv"%s}}
    steps:
      load: {load: {table: raw.a, columns: {id: INT64}%s}}
"""


def test_the_overview_shows_a_backfill_s_failures_until_they_are_retried_together(site, console):
    site.pipeline("daily", DATED % 8)
    console.post("/pipelines/daily/backfill", {"from": "2026-03-01", "to": "2026-03-20"})
    site.drain()
    for path in ("/", "/pipelines/daily"):
        assert re.search("8 recent runs failed .*It is too early", console.get(path).words)
    failed = console.get("/runs", state="failed")
    site.pipeline("daily", DATED % 0)
    site.retry(next(run for run in site.runs() if run.state == "failed"))
    words = console.press(failed, "Retry the chosen").words
    assert "Retried 7 of 8" in words
    assert "has been retried since" in words
    site.drain()
    assert "failed" not in console.get("/").words
    assert "no such runs" in console.get("/runs", state="failed").words


def test_runs_are_filtered_and_searched_also_those_of_a_release_without_the_index(site, console):
    site.pipeline("daily", DATED % 1)
    old = site.run("daily", day="2026-03-01")
    store = StateStore(site.services)
    for name in store.names("index/end/"):
        store.delete(f"index/end/{name}")
    site.clock.skip(3 * 86400)
    new, queued = site.run("daily", day="2026-03-02"), site.start("daily")
    for query, expected in (
        ({"state": "failed"}, [old.id]),
        ({"state": "failed", "pipeline": "daily"}, [old.id]),
        ({"state": "succeeded"}, [new.id]),
        ({"state": "active"}, [queued]),
        ({"to": old.created.date()}, [old.id]),
        ({"from": new.created.date()}, [queued, new.id]),
        ({"q": "TOO early"}, [old.id]),
        ({"q": "2026-03-02", "pipeline": "daily"}, [new.id]),
        ({"q": new.id[-8:], "state": "failed"}, []),
    ):
        found = re.findall('<a id="(daily-[^"]*)"', console.get("/runs", **query).text)
        assert found == expected, query
    for query in ({"state": "red"}, {"from": "soon"}, {"to": "9999-12-31"}):
        console.get("/runs", status=400, **query)


def test_a_file_that_its_batch_refused_has_failed(site, console):
    site.pipeline("a", LOAD % (", batch: {window: 1m}", ""))
    site.put("landing/in/good.csv", "id\n1\n")
    site.put("landing/in/bad.csv", "id\nx\n")
    site.drain()
    words = console.get("/files", name="bad.csv").words
    assert ("failed" in words, "succeeded" in words, "max_rejected" in words) == (True, False, True)
    assert "succeeded" in console.get("/files", name="landing/in/").words


@pytest.mark.parametrize("more", ["", ", max_rejected: 5, checks: [{expression: id > 1}]"])
def test_a_load_that_failed_never_claims_its_other_rows(site, console, more):
    site.pipeline("a", LOAD % ("", more))
    run = site.upload("landing/in/a.csv", "id\n1\nx\n")
    words = console.get(f"/runs/{run.id}/rejects").words
    assert "nothing was loaded" in words
    assert "other rows are loaded" not in words


def test_counts_are_each_step_s_own(site, console):
    site.pipeline("a", LOAD % ("", "") + "      twin: {load: {table: raw.b}}")
    site.upload("landing/in/a.csv", "id\n" + "1\n" * 333)
    for path in ("/runs", "/pipelines/a", "/files?name=a.csv"):
        words = console.get(path).words
        assert "load 333 twin 333" in words
        assert "666" not in words


def test_a_retried_sql_step_shows_its_rows_its_own_time_and_its_attempts(site, console):
    pipeline = "steps: {q: {retries: 1, retry_delay: 10m, sql: {query: %s, table: a.b}}}"
    site.pipeline("q", pipeline % "SELECT * FROM a.missing")
    run = site.run("q")
    site.clock.skip(7200)
    site.pipeline("q", pipeline % "'SELECT n FROM UNNEST([1, 2, 3]) n'")
    site.retry(run)
    words = console.get(f"/runs/{run.id}").words
    assert "Attempts 3 Rows written 3" in words
    assert [bool(re.fullmatch(r"[\d.]+ s", t)) for t in re.findall(r"Took (\S+ \S+)", words)] == [
        True
    ] * 2


def test_a_retry_has_the_mended_query_though_another_file_has_an_error(site, console):
    site.pipeline("q", "steps: {q: {retries: 0, sql: {query: SELECT * FROM a.missing}}}")
    page = console.get(f"/runs/{site.run('q').id}")
    site.write({"pipelines/q.yaml": "steps: {q: {sql: {query: SELECT 7, tabel: a.b}}}"})
    assert "tabel" in console.press(page, "Retry from", 400).words
    assert "tabel" in console.get("/pipelines/q", 409).words
    mended = "steps: {q: {sql: {query: SELECT 7 AS n, table: a.b}}}"
    site.write({"pipelines/q.yaml": mended, "pipelines/other.yaml": "steps: ["})
    console.press(page, "Retry from")
    site.drain()
    assert site.tuples("SELECT n FROM a.b") == [(7,)]
    assert "other.yaml:" in console.get("/pipelines/other", 409).words
    assert "has been retried since" in console.press(page, "Retry from", 409).words


@pytest.mark.parametrize("step", ["sql: {%s}", "sql: {%s, table: a.b}", "check: {%s}"])
def test_an_error_in_a_sql_file_has_its_name_and_true_line(site, console, step):
    site.write({"sql/a.sql": "-- One.\n/* Two,\nthree. */\n\nSELECT 1 AS a\nFROM WHERE\n"})
    site.pipeline("q", f"steps: {{q: {{retries: 0, {step % 'file: sql/a.sql'}}}}}")
    assert "sql/a.sql:6: " in console.get(f"/runs/{site.run('q').id}").words
    site.write({"sql/a.sql": "SELECT nope"})
    assert "sql/a.sql: " in site.run("q").error


@pytest.mark.parametrize(("content", "state"), [("id\n1\n", "succeeded"), ("id\nx\n", "failed")])
def test_a_file_that_a_step_found_by_itself_has_its_runs(site, console, content, state):
    load = '{from: "landing/{{ ds }}/*.csv", table: raw.a, columns: {id: INT64}}'
    site.pipeline("a", f"steps: {{load: {{load: {load}}}}}")
    site.put("landing/2026-03-01/stock.csv", content)
    run = site.run("a", day="2026-03-01")
    page = console.get("/files", name="stock")
    assert (run.id in page.text, state in page.words) == (True, True)
    assert "no pipeline matches" not in page.words
    assert re.search(r'data-refresh="\d+"', page.text)


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_found_however_its_accents_are_written(site, console, stored, typed):
    site.pipeline("a", LOAD % ("", ""))
    run = site.upload(unicodedata.normalize(stored, "landing/in/Café.csv"), "id\n1\n")
    for name in ("café", "landing/in/Café.csv"):
        assert run.id in console.get("/files", name=unicodedata.normalize(typed, name)).text
    assert run.id in console.get("/runs", q=unicodedata.normalize(typed, "café")).text


def test_lineage_has_freshness_and_checks_and_a_mart_shows_what_it_waits_for(site, console):
    site.pipeline("a", LOAD % ("", ", checks: [{expression: \"id < 5 AND '<b>' != ''\"}]"))
    site.pipeline(
        "mart",
        """
        trigger: {tables: {all: [raw.a, raw.b]}}
        steps:
          b: {sql: {query: SELECT * FROM marts.m, table: raw.c}}
          m: {needs: b, sql: {query: SELECT * FROM raw.a JOIN raw.c USING (id), table: marts.m}}
        """,
    )
    run = site.upload("landing/in/1.csv", "id\n1\n")
    assert f"{run.date} waits for raw.b" in console.get("/").words
    page = console.get("/lineage")
    assert re.search("raw.a a.load .* ago passed", page.words)
    assert ('id="node-marts.m"' in page.text, "<b>" in page.text) == (True, False)
    site.upload("landing/in/2.csv", "id\n9\n")
    assert "ago The newest write failed. failed" in console.get("/lineage", table="raw.a").words
    console.get("/lineage", status=404, table="no.such")


@pytest.mark.parametrize("name", ["daily", "a_name_that_is_longer_than_a_run_id_holds"])
def test_the_overview_shows_a_backfill_under_way(site, console, name):
    site.pipeline(name, DATED % 0)
    console.post(f"/pipelines/{name}/backfill", {"from": "2026-03-01", "to": "2026-03-02"})
    assert "Backfill from 2026-03-01 to 2026-03-02" in console.get("/").words
