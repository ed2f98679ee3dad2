"""Correcting, stopping and repeating, also from a page that is out of date."""

import io
from datetime import date

import pytest
import xlsxwriter

from headrace.local.web import local_console
from headrace.triggers.backfill import Backfill
from tests.console.conftest import Visitor
from tests.harness.terminal import eventually

LOAD = """
    trigger: {upload: {bucket: landing}}
    steps:
      load: {load: {table: raw.a, columns: {id: INT64, day: DATE, note: STRING}, max_rejected: %d}}
      count: {needs: load, sql: {query: SELECT COUNT(*) AS n FROM raw.a, table: raw.counts}}
"""
CSV = 'id;day;note\r\n1;25/02/2026;"two\r\nlines"\r\n2;30/02/2026;"a;<b>"\r\n3;26/02/2026;é\r\n'
ROWS = "SELECT id, day, note FROM raw.a ORDER BY id"


def rejects(site, console, tolerated, name="a.csv", content=CSV):
    site.pipeline("a", LOAD % tolerated)
    run = site.upload(f"landing/{name}", content)
    return run, console.get(f"/runs/{run.id}/rejects")


@pytest.mark.parametrize("tolerated", [0, 1])
def test_rows_are_edited_in_place_shown_and_only_then_fixed(site, console, tolerated):
    _, page = rejects(site, console, tolerated)
    assert "No row was changed" in console.press(page, "See what", 400).words
    wrong = console.press(page, "See what", **{"cell:0:1": "31/02/2026"})
    assert "31/02/2026" in wrong.words
    shown = console.press(wrong, "See what", **{"cell:0:1": "01/03/2026"})
    assert "2 2026-03-01 a;<b>" in shown.words
    assert ("<b>" in shown.text, len(site.runs())) == (False, 1)
    console.press(shown, "Confirm the fix")
    site.drain()
    assert site.tuples(ROWS) == [
        (1, "2026-02-25", "two\r\nlines"),
        (2, "2026-03-01", "a;<b>"),
        (3, "2026-02-26", "é"),
    ]
    assert site.read("landing/a.csv") == CSV.encode()


@pytest.mark.parametrize("tolerated", [0, 1])
def test_a_row_of_json_is_edited_as_its_text(site, console, tolerated):
    row = '{"id": %s, "day": "2026-03-01", "note": "n"}'
    _, page = rejects(site, console, tolerated, "a.jsonl", "\n".join([row % 1, row % '"x"']))
    console.press(console.press(page, "See what", **{"cell:0:0": row % 2}), "Confirm the fix")
    site.drain()
    assert [row[0] for row in site.tuples(ROWS)] == [1, 2]


def test_a_fix_that_another_has_overtaken_is_shown_again(site, console):
    run, page = rejects(site, console, 1)
    shown = console.press(page, "See what", **{"cell:0:1": "01/03/2026"})
    site.fix(run, "id;day;note\n2;02/03/2026;theirs\n")
    again = console.press(shown, "Confirm the fix", 409)
    assert "fixed before" in again.words
    site.undo(run)
    assert "was undone" in console.press(again, "Confirm the fix", 400).words


def test_undo_shows_its_dry_run_and_looks_again_before_it_acts(site, console):
    run, _ = rejects(site, console, 1)
    page = console.get(f"/runs/{run.id}/undo")
    assert "2 rows of gs://landing/a.csv would go" in page.words
    site.fix(run, "id;day;note\n2;02/03/2026;theirs\n")
    page = console.press(page, "Undo", 409)
    assert "3 rows of" in page.words
    console.press(page, "Undo")
    site.drain()
    assert site.tuples(ROWS) == []
    assert "has been undone" in console.get(f"/runs/{run.id}/rejects").words
    console.press(page, "Undo", 409)
    console.press(console.get(f"/runs/{run.id}/undo", restore=""), "Bring back")
    site.drain()
    assert len(site.tuples(ROWS)) == 3


