"""The one public function. It verifies a delivery and publishes it, and may do nothing else."""

import functools
import re

from flask import Request, Response

from headrace.core.logs import log
from headrace.handlers.app import App
from headrace.manifest.plan import WebhookTrigger
from headrace.ports.publisher import MAX_BYTES, Publisher
from headrace.ports.secrets import SecretStore
from headrace.ports.services import Services
from headrace.triggers.signatures import is_signed, message_of

# Or anyone could run up a bill for reading secrets.
_SECRET_SECONDS = 60


def handle(app: App, request: Request) -> Response:
    pipeline = app.manifest().pipelines.get(pipeline_in(request.path))
    trigger = pipeline.triggers.webhook if pipeline else None
    return receive(app.services, trigger, request)


def pipeline_in(path: str) -> str:
    route = re.fullmatch(r"/webhooks/([^/]+)/?", path)
    return route[1] if route else ""


def receive(services: Services, trigger: WebhookTrigger | None, request: Request) -> Response:
    if trigger is None:
        return _text(404, "There is no such webhook.")
    if request.method != "POST":
        return Response("Use POST.\n", 405, {"Allow": "POST"}, mimetype="text/plain")
    if (body := _body(request)) is None:
        return _text(413, f"A body may have up to {MAX_BYTES:,} bytes.")
    signature, now = trigger.signature, services.clock.now()
    secrets = functools.partial(
        _secrets, services, signature.secrets, int(now.timestamp()) // _SECRET_SECONDS
    )
    if not is_signed(signature, request.headers, body, secrets, now):
        log.warning(
            "A request to %.200s was refused: %s is missing, wrong or too old.",
            request.path,
            signature.header,
            extra={"event": "webhook_refused"},
        )
        return _text(401, "The signature is missing, wrong or too old.")
    services.use(Publisher).publish(trigger.topic, *message_of(signature, request.headers, body))
    return _text(200, "Accepted.")


def _body(request: Request) -> bytes | None:
    """None if it is too large. A chunked one does not say its length beforehand."""
    if (request.content_length or 0) > MAX_BYTES:
        return None
    body = bytearray()
    while len(body) <= MAX_BYTES and (piece := request.stream.read(65_536)):
        body += piece
    return bytes(body) if len(body) <= MAX_BYTES else None


@functools.lru_cache(maxsize=256)
def _secrets(services: Services, names: tuple[str, ...], period: int) -> list[str]:
    return [services.use(SecretStore).latest(name).rstrip("\r\n") for name in names]


def _text(status: int, text: str) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")
