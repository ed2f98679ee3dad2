"""`headrace test`, as its users run it. Each start takes seconds, so one run holds many tests."""

import json
import socket
from xml.etree import ElementTree

import pytest

from tests.harness.files import REPOSITORY, copy_example

ORDERS = """
trigger: {upload: {bucket: landing, match: "orders/*.csv"}}
steps:
  orders: {load: {table: raw.orders, max_rejected: 1, columns: {customer: INT64, amount: NUMERIC}}}
  total:
    needs: orders
    sql:
      query: >
        SELECT country, SUM(amount) AS total FROM raw.orders JOIN crm.customers USING (customer)
        GROUP BY country
      table: marts.total
      mode: replace
"""
OUTSIDE = """
steps:
  pull: {fetch: {url: "http://127.0.0.1:PORT/x", records: items, to: raw/x.jsonl}}
  load: {needs: pull, load: {table: raw.x, from: raw/x.jsonl}}
  mail:
    needs: load
    email:
      connection: mail
      to: [a@example.com]
      subject: "{{ steps.load.output.rows }} rows"
      body: Attached.
      attachments: [{name: x.csv, query: SELECT id FROM raw.x}]
  post: {needs: load, slack: {connection: team, text: Loaded}}
  dag: {needs: load, composer: {connection: airflow, dag: d, conf: {day: "{{ ds }}"}}}
  tell: {needs: load, publish: {topic: loaded, data: {n: 1}}}
"""
PROJECT = """
name: t
connections:
  mail: {type: smtp, host: 127.0.0.1, port: PORT, from: b@example.com}
  team: {type: slack, webhook: {env: HOOK}}
  airflow: {type: airflow, url: "http://127.0.0.1:PORT"}
environments: {staging: {datasets: "*_staging"}}
"""
GIVEN = {"tables": {"crm.customers": [{"customer": 7, "country": "NO"}]}}
UPLOAD = {"upload": {"file": "fixtures/1.csv", "to": "landing/orders/1.csv"}}


def orders(**then):
    return {"given": GIVEN, "when": [UPLOAD], "then": then}


def write(headrace, tests, port=1, **pipelines):
    files = {f"tests/{name}.yaml": json.dumps(test, indent=1) for name, test in tests.items()}
    files |= {f"pipelines/{name}.yaml": text for name, text in pipelines.items()}
    files |= {"headrace.yaml": PROJECT, "fixtures/1.csv": "customer,amount\n7,1.10\n7,2.20\n7,x\n"}
    headrace.write({name: text.replace("PORT", str(port)) for name, text in files.items()})


@pytest.mark.parametrize("options", [[], ["--env", "staging"]])
def test_each_test_starts_afresh_and_a_failure_shows_both_values(headrace, options):
    right = orders(
        tables={"marts.total": [{"country": "NO", "total": 3.3}], "raw.other": None},
        runs=[{"steps": {"orders": {"rows_loaded": 2, "rejects": [{"line": 4, "value": "x"}]}}}],
    )
    tests = {
        "a_right": right,
        "b_right_again": right,
        "c_wrong": orders(tables={"marts.total": [{"country": "NO", "total": 3.4}]}),
        "d_no_table": {"when": [UPLOAD]},
        "e_no_run": {"when": [{"upload": {"content": "a", "to": "landing/other.csv"}}]},
        "f_count": orders(runs=[{"steps": {"orders": {"rows_rejected": 0}}}]),
    }
    write(headrace, tests, orders=ORDERS)
    shown = headrace("test", "--junit", "out/junit.xml", *options, status=1).stdout
    for part in (
        "2 passed, 4 failed.",
        'expected:   {country: "NO", total: 3.4}',
        'actual:     {country: "NO", total: 3.3}',
        "under given.tables",
        "No pipeline matches landing/other.csv",
        "steps.orders.rows_rejected: expected 0, found 1",
    ):
        assert part in shown
    cases = ElementTree.parse(headrace.root / "out/junit.xml").iter("testcase")
    assert [len(case) for case in cases] == [0, 0, 1, 1, 1, 1]
    assert not (headrace.root / ".headrace").exists()


def test_nothing_is_sent_or_fetched(headrace, monkeypatch):
    sent = {
        "email": [
            {"to": "a@example.com", "subject": "1 rows", "attachments": {"x.csv": [{"id": 1}]}}
        ],
        "slack": [{"text": "Loaded"}],
        "composer": [{"dag": "d", "conf": {"day": "2026-01-01"}}],
        "publish": [{"topic": "loaded", "data": {"n": 1}}],
    }
    given = {"records": [{"id": 1}]}, {"responses": [{"items": [{"id": 1}]}]}
    tests = {
        f"given_{n}": {
            "given": {"steps": {"pull": each}},
            "when": [{"run": "p"}],
            "then": {"sent": sent},
        }
        for n, each in enumerate(given)
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{port}/hook")
        write(headrace, tests | {"not_given": {"when": [{"run": "p"}]}}, port, p=OUTSIDE)
        shown = headrace("test", status=1).stdout
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "2 passed, 1 failed." in shown
    assert "Under given.steps, add p.pull: {records:" in shown


def test_faults_find_a_script_that_is_not_idempotent_and_nothing_else(headrace):
    def script(first):
        sql = f"CREATE TABLE IF NOT EXISTS out.t (n INT64); {first}INSERT out.t (n) VALUES (1)"
        return json.dumps({"steps": {"s": {"sql": {"query": sql}}}})

    tests = {
        name: {"when": [{"run": name}], "then": {"tables": {"out.t": [{"n": 1}]}}}
        for name in ("adds", "replaces")
    }
    tests["load"] = orders(tables={"raw.orders": {"count": 2}})
    write(
        headrace, tests, orders=ORDERS, adds=script(""), replaces=script("TRUNCATE TABLE out.t; ")
    )
    shown = headrace("test", "--faults", 6, status=1).stdout
    assert "adds failed with seed 1" in shown
    assert "2 passed, 1 failed, with 6 schedules of faults." in shown


def test_windows_and_retry_delays_take_no_real_time(headrace):
    batched = ORDERS.replace('*.csv"}', '*.csv", batch: {window: 1h}}')
    slow = "steps: {s: {retries: 2, retry_delay: 10h, check: {query: SELECT FALSE}}}"
    second = {"upload": UPLOAD["upload"] | {"to": "landing/orders/2.csv"}}
    tests = {
        "window": orders(runs=[{"steps": {"orders": {"rows_loaded": 4}}}])
        | {"when": [UPLOAD, second]},
        "delay": {
            "when": [{"run": "slow"}],
            "then": {"runs": [{"state": "failed", "steps": {"s": {"attempts": 3}}}]},
        },
    }
    write(headrace, tests, orders=batched, slow=slow)
    assert "2 passed" in headrace("test").stdout


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"when": [{"run": "order"}]}, 'tests/a.yaml:4: when.0.run: there is no pipeline "order"'),
        ({"when": [{"upload": {"file": "x", "to": "landing/x"}}]}, '"x" is no file'),
        ({"when": [UPLOAD], "then": {"table": {}}}, '"tables"'),
    ],
)
def test_a_test_that_is_wrong_is_reported_before_any_runs(headrace, test, message):
    write(headrace, {"a": test}, orders=ORDERS)
    assert message in headrace("test", status=2).stderr


@pytest.mark.parametrize(
    "name", sorted(p.parent.name for p in REPOSITORY.glob("examples/*/headrace.yaml"))
)
def test_every_example_passes_its_own_tests(headrace, name):
    copy_example(name, headrace.root)
    assert ", 0 failed" in headrace("test").stdout