def test_a_step_runs_again_once_its_doubling_is_accepted_and_not_twice(site, console):
    run, _ = rejects(site, console, 1)
    page = console.get(f"/runs/{run.id}/steps/count/retry")
    console.press(page, "Run them again", 400)
    console.press(page, "Run them again", repeat_sql="on")
    site.drain()
    console.press(page, "Run them again", 409, repeat_sql="on")
    assert site.tuples("SELECT n FROM raw.counts") == [(2,), (2,)]


def test_a_backfill_of_the_command_line_is_stopped_and_resumed_on_its_page(site, console):
    pipeline = "vars: {n: 1}\nsteps: {q: {sql: {query: 'SELECT {{ vars.n }} AS n', table: a.b}}}"
    site.pipeline("q", pipeline)
    plan = site.app.manifest().pipeline("q").plan
    Backfill(site.services, plan, date(2026, 3, 1), date(2026, 3, 10), {}, {"n": 7}, 1).start()
    while not any(run.state == "succeeded" for run in site.runs()):
        site.deliver(site.next_delivery())
    path = console.get("/").text.partition('href="/pipelines/q/backfills/')[2].partition('"')[0]
    page = console.get(f"/pipelines/q/backfills/{path}")
    assert "1 of 10 dates" in page.words
    site.write({"pipelines/q.yaml": "steps: ["})
    assert "stopped" in console.press(page, "Stop").words
    eventually(lambda: sum(run.state == "cancelled" for run in site.runs()) >= 8)
    site.drain()
    assert site.tuples("SELECT n FROM a.b") == [(7,)]
    assert "already ended" in console.press(page, "Stop", 400).words
    site.pipeline("q", pipeline)
    assert "stopped" not in console.press(console.get(page.request.path), "Resume").words
    site.drain()
    assert "10 of 10 dates" in console.get(page.request.path).words
    assert site.tuples("SELECT n FROM a.b") == [(7,)] * 10


def test_an_upload_pipeline_offers_an_upload_and_no_run(site, console):
    site.pipeline("a", LOAD % 0)
    words = console.get("/pipelines/a").words
    assert ("Upload a file" in words, "Run it now" in words) == (True, False)
    assert "Upload one instead" in console.post("/pipelines/a/run", status=400).words


def test_a_form_outlasts_a_restart(site, console):
    site.pipeline("q", "steps: {q: {sql: {query: SELECT 1}}}")
    page = console.get("/pipelines/q")
    Visitor(local_console(site.workspace, site.app)).press(page, "Run<", date="2026-03-01")
    assert [run.date.day for run in site.runs()] == [1]


def test_a_cell_of_a_workbook_is_edited_and_the_others_keep_their_types(site, console):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet, as_date = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_row(0, 0, ["id", "day", "note"])
        for row, key in enumerate((1, "two"), 1):
            sheet.write(row, 0, key)
            sheet.write_datetime(row, 1, date(2026, 3, row), as_date)
    _, page = rejects(site, console, 1, "a.xlsx", data.getvalue())
    console.press(console.press(page, "See what", **{"cell:0:0": "2"}), "Confirm the fix")
    site.drain()
    assert site.tuples(ROWS) == [(1, "2026-03-01", None), (2, "2026-03-02", None)]


@pytest.mark.parametrize("tolerated", [0, 1])
def test_a_row_with_a_field_too_many_is_edited_as_its_text(site, console, tolerated):
    content = "\ufeffid,day,note\n1,2026-03-01,a\n2,2026-03-02,b,c"
    _, page = rejects(site, console, tolerated, content=content)
    shown = console.press(page, "See what", **{"cell:0:0": '2,2026-03-02,"b,c"'})
    console.press(shown, "Confirm the fix")
    site.drain()
    assert site.tuples(ROWS) == [(1, "2026-03-01", "a"), (2, "2026-03-02", "b,c")]
