"""Messages that are loaded a window at a time."""

import json
from datetime import timedelta

import pytest

from headrace.core.errors import UsageError
from headrace.local.subscriptions import Subscription
from headrace.ports.publisher import ID_ATTRIBUTE, Message, Publisher
from tests.harness.terminal import eventually

PIPELINE = """
    trigger: {message: {topic: events, batch: {window: 1m}}}
    steps:
      load: {load: {table: raw.events, %s}}
"""


@pytest.fixture
def events(site):
    site.pipeline("events", PIPELINE % "")
    return site


def publish(site, **bodies):
    messages = [
        Message(
            body if isinstance(body, bytes) else json.dumps(body).encode(),
            {ID_ATTRIBUTE: key, "from": "app"},
        )
        for key, body in bodies.items()
    ]
    site.services.use(Publisher).publish_all("events", messages)


def send(site, **bodies):
    """The one run of a window with these events, by their ids."""
    before = {run.id for run in site.runs()}
    publish(site, **bodies)
    site.drain(timedelta(minutes=30))
    [run] = [run for run in site.runs() if run.id not in before]
    return run


def numbers(site):
    return [n for (n,) in site.tuples("SELECT n FROM raw.events ORDER BY n")]


def test_a_window_is_one_run_whose_rows_have_each_event_s_id_time_and_attributes(events):
    run = send(events, a={"n": 1, "cart": {"items": [1, 2]}}, b={"n": 2})
    assert (run.state, run.trigger) == ("succeeded", "events")
    assert events.types("raw.events") == {"n": "INT64", "cart": "JSON"}
    assert events.tuples(
        """SELECT _event_id, JSON_VALUE(_event_attributes, '$.from'),
            JSON_VALUE(cart, '$.items[1]'), _event_time IS NOT NULL FROM raw.events ORDER BY n"""
    ) == [("a", "app", "2", True), ("b", "app", None, True)]


def test_an_id_lands_once_in_a_window_and_across_windows(events):
    publish(events, a={"n": 1})
    send(events, a={"n": 1}, b={"n": 2})
    assert send(events, b={"n": 2}, c={"n": 3}).state == "succeeded"
    assert send(events, a={"n": 1}).state == "skipped"
    assert numbers(events) == [1, 2, 3]


def test_equal_bodies_without_an_id_of_ours_are_two_events(events):
    for _ in range(2):
        events.services.use(Publisher).publish("events", b'{"n": 1}', {})
    events.drain()
    assert numbers(events) == [1, 1]


@pytest.mark.parametrize("body", [b"{oops", b"", b"\xff\xfe", b"[1]", b"7", b"[" * 100_000])
def test_a_body_that_is_no_json_object_is_rejected_and_blocks_nothing(site, body):
    site.pipeline("events", PIPELINE % "max_rejected: 0")
    assert send(site, a=body).state == "succeeded"
    run = send(site, b={"n": 1}, c=body)
    assert (run.state, run.steps["load"].rows_rejected) == ("succeeded", 1)
    assert numbers(site) == [1]


def test_a_fixed_event_keeps_its_id_and_a_replay_and_an_undo_know_the_duplicates(site):
    site.pipeline("events", PIPELINE % "columns: {n: INT64}")
    send(site, a={"n": 1})
    run = send(site, a={"n": 1}, b={"n": "two"}, c={"n": 3})
    fixed = site.fix(run, '{"_source_line": 2, "n": 2}\n', "fix.jsonl")
    assert fixed.state == "succeeded", fixed
    rows = "SELECT _event_id, n FROM raw.events ORDER BY n"
    assert site.tuples(rows) == [("a", 1), ("b", 2), ("c", 3)]
    [again] = site.replay(run.files[0].removeprefix("gs://"))
    assert again.state == "succeeded"
    assert site.tuples(rows) == [("a", 1), ("b", 2), ("c", 3)]
    site.undo(run)
    assert site.tuples(rows) == [("a", 1)]


def test_a_merge_keeps_the_newest_by_order_by_whatever_the_order_of_arrival(site):
    site.pipeline("events", PIPELINE % "mode: merge, keys: id, order_by: n")
    send(site, a={"id": 1, "n": 5}, b={"id": 1, "n": 4}, c={"id": 2, "n": 1})
    send(site, d={"id": 1, "n": 3}, e={"id": 2, "n": 2})
    assert numbers(site) == [2, 5]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("mode: merge, keys: id, order_by: _event_time", [2]),
        ("mode: merge, keys: _event_id", [1, 2]),
        ("partition_by: _event_time", [1, 2]),
        ("mode: replace", [2]),
        ("mode: history, keys: id", [1, 2]),
    ],
)
def test_the_event_s_columns_and_the_modes_work_together(site, settings, expected):
    site.pipeline("events", PIPELINE % settings)
    for n in (1, 2):
        assert send(site, **{f"e{n}": {"id": 1, "n": n}}).state == "succeeded"
    # A window of nothing but duplicates must not empty a table.
    assert send(site, e1={"id": 1, "n": 1}).state != "failed"
    assert numbers(site) == expected


def test_events_that_fail_a_check_are_loaded_by_a_retry_and_not_by_their_duplicates(site):
    site.pipeline("events", PIPELINE % "checks: [{expression: n > 0}]")
    failed = send(site, a={"n": 0})
    assert failed.state == "failed"
    send(site, a={"n": 0}, b={"n": 1})
    site.pipeline("events", PIPELINE % "")
    assert site.retry(failed).state == "succeeded"
    assert numbers(site) == [0, 1]


