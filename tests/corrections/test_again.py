import json
from datetime import UTC, datetime

import pytest

from headrace.core.errors import UsageError
from headrace.corrections.again import repeated
from headrace.spec.kinds import Repeat
from headrace.state.runs import Journal
from headrace.triggers import message
from tests.corrections.test_fix import HEADER, ROWS, held, pipeline
from tests.files.reading import loading


def test_a_load_replaces_its_own_rows_as_it_now_reads_them(site):
    loading(site, {"mode": "merge", "keys": "id", "columns": {"id": "INT64", "n": "INT64"}})
    site.upload("landing/a.csv", HEADER + "2,1\n")
    run = site.upload("landing/b.csv", ROWS)
    swapped = {"id": {"type": "INT64", "aliases": "n"}, "n": {"type": "INT64", "aliases": "id"}}
    loading(site, {"mode": "merge", "keys": "id", "columns": swapped})
    assert site.retry_from(run, "s").error is None
    assert held(site) == [(2, 1), (20, 2), (40, 4)]


@pytest.mark.parametrize(
    "sql",
    [
        {"query": "SELECT id, n FROM raw.t", "table": "out.t"},
        {"query": "INSERT out.t SELECT id, n FROM raw.t"},
    ],
)
def test_sql_that_cannot_be_taken_back_is_repeated_only_on_purpose(site, sql):
    site.query("CREATE SCHEMA out; CREATE TABLE out.t (id INT64, n INT64)")
    pipeline(site, s={"load": {"table": "raw.t"}}, copy={"needs": "s", "sql": sql})
    run = site.upload("landing/a.csv", ROWS)
    with pytest.raises(UsageError, match=r"copy.*--repeat-sql"):
        site.retry_from(run, "s")
    assert site.view(run.id) == run
    site.retry_from(run, "s", repeats_sql=True)
    assert (len(held(site)), len(held(site, "out.t"))) == (2, 4)


def test_only_later_steps_run_again_and_a_message_is_not_taken_for_a_duplicate(site):
    send = {"publish": {"topic": "done"}}
    steps = {
        "before": send,
        "s": {"needs": "before", "sql": {"query": "SELECT 1"}},
        "after": {"needs": "s", **send},
    }
    site.pipeline("p", json.dumps({"steps": steps}))
    site.pipeline("q", "trigger: {message: {topic: done}}\nsteps: {s: {sql: {query: SELECT 1}}}")
    run = site.run("p")
    journal = Journal(site.services, run.id)
    assert repeated(journal, journal.plan, "s", Repeat.ACTS_AGAIN) == ["after"]
    attempts = {name: step.attempts for name, step in site.retry_from(run, "s").steps.items()}
    assert (attempts, len(site.runs("q"))) == ({"before": 1, "s": 2, "after": 2}, 3)


def test_a_message_that_did_not_fit_is_read_again_by_a_retry(site):
    def declare(kind):
        query = {"query": "SELECT @id AS id", "table": "out.t"}
        written = {"trigger": {"message": {"topic": "ids"}}, "params": {"id": {"type": kind}}}
        site.pipeline("p", json.dumps(written | {"steps": {"s": {"sql": query}}}))

    declare("integer")
    message.accept(
        site.services, site.app.manifest(), "ids", "1", b'{"id": "A7"}', datetime.now(UTC)
    )
    site.drain()
    [run] = site.runs()
    with pytest.raises(UsageError, match="still does not fit"):
        site.retry(run)
    declare("string")
    assert site.retry(run).params == {"id": "A7"}
    assert site.tuples("SELECT id FROM out.t") == [("A7",)]


@pytest.mark.parametrize("name", ["clean.csv", "{{ run_id }}.csv"])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ({"mode": "merge", "keys": "id"}, [(1, 2)]),
        ({"mode": "replace"}, [(1, 2)]),
        ({}, [(1, 1), (1, 2)]),
    ],
)
def test_a_produced_file_takes_the_place_of_its_upload(site, name, mode, expected):
    pipeline(
        site,
        read={"load": {"table": "raw.given"}},
        make={
            "needs": "read",
            "export": {
                "query": "SELECT id, n FROM raw.given WHERE _run_id = @run_id",
                "to": f"work/{name}",
            },
        },
        s={"needs": "make", "load": {"table": "raw.t", "from": f"work/{name}", **mode}},
    )
    site.upload("landing/old.csv", HEADER + "1,1\n")
    new = site.upload("landing/new.csv", HEADER + "1,2\n")
    assert (site.replay("landing/old.csv")[0].error, held(site)) == (None, expected)
    assert (site.undo(new).error, held(site)) == (None, [(1, 1)])
