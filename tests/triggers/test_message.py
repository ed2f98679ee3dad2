import json

import pytest
from google.pubsub_v1 import PublishRequest
from werkzeug import Response

from headrace.adapters import PROVIDERS
from headrace.local.outbox import push_body
from headrace.ports.publisher import Publisher
from headrace.ports.services import Services
from tests.harness.loopback import deployment, served


@pytest.fixture
def push(site):
    site.pipeline(
        "listener",
        """
        trigger: {message: {topic: orders}}
        params: {id: {type: integer}}
        steps: {s: {sql: {query: SELECT @id AS id, table: out.t}}}
        """,
    )

    def push(message_id, data, attributes=(), path="/topics/orders", **options):
        body = push_body(message_id, data, dict(attributes))
        assert site.functions["on_message"].post(path, json=body, **options).status_code == 200

    return push


def test_a_body_becomes_parameters_once_for_each_message(site, push):
    source = {"ce-source": "//pubsub.googleapis.com/projects/acme/topics/orders"}
    push("m1", b'{"id": 1, "other": "field"}')
    push("m1", b'{"id": 1, "other": "field"}', path="/", headers=source)
    push("m2", b'{"id": 2}', {"headrace-id": "k"})
    push("m3", b'{"id": 2}', {"headrace-id": "k"})
    push("m4", b'{"id": 4}', path="/topics/returns")
    site.drain()
    assert site.tuples("SELECT id FROM out.t ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "id is required"),
        (b'{"id": 1.5}', "whole number"),
        (b"\xff", "JSON"),
        (b"[]", "JSON"),
        (b'{"order": {"id": 7}}', "has it only as order.id. Only a body's top-level fields"),
        (b'{"orders": [{"id": 7}]}', "has it only as orders.0.id"),
        (b'{"id": {"value": 7}}', "A parameter holds one value"),
    ],
)
def test_a_message_that_does_not_fit_is_a_failed_run(site, push, body, cause):
    push("m1", body)
    site.drain()
    [run] = site.runs()
    assert run.state == "failed"
    assert cause in run.error


@pytest.mark.parametrize("body", [b"", b"{}", b'{"message": {"data": ""}}', b'{"message": []}'])
def test_a_malformed_push_is_logged_and_acknowledged(site, push, caplog, body):
    assert site.functions["on_message"].post("/topics/orders", data=body).status_code == 200
    assert "dropped" in caplog.text


def test_a_published_message_starts_its_listeners(site, push):
    site.pipeline(
        "speaker",
        """
        steps:
          say: {publish: {topic: orders, data: {id: "{{ 3 + 4 }}"}, attributes: {day: "{{ ds }}"}}}
        """,
    )
    site.run("speaker", day="2026-03-01")
    assert site.tuples("SELECT id FROM out.t") == [(7,)]
    copy = json.loads((site.workspace.folder / "topics" / "orders.jsonl").read_text())
    assert copy["attributes"].keys() == {"day", "headrace-id"}
    assert copy["attributes"]["day"] == "2026-03-01"


def test_the_real_client_publishes_data_and_attributes():
    def pubsub(request):
        assert request.path == "/v1/projects/acme/topics/orders:publish"
        [message] = PublishRequest.from_json(request.get_data()).messages
        assert (message.data, dict(message.attributes)) == (b"{}", {"headrace-id": "k"})
        return Response('{"messageIds": ["17"]}')

    with served(pubsub) as url:
        publisher = Services(deployment(pubsub=url), PROVIDERS).use(Publisher)
        assert publisher.publish("orders", b"{}", {"headrace-id": "k"}) == "17"
