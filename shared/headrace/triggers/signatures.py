"""Whether a webhook's request is its sender's, as each provider defines that."""

import base64
import hashlib
import hmac
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from urllib.parse import parse_qs

import msgspec
from werkzeug.datastructures import Headers

from headrace.manifest.plan import Signature
from headrace.ports.publisher import ID_ATTRIBUTE, MAX_ATTRIBUTE_BYTES, Message

# The default of Stripe's own libraries.
STRIPE_TOLERANCE_SECONDS = 300
_KEPT_HEADERS = {
    "github": ("X-GitHub-Event", "X-GitHub-Hook-ID"),
    "shopify": ("X-Shopify-Topic", "X-Shopify-Shop-Domain", "X-Shopify-Triggered-At"),
}


class _StripeEvent(msgspec.Struct):
    id: str


def is_signed(
    signature: Signature,
    headers: Headers,
    body: bytes,
    secrets: Callable[[], Sequence[str]],
    now: datetime,
) -> bool:
    """`secrets` is not called for a request that has no signature at all."""
    value = headers.get(signature.header, "").strip()
    if signature.provider == "stripe":
        pairs = [part.strip().partition("=") for part in value.split(",")]
        time = next((text for key, _, text in pairs if key == "t"), "")
        is_time = time.isascii() and time.isdigit() and len(time) < 20
        if not is_time or abs(now.timestamp() - int(time)) > STRIPE_TOLERANCE_SECONDS:
            return False
        claims, body = [text for key, _, text in pairs if key == "v1"], f"{time}.".encode() + body
    else:
        claims = [value.removeprefix(signature.prefix)] * value.startswith(signature.prefix)
    given = [digest for claim in claims if (digest := _decoded(claim, signature.encoding))]
    # Anyone could sign with an empty secret.
    keys = [secret.encode() for secret in secrets() if secret] if given else []
    expected = [hmac.digest(key, body, signature.algorithm) for key in keys]
    return any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in given)


def message_of(signature: Signature, headers: Headers, body: bytes) -> Message:
    """Its id is the provider's for the delivery, or else follows from the body."""
    key = headers.get(signature.id_header, "") if signature.id_header else ""
    if signature.provider == "stripe":
        with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
            key = msgspec.json.decode(body, type=_StripeEvent).id
    if signature.provider == "github" and body.startswith(b"payload="):
        # What GitHub sends unless the webhook's content type is set to JSON.
        form = parse_qs(body.decode("latin-1"), encoding="latin-1", keep_blank_values=True)
        body = form["payload"][0].encode("latin-1")
    if not 0 < len(key.encode()) <= MAX_ATTRIBUTE_BYTES:
        key = hashlib.sha256(key.encode() or body).hexdigest()
    kept = {
        name.lower(): value
        for name in _KEPT_HEADERS.get(signature.provider, ())
        if 0 < len((value := headers.get(name, "")).encode()) <= MAX_ATTRIBUTE_BYTES
    }
    return Message(body, kept | {ID_ATTRIBUTE: key})


def _decoded(text: str, encoding: str) -> bytes:
    try:
        return bytes.fromhex(text) if encoding == "hex" else base64.b64decode(text, validate=True)
    except ValueError:
        return b""
