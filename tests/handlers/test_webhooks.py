"""The public function, and each sender's signature."""

import base64
import hmac
import io
import json
from urllib.parse import urlencode

import pytest

from headrace.core.errors import TransientError
from headrace.local.topics import LocalTopics
from headrace.ports.publisher import MAX_BYTES

PIPELINE = """
    trigger:
      webhook: {verify: %s, batch: {window: 1m}}
    steps:
      load: {load: {table: raw.events}}
"""
BODY = b'{"id": "evt_1",  "name": "Zo\xc3\xab"}\n'
# The example in GitHub's "Validating webhook deliveries".
SECRET = "It's a Secret to Everybody"
EXAMPLE = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"


def signed(body, secret=SECRET, algorithm="sha256"):
    return hmac.digest(secret.encode(), body, algorithm)


def github(body, now, secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={signed(body, secret).hex()}", "X-GitHub-Delivery": "1"}


def stripe(body, now, secret=SECRET):
    signature = signed(f"{now}.".encode() + body, secret).hex()
    return {"Stripe-Signature": f"t={now},v1={'0' * 64},v1={signature},v0={'1' * 64}"}


def shopify(body, now, secret=SECRET):
    signature = base64.b64encode(signed(body, secret)).decode()
    return {"X-Shopify-Hmac-SHA256": signature, "X-Shopify-Webhook-Id": "1"}


def own(body, now, secret=SECRET):
    return {"X-Sig": base64.b64encode(signed(body, secret, "sha512")).decode()}


SENDERS = {
    github: "{github: {secret: [new, old]}}",
    stripe: "{stripe: {secret: [new, old]}}",
    shopify: "{shopify: {secret: [new, old]}}",
    own: "{hmac: {secret: [new, old], header: X-Sig, algorithm: sha512, encoding: base64}}",
}


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("HEADRACE_SECRET_NEW", SECRET)
    monkeypatch.setenv("HEADRACE_SECRET_OLD", "before\n")


def listen(site, sender):
    site.pipeline("hook", PIPELINE % SENDERS[sender])
    return int(site.clock.now().timestamp())


def post(site, body, headers, path="/webhooks/hook"):
    return site.functions["on_webhook"].post(path, data=body, headers=headers).status_code


def stored_nothing(site):
    return site.next_delivery() is None and not (site.workspace.folder / "topics").exists()


def test_github_s_own_example_is_accepted(site):
    listen(site, github)
    assert post(site, b"Hello, World!", {"X-Hub-Signature-256": EXAMPLE}) == 200
    assert post(site, b"Hello, World?", {"X-Hub-Signature-256": EXAMPLE}) == 401


def test_hmac_gives_the_result_of_rfc_4231(site, monkeypatch):
    monkeypatch.setenv("HEADRACE_SECRET_NEW", "Jefe")
    site.pipeline("hook", PIPELINE % "{hmac: {secret: new, header: X-Sig}}")
    signature = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    assert post(site, b"what do ya want for nothing?", {"X-Sig": signature}) == 200


@pytest.mark.parametrize("sender", SENDERS)
def test_a_delivery_lands_once_with_either_secret_and_in_any_window(site, sender):
    now = listen(site, sender)
    assert post(site, BODY, sender(BODY, now)) == 200
    site.drain()
    assert post(site, BODY, sender(BODY, int(site.clock.now().timestamp()), "before")) == 200
    site.drain()
    assert site.tuples("SELECT name FROM raw.events") == [("Zoë",)]


@pytest.mark.parametrize("sender", SENDERS)
def test_a_forged_or_unsigned_request_gets_401_and_stores_nothing(site, sender, monkeypatch):
    monkeypatch.setenv("HEADRACE_SECRET_OLD", "")
    good = sender(BODY, now := listen(site, sender))
    [name, *_] = good
    for headers in (
        {},
        sender(BODY, now, "guessed"),
        sender(BODY, now, ""),
        sender(BODY.strip(), now),
        *({name: text} for text in ("", "sha256=", "é", "t=,v1=", "t=²,v1=00", good[name][:20])),
    ):
        assert post(site, BODY, headers) == 401, headers
    assert stored_nothing(site)


@pytest.mark.parametrize(("age", "status"), [(280, 200), (320, 401), (-320, 401)])
def test_stripe_s_time_may_be_five_minutes_off(site, age, status):
    assert post(site, BODY, stripe(BODY, listen(site, stripe) - age)) == status


def test_github_s_form_encoding_gives_the_same_row_and_the_event_s_name_is_kept(site):
    body = urlencode({"payload": BODY}).encode()
    assert post(site, body, github(body, listen(site, github)) | {"X-GitHub-Event": "push"}) == 200
    site.drain()
    [row] = site.query(
        "SELECT name, _event_id, TO_JSON_STRING(_event_attributes) a FROM raw.events"
    )
    assert (row["name"], row["_event_id"]) == ("Zoë", "1")
    assert json.loads(row["a"]) == {"x-github-event": "push"}


def test_an_oversized_body_a_wrong_path_and_a_wrong_method_are_refused(site):
    listen(site, github)
    body, client = b" " * (MAX_BYTES + 1), site.functions["on_webhook"]
    assert post(site, body, github(body, 0)) == 413
    chunked = {"wsgi.input_terminated": True, "wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": ""}
    assert client.post("/webhooks/hook", environ_overrides=chunked).status_code == 413
    assert post(site, BODY, github(BODY, 0), "/webhooks/other") == 404
    assert client.get("/webhooks/hook").status_code == 405
    assert stored_nothing(site)


def test_an_event_that_could_not_be_stored_is_not_acknowledged(site, monkeypatch):
    def fail(*_):
        raise TransientError("Pub/Sub is away.")

    monkeypatch.setattr(LocalTopics, "publish", fail)
    assert post(site, BODY, github(BODY, listen(site, github))) >= 500


def test_without_a_batch_each_delivery_is_one_run(site):
    site.pipeline(
        "hook",
        """
        trigger: {webhook: {verify: {github: {secret: new}}}}
        params: {body: {type: json}}
        steps:
          keep: {sql: {query: "SELECT JSON_VALUE(@body, '$.name') AS name", table: raw.names}}
        """,
    )
    for delivery in "121":
        assert post(site, BODY, github(BODY, 0) | {"X-GitHub-Delivery": delivery}) == 200
    site.drain()
    assert [run.state for run in site.runs()] == ["succeeded"] * 2
    assert site.tuples("SELECT name FROM raw.names") == [("Zoë",)] * 2
