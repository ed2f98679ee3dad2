"""The Avro files in which a Pub/Sub subscription stores messages, with their metadata."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import fastavro

from headrace.core.errors import BadInput
from headrace.ports.publisher import ID_ATTRIBUTE

_SCHEMA: Any = {
    "type": "record",
    "name": "PubsubMessageWithMetadata",
    "namespace": "com.google.pubsub",
    "fields": [
        {"name": "subscription_name", "type": "string"},
        {"name": "message_id", "type": "string"},
        {"name": "publish_time", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "attributes", "type": {"type": "map", "values": "string"}},
        {"name": "data", "type": "bytes"},
    ],
}


class Event(NamedTuple):
    message_id: str
    publish_time: datetime
    attributes: dict[str, str]
    data: bytes

    @property
    def id(self) -> str:
        return self.attributes.get(ID_ATTRIBUTE) or self.message_id


def events_in(stream: BinaryIO, name: str) -> Iterator[tuple[int, Event]]:
    """Each with its position from 1, which stands for a line."""
    try:
        records: Any = fastavro.reader(stream)
        for line, record in enumerate(records, 1):
            yield line, Event._make(record[field] for field in Event._fields)
    except (ValueError, EOFError, LookupError, TypeError):
        raise BadInput(
            f"{name} is not a whole file of events, as a Pub/Sub subscription writes it. "
            "Send events with `headrace publish`, and put nothing else in its folder."
        ) from None


def event_file(subscription: str, events: Iterable[Event]) -> io.BytesIO:
    file = io.BytesIO()
    records = ({"subscription_name": subscription, **event._asdict()} for event in events)
    fastavro.writer(file, _SCHEMA, records)
    file.seek(0)
    return file
