"""Pipelines that start when tables are ready, and runs that take their date from a name."""

from datetime import date, timedelta

import pytest

from headrace.triggers.tables import waiting_dates

FEED = """
    trigger:
      upload: {bucket: landing, match: "%s/{day}*.csv", date: "{{ match.day }}"}
    steps:
      load: {load: {table: raw.%s, checks: [{expression: id > 0}]}}
"""
MART = """
    trigger: {tables: {%s: [raw.orders, raw.customers]}}
    steps:
      mart: {sql: {query: SELECT @ds AS day, table: marts.days}}
"""


@pytest.fixture
def feeds(site):
    for name in ("orders", "customers"):
        site.pipeline(name, FEED.replace("{day}*", "{day}") % (name, name))
    site.pipeline("mart", MART % "all")
    return site


def send(site, name, day, key=1):
    return site.upload(f"landing/{name}/2026-03-0{day}.csv", f"id\n{key}\n")


def starts(site):
    return sorted(run.date.day for run in site.runs("mart"))


def test_the_mart_starts_once_for_each_complete_date_in_any_order(feeds):
    for name, day in (
        ("orders", 3),
        ("customers", 1),
        ("orders", 2),
        ("orders", 1),
        ("customers", 3),
    ):
        assert send(feeds, name, day).date == date(2026, 3, day)
    assert starts(feeds) == [1, 3]
    assert feeds.tuples("SELECT day FROM marts.days ORDER BY day") == [
        ("2026-03-01",),
        ("2026-03-03",),
    ]
    [waiting] = waiting_dates(feeds.services, feeds.app.manifest().pipeline("mart"), 100)
    assert (waiting.date.day, waiting.missing) == (2, ["raw.customers"])


def test_a_write_a_fix_and_an_undo_start_it_again_and_a_duplicate_or_a_failure_does_not(feeds):
    send(feeds, "customers", 1)
    first = send(feeds, "orders", 1)
    assert send(feeds, "orders", 1).state == "skipped"
    assert send(feeds, "orders", 1, key=-1).state == "failed"
    assert starts(feeds) == [1]
    send(feeds, "orders", 1, key=2)
    feeds.fix(first, "id\n5\n", whole=True)
    feeds.undo(first)
    assert starts(feeds) == [1] * 4


def test_with_any_each_write_starts_it_and_so_does_a_script(feeds):
    feeds.pipeline("mart", MART % "any")
    feeds.pipeline("script", "steps: {a: {sql: {query: DELETE FROM raw.orders WHERE id = 9}}}")
    send(feeds, "orders", 1)
    send(feeds, "customers", 2)
    feeds.run("script", day="2026-03-04")
    assert starts(feeds) == [1, 2, 4]


def test_writes_fold_into_the_run_that_is_queued(feeds):
    feeds.pipeline(
        "mart",
        """
        trigger: {tables: {any: raw.orders}}
        steps: {slow: {timeout: 30d, wait: {object: landing/go}}}
        """,
    )
    for key in range(1, 5):
        feeds.put("landing/orders/2026-03-01.csv", f"id\n{key}\n")
        feeds.drain(within=timedelta(minutes=1))
    assert sorted(run.state for run in feeds.runs("mart")) == ["queued", "waiting"]
    feeds.put("landing/go", "")
    feeds.drain()
    assert [run.state for run in feeds.runs("mart")] == ["succeeded"] * 2


def test_a_name_without_a_date_fails_alone_and_a_batch_parts_by_date(site):
    site.pipeline("orders", FEED.replace('*.csv",', '/*.csv", batch: {window: 1h},') % ("a", "a"))
    for name in ("20260301/a", "2026-03-01/b", "2026-03-02/c", "2026-02-30/d"):
        site.put(f"landing/a/{name}.csv", "id\n1\n")
    site.drain()
    [bad] = [run for run in site.runs() if run.state == "failed"]
    assert 'finds no date in a/2026-02-30/d.csv. "2026-02-30" is not a date' in bad.error
    good = sorted((run.date.day, len(run.files)) for run in site.runs() if run.id != bad.id)
    assert good == [(1, 2), (2, 1)]
    assert [run.date.day for run in site.replay("landing/a/2026-03-02/")] == [2]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a": ("x.a", "x.a")}, "writing x.a starts this very pipeline"),
        ({"a": ("x.b", "x.a"), "b": ("x.a", "x.b")}, "writing x.a starts b -> a"),
        ({"a": ("x.a_1", '"x.a_{{ run_id }}{{ ds }}"')}, None),
        ({"a": ('"x.{{ ds }}"', "x.a")}, "name the table in full"),
    ],
)
def test_validate_refuses_a_cycle(site, files, words):
    for name, (awaited, written) in files.items():
        text = f"trigger: {{tables: {{all: [{awaited}]}}}}\n"
        site.write(
            {
                f"pipelines/{name}.yaml": text
                + f"steps: {{a: {{sql: {{query: SELECT 1 AS a, table: {written}}}}}}}"
            }
        )
    assert words in "\n".join(site.problems()) if words else site.problems() == []


def test_validate_warns_of_a_table_that_nothing_writes_and_refuses_another_orchestrator(feeds):
    feeds.pipeline("mart", (MART % "all").replace("customers", "customer"))
    [warning] = feeds.workspace.project.read().problems
    assert (
        "no pipeline writes raw.customer, and a write from elsewhere starts nothing. "
        'Did you mean "raw.customers"' in str(warning)
    )
    feeds.write({"pipelines/mart.yaml": MART % "all" + "    orchestrator: argo"})
    assert "only Headrace can start a pipeline by its tables" in feeds.problems()[0]


def test_a_date_that_is_incomplete_at_its_deadline_is_alerted_of(feeds, monkeypatch):
    sent = []
    monkeypatch.setattr(
        "headrace.alerts.silence.announce", lambda *call: sent.append(call[2].text) or True
    )
    feeds.write(
        {
            "headrace.yaml": """
        name: test
        connections: {chat: {type: slack, webhook: {env: HOOK}}}
        alerts:
          slack: {connection: chat}
          expect: {mart: {pipeline: mart, by: "0 9 * * *", date: "2026-03-01"}}
    """
        }
    )

    def a_day_passes():
        feeds.clock.skip(86400)
        feeds.functions["worker"].post(json={"sweep": True})

    a_day_passes()
    send(feeds, "orders", 1)
    a_day_passes()
    assert [text.partition(", and ")[2] for text in sent] == ["still waits for raw.customers."]
    send(feeds, "customers", 1)
    a_day_passes()
    assert len(sent) == 1
