"""What all functions do around a request: reading its event, and responding as Pub/Sub expects."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from flask import Request, Response, current_app
from werkzeug.datastructures import Headers

from headrace.core import logs
from headrace.core.errors import HeadraceError, TransientError
from headrace.handlers.app import App, deployed
from headrace.ports.objects import ObjectInfo

_FINALIZED = "google.cloud.storage.object.v1.finalized"

type _Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]
type _Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
type Handler = Callable[[App, Request], Response]

# The key under which the local host leaves its App in a function's Flask app.
EXTENSION = "headrace"


class MalformedEvent(HeadraceError):
    """No delivery of this event will ever be understood."""


class Message(msgspec.Struct, rename="camel"):
    data: str | None = None
    attributes: dict[str, str] | None = None
    message_id: str | None = None
    publish_time: _Timestamp | None = None

    def payload(self) -> bytes:
        return base64.b64decode(self.data or "")


class Push(msgspec.Struct):
    id: str
    published: datetime
    data: bytes
    attributes: dict[str, str]
    # The CloudEvent's source, which ends in the topic, or else the subscription.
    origin: str


class _Object(msgspec.Struct, rename="camel"):
    bucket: _Text
    name: _Text
    generation: Annotated[int, msgspec.Meta(ge=0)]
    size: Annotated[int, msgspec.Meta(ge=0)]
    time_created: _Timestamp


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.MsgspecError, ValueError, OverflowError, RecursionError) as error:
        raise MalformedEvent(f"This is no {what}: {error}.") from error


def _in_utc(timestamp: datetime) -> datetime:
    if not 1970 <= timestamp.year < 9000:
        raise ValueError(f"it cannot be from the year {timestamp.year}")
    return timestamp.astimezone(UTC)


def _unwrap(headers: Headers, body: bytes, attribute: str) -> tuple[Any, dict[str, Any]]:
    """One attribute, if it is a CloudEvent in either of its two forms, and the data."""
    event = msgspec.json.decode(body, type=dict[str, Any])
    if "specversion" in event:
        return event.get(attribute), msgspec.convert(event.get("data"), dict[str, Any])
    return headers.get(f"ce-{attribute}"), event


def read_push(headers: Headers, body: bytes) -> Push:
    with _reading("Pub/Sub message"):
        source, data = _unwrap(headers, body, "source")
        message = msgspec.convert(data.get("message"), Message)
        if not message.message_id or not message.publish_time:
            raise ValueError("it lacks its messageId or its publishTime")
        published, attributes = _in_utc(message.publish_time), message.attributes or {}
        origin = str(source or data.get("subscription", ""))
        return Push(message.message_id, published, message.payload(), attributes, origin)


def read_upload(headers: Headers, body: bytes) -> ObjectInfo | None:
    """The object that an event announces, or None if it is about something else."""
    with _reading("storage event"):
        kind, data = _unwrap(headers, body, "type")
        if "message" in data:
            message = msgspec.convert(data["message"], Message)
            if (message.attributes or {}).get("eventType", "OBJECT_FINALIZE") != "OBJECT_FINALIZE":
                return None
            if not message.data:
                raise ValueError("it has no data. Give the notification the format JSON_API_V1")
            data = msgspec.json.decode(message.payload())
        elif kind not in (None, _FINALIZED):
            return None
        found = msgspec.convert(data, _Object, strict=False)
        created = _in_utc(found.time_created)
    return ObjectInfo(
        bucket=found.bucket,
        name=found.name,
        generation=str(found.generation),
        size=found.size,
        created=created,
    )


def serve(
    handler: Handler, request: Request, main_file: str, port: str = "ObjectStore"
) -> Response:
    app = current_app.extensions.get(EXTENSION) or deployed(Path(main_file).parent, port)
    with logs.traced(app.services.deployment.project, request.headers.get("X-Cloud-Trace-Context")):
        try:
            return handler(app, request)
        except TransientError as error:
            logs.log.warning("The request will be delivered again: %s", error)
            return Response(status=503)
        except Exception:
            # Without its records Headrace cannot even fail a run. The sender keeps the event,
            # and in the end dead-letters it, so fixing a permission loses nothing.
            logs.log.exception("The request could not be handled.")
            return Response(status=500)


def acknowledged() -> Response:
    return Response(status=200)


def dropped(error: Exception) -> Response:
    # Any response but success, a 400 too, has Pub/Sub deliver it again.
    logs.log.error("The event is dropped. %s", error, extra={"event": "event_malformed"})
    return acknowledged()
