"""Pub/Sub's Cloud Storage subscription: messages wait, and each window's become an Avro file."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime

import msgspec

from headrace.files.events import Event, event_file
from headrace.local.workspace import LocalServices
from headrace.manifest.plan import EVENTS_BUCKET
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.triggers.batches import next_multiple, seal_at

# The key of the task that closes a window. It never reaches the worker.
CLOSING = "subscription"
_SCHEMA = "CREATE TABLE IF NOT EXISTS messages (pipeline TEXT NOT NULL, message BLOB NOT NULL)"


def write_events(services: Services, pipeline: str, events: Iterable[Event]) -> ObjectInfo:
    now: datetime = services.clock.now()
    name = f"{pipeline}/{now.isoformat(timespec='seconds')}_{services.clock.token()}.avro"
    bucket = services.deployment.bucket(EVENTS_BUCKET)
    return services.objects.write(bucket, name, event_file(pipeline, events))


class Subscription:
    def __init__(self, services: LocalServices, pipeline: str) -> None:
        self._services, self._pipeline = services, pipeline

    def add(self, events: Iterable[Event], window: int) -> None:
        with self._waiting() as database:
            rows = ((self._pipeline, msgspec.msgpack.encode(event)) for event in events)
            database.executemany("INSERT INTO messages VALUES (?, ?)", rows)
        seal_at(self._services, {CLOSING: self._pipeline}, next_multiple(self._services, window))

    def close(self) -> ObjectInfo | None:
        """If it dies after its write, the next file has the same messages, as may be on GCP."""
        own, decoder = (self._pipeline,), msgspec.msgpack.Decoder(Event)
        with self._waiting() as database:
            rows = database.execute("SELECT message FROM messages WHERE pipeline = ?", own)
            events = [decoder.decode(message) for (message,) in rows]
            version = write_events(self._services, self._pipeline, events) if events else None
            database.execute("DELETE FROM messages WHERE pipeline = ?", own)
        return version

    @contextmanager
    def _waiting(self) -> Iterator[sqlite3.Connection]:
        path = self._services.workspace.folder / "subscriptions.sqlite"
        with closing(sqlite3.connect(path, timeout=60, autocommit=True)) as database:
            # As in the outbox, only a crash of the machine could lose anything.
            database.execute("PRAGMA synchronous = OFF")
            database.execute("BEGIN IMMEDIATE")
            database.execute(_SCHEMA)
            yield database
            database.execute("COMMIT")
