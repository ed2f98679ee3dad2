"""What holds for every step that puts a file into a bucket."""

import json

import pytest
from werkzeug import Response

from tests.harness.loopback import served


@pytest.fixture(params=["fetch", "command", "export"])
def write_items(request, site):
    """Runs a step that writes each item's first letter to a file."""

    def run(items, to):
        query = {"text": "{{ item[0] }}"}
        script = ["sh", "-c", 'echo "$0" > "$1"', "{{ item[0] }}", "{{ outputs.file }}"]
        settings = {
            "fetch": {"url": url, "query": query, "to": to},
            "command": {"run": script, "outputs": {"file": to}},
            "export": {"query": "SELECT LEFT(@item, 1) AS text", "to": to},
        }
        # One at a time, because the item that finishes first owns the name.
        step = {"for_each": items, "concurrency": 1, request.param: settings[request.param]}
        site.pipeline("p", json.dumps({"steps": {"a": step}}))
        return site.run("p")

    with served(lambda asked: Response(json.dumps(asked.args))) as url:
        yield run


def test_an_item_never_replaces_another_items_file_with_a_different_one(site, write_items):
    run = write_items(["q1", "q2", "z3"], "out/all.jsonl")
    assert [item.state for item in run.steps["a"].items] == ["succeeded", "succeeded", "failed"]
    assert "Put {{ item }} in the name" in run.error
    assert b"q" in site.read("out/all.jsonl")
