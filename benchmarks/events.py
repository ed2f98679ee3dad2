"""Events a second, from `headrace publish --file` to rows in the table, with `dev` running.

A tenth of the events are sent twice. The baseline uploads the same lines as one JSON Lines file,
so it drops no duplicates and adds no event columns. The best of three counts.
"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure, ratio, show
from tests.harness.terminal import Terminal

EVENTS = 100_000
PROJECT = {
    "headrace.yaml": "name: clicks",
    "pipelines/events.yaml": """
        trigger: {message: {topic: clicks, batch: {window: 10m}}}
        steps: {load: {load: {table: raw.events}}}
    """,
    "pipelines/file.yaml": """
        trigger: {upload: {bucket: landing}}
        steps: {load: {load: {table: raw.file}}}
    """,
}


def seconds_of(headrace, round_, *command):
    numbers = range(round_ * EVENTS, (round_ + 1) * EVENTS)
    events = ({"id": n, "page": f"/p/{n % 500}", "user": {"id": n % 999}} for n in numbers)
    lines = [json.dumps(event) for event in events]
    headrace.write({"events.jsonl": "\n".join(lines + lines[::10])})
    began = time.perf_counter()
    headrace(*command)
    return time.perf_counter() - began


def figures():
    publishing = ("publish", "clicks", "--file", "events.jsonl", "--id-field", "id")
    with tempfile.TemporaryDirectory() as name:
        headrace = Terminal(Path(name))
        headrace.write(PROJECT)
        with headrace.dev():
            ours, baseline = (
                min(seconds_of(headrace, round_, *command) for round_ in range(3))
                for command in (publishing, ("upload", "events.jsonl", "landing/"))
            )
            if (rows := headrace.query("SELECT COUNT(*) n FROM raw.events")) != [{"n": 3 * EVENTS}]:
                raise SystemExit(f"The table has {rows}.")
    yield ratio("100,000 events, a tenth sent twice", ours, baseline, None, "As one file")
    yield Figure("The same, in events a second", "", "", EVENTS / ours, None, "")


if __name__ == "__main__":
    show(figures())