def test_another_pipeline_of_the_topic_has_its_own_batches_or_a_run_for_each_message(events):
    events.pipeline("other", PIPELINE.replace("raw.events", "raw.other") % "")
    events.pipeline(
        "single",
        """
        trigger: {message: {topic: events}}
        params: {cart: {type: json}}
        steps:
          keep:
            sql:
              query: SELECT JSON_VALUE(@cart, '$.name') AS name
              table: raw.single
        """,
    )
    publish(events, a={"cart": {"name": "it's"}}, b={"cart": {"name": "b"}})
    events.drain()
    assert [len(events.runs(name)) for name in ("events", "other", "single")] == [1, 1, 2]
    assert len(events.query("SELECT * FROM raw.other")) == 2
    assert events.tuples("SELECT name FROM raw.single ORDER BY name") == [("b",), ("it's",)]


def test_a_window_that_dies_after_its_file_writes_the_events_again_and_they_land_once(events):
    publish(events, a={"n": 1})
    waiting = events.workspace.folder / "subscriptions.sqlite"
    before = waiting.read_bytes()
    Subscription(events.services, "events").close()
    waiting.write_bytes(before)
    events.drain()
    assert len(list(events.services.objects.list("headrace-events", "events/"))) == 2
    assert numbers(events) == [1]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (PIPELINE.replace("1m", "30s") % "", "from 1m to 10m"),
        (PIPELINE.replace("1m", "11m") % "", "from 1m to 10m"),
        (PIPELINE % "read: {delimiter: ';'}", "it is for files"),
        (PIPELINE % "" + "    params: {a: {type: string}}", "Give it a default"),
        (
            PIPELINE.replace("trigger: {", "trigger: {upload: {bucket: landing}, ") % "",
            "of its own",
        ),
    ],
)
def test_validate_refuses_what_a_batch_cannot_do(site, text, problem):
    site.write({"pipelines/events.yaml": text})
    assert problem in "".join(site.problems())


def test_100_000_events_with_duplicates_land_once_each_though_dev_is_killed(headrace):
    def lines(*ranges):
        return "".join(f'{{"id": {n}, "n": {n}}}\n' for each in ranges for n in each)

    headrace.write(
        {
            "headrace.yaml": "name: test",
            "pipelines/events.yaml": PIPELINE % "",
            "1.jsonl": lines(range(30_000), range(5_000)),
            "2.jsonl": lines(range(27_000, 70_000)),
            "3.jsonl": lines(range(68_000, 100_000)),
        }
    )
    sending = ("publish", "events", "--id-field", "id", "--file")
    runs = headrace.root / ".headrace" / "topics" / "events.jsonl"
    with headrace.dev() as dev:
        assert "30,000" in headrace(*sending, "1.jsonl").stdout
        with headrace.background(*sending, "2.jsonl"):
            eventually(lambda: runs.read_bytes().count(b"\n") == 78_000)
            eventually(lambda: len(headrace.runs()) > 1)
            dev.kill()
    with headrace.dev():
        headrace(*sending, "3.jsonl")
        eventually(lambda: {run["state"] for run in headrace.runs()} == {"succeeded"})
        assert len(headrace.runs()) <= 6
        assert headrace.query(
            "SELECT COUNT(*) AS n, COUNT(DISTINCT id) AS ids FROM raw.events"
        ) == [{"n": 100_000, "ids": 100_000}]


@pytest.mark.parametrize("more", ["", ", mode: merge, keys: _event_id, order_by: _event_time"])
def test_a_fix_never_gives_a_row_another_event_s_id(site, more):
    site.pipeline("events", PIPELINE % f"columns: {{n: INT64}}{more}")
    run = send(site, a={"n": 1}, b=b"", c={"n": "y"}, d={"n": "z"})
    assert "keep every line" in site.fix(run, '{"n": 3}\n{"n": 4}\n', "fix.jsonl").error
    with pytest.raises(UsageError, match="lose their ids"):
        site.fix(run, '{"n": 3}\n', "fix.jsonl", whole=True)
    assert site.fix(run, '(empty)\n{"n": 3}\n{"n": 4}\n', "fix.jsonl").error is None
    rows = site.tuples("SELECT _event_id, n FROM raw.events ORDER BY n")
    assert rows == [("a", 1), ("c", 3), ("d", 4)]


def test_a_key_that_can_be_no_column_costs_only_its_own_event(events):
    run = send(events, a={"n": 1, "user-id": 1}, b={"n": 2, "user_id": 2}, c={"k" * 400: 1})
    assert (run.steps["load"].rows_rejected, numbers(events)) == (2, [1])


@pytest.mark.parametrize("columns", ["{n: INT64}", "{secret: {drop: true}}"])
def test_validate_knows_the_columns_that_a_load_does_not_declare(headrace, columns):
    reading = "      read: {needs: load, sql: {query: 'SELECT _event_id, n FROM raw.events'}}"
    pipeline = PIPELINE % f"columns: {columns}" + reading
    headrace.write({"headrace.yaml": "name: test", "pipelines/events.yaml": pipeline})
    assert "is valid" in headrace("validate", "--strict").stdout
