import itertools
import logging
import re
from urllib.parse import unquote

import pytest
from msgspec.structs import replace

from headrace.console.drawing import graph
from headrace.console.wording import needs as needs_in
from headrace.core.logs import conceal, labelled, log
from headrace.engine import control
from headrace.local.step_logs import StepLogs
from headrace.state.records import Report

REPORT = """
    trigger: {schedule: "0 6 * * *"}
    params:
      region: {type: string, default: all}
      top: {type: integer, default: 1}
    steps:
      pick:
        sql: {query: "SELECT @region AS region, @top AS top, @ds AS day", table: out.picked}
    """
BROKEN = """
    steps:
      first: {sql: {query: "SELECT 1 AS n", table: out.once}}
      second: {needs: first, retries: 1, sql: {query: "SELECT * FROM out.%s -- {{ ds }}"}}
    """
WAITING = "steps: {hold: {wait: {object: landing/never}}}"


def test_the_overview_has_each_trigger_next_tick_and_outcome(site, console):
    site.write({"headrace.yaml": "name: test\ntimezone: Asia/Jakarta"})
    site.pipeline("report", REPORT)
    site.pipeline("broken", BROKEN % "absent")
    site.run("report"), site.run("broken")
    page = console.get("/")
    assert re.search(r"broken 1 recent run failed .* By hand failed", page.words)
    assert re.search(r"report Schedule 0 6 \* \* \* next \w+ [\d-]+ 06:00 succeeded", page.words)


def test_an_edit_that_breaks_the_project_is_shown_until_it_is_fixed(site, console):
    site.pipeline("report", REPORT)
    console.get("/")
    site.write({"pipelines/report.yaml": "stepz: {}"})
    assert "pipelines/report.yaml:1" in console.get("/").words
    site.pipeline("report", REPORT)
    assert "errors" not in console.get("/").words


def test_a_form_starts_one_run_with_its_parameters_however_often_it_is_sent(site, console):
    site.pipeline("report", REPORT)
    for _ in range(2):
        console.post("/pipelines/report/run", {"once": "a", "date": "2026-03-01", "param:top": "7"})
    site.drain()
    assert site.tuples("SELECT region, top, day FROM out.picked") == [("all", 7, "2026-03-01")]


def test_a_bad_parameter_starts_nothing_and_stays_in_the_form(site, console):
    site.pipeline("report", REPORT)
    page = console.post("/pipelines/report/run", {"param:top": "many"}, status=400)
    assert "'many' is not a whole number" in page.words
    assert 'value="many"' in page.text
    assert site.runs() == []


def test_a_backfill_runs_each_date_once_and_can_be_stopped(site, console):
    site.pipeline("report", REPORT)
    march = {"from": "2026-03-01", "to": "2026-03-02"}
    april = {"from": "2026-04-01", "to": "2026-04-02"}
    for fields in (march, march, april, april | {"stop": ""}):
        console.post("/pipelines/report/backfill", fields)
    site.drain()
    days = site.tuples("SELECT day FROM out.picked ORDER BY day")
    assert days == [("2026-03-01",), ("2026-03-02",)]


def test_a_retry_resumes_at_the_failed_step_and_keeps_the_earlier_errors(site, console):
    site.pipeline("broken", BROKEN % "absent")
    run = site.run("broken", day="2026-03-01")
    words = console.get(f"/runs/{run.id}").words
    assert "SELECT * FROM out.absent -- 2026-03-01" in words
    assert "Attempts 2" in words
    site.pipeline("broken", BROKEN % "once")
    console.post(f"/runs/{run.id}/retry")
    site.drain()
    words = console.get(f"/runs/{run.id}").words
    assert f"{run.id} succeeded" in words
    assert re.search("Attempt 1.*absent.*Attempt 2.*absent", words)
    assert site.tuples("SELECT n FROM out.once") == [(1,)]
    assert "Only a failed" in console.post(f"/runs/{run.id}/retry", status=400).words


def test_an_active_run_is_listed_and_can_be_cancelled(site, console):
    site.pipeline("waiting", WAITING)
    run_id = site.start("waiting")
    site.deliver(site.next_delivery())
    assert run_id in console.get("/runs", active="").text
    assert "Cancelling" in console.post(f"/runs/{run_id}/cancel").words
    site.drain()
    assert site.view(run_id).state == "cancelled"
    assert run_id not in console.get("/runs", active="").text


def test_a_step_shows_its_log_here_and_links_to_it_in_a_deployment(site, console, deployed, caplog):
    caplog.set_level(logging.INFO, "headrace")
    site.pipeline("talk", "steps: {say: {command: {run: [seq, '70001', '70100']}}}")
    conceal("hunter2-console")
    with StepLogs(site.workspace).kept():
        run = site.run("talk")
        with labelled(run=run.id, step="say"):
            log.info("the key is hunter2-console")
    words = console.get(f"/runs/{run.id}").words
    assert re.search(r"Log [\d:]+ 70001 .* the key is \[secret\]", words)
    assert f'labels.run="{run.id}" labels.step="say"' in unquote(
        deployed.get(f"/runs/{run.id}").text
    )


def test_a_step_links_to_its_outside_job_but_only_by_a_web_address(site, deployed):
    def report(journal):
        links = {"DAG run": "https://example.com/dags/a?run=1&tab=2", "Odd": "javascript:void(0)"}
        [item] = journal.state.items_of("hold")
        journal.state.put("hold", 0, replace(item, report=journal.pack(Report(links=links))))

    site.pipeline("waiting", WAITING)
    run_id = site.start("waiting")
    site.deliver(site.next_delivery())
    control.amend(site.services, run_id, report)
    page = deployed.get(f"/runs/{run_id}").text
    assert re.search(r'href="https://example.com/dags/a\?run=1&amp;tab=2"[^>]*>DAG run', page)
    assert "javascript:" not in page


def test_each_item_of_a_step_shows_its_own_outcome(site, console):
    site.pipeline("each", "steps: {n: {for_each: [1, 0], check: {query: SELECT @item AS ok}}}")
    words = console.get(f"/runs/{site.run('each').id}").words
    assert re.search("2 items 0 failed The check failed.* 1 succeeded", words)


def test_no_box_of_a_graph_hides_another_or_an_edge(site):
    needs = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["a", "d"], "f": []}
    steps = (f"  {name}: {{needs: {on}, sql: {{query: SELECT 1}}}}" for name, on in needs.items())
    site.pipeline("web", "steps:\n" + "\n".join(steps))
    drawn = graph(needs_in(site.view(site.start("web"))))
    assert len(set(drawn.corners.values())) == len(needs)
    assert len(drawn.edges) == sum(map(len, needs.values()))
    crossings = [re.findall(r"(\d+),(\d+) L", edge) for edge in drawn.edges]
    lanes = {(int(x), int(y) - drawn.box[1] // 2) for x, y in itertools.chain(*crossings)}
    assert len(lanes) == 2
    assert lanes.isdisjoint(drawn.corners.values())


@pytest.mark.parametrize(
    "path", ["/runs/none", "/runs/a.b/rejects", "/pipelines/none", "/runs?pipeline=../x", "/x"]
)
def test_what_does_not_exist_is_said_so(console, path):
    assert "Not found" in console.get(path, status=404).words
