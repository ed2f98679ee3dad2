"""Pub/Sub and Cloud Tasks: at least once, in no order, until the function responds with success."""

import io
import json
import re
from collections.abc import Mapping
from datetime import datetime

from flask import Request

from headrace.core.errors import TransientError
from headrace.files.events import Event
from headrace.handlers import on_message, on_upload, worker
from headrace.handlers.app import App
from headrace.local.outbox import push_body, storage_notification
from headrace.local.subscriptions import write_events
from headrace.ports.objects import ObjectInfo
from headrace.testing.world import Death, World

_HANDLERS = {
    "on_upload": on_upload.handle,
    "on_message": on_message.handle,
    "worker": worker.handle,
}
_DEADLINES = {"on_upload": 600, "on_message": 600, "subscription": 600, "worker": 1800}


class Deliveries:
    # Set once it exists: its services need this queue first.
    app: App

    def __init__(self, world: World) -> None:
        self.world = world
        self.unacknowledged: set[Delivery] = set()
        self._names: set[str] = set()
        self._gathered: dict[tuple[str, float], list[Event]] = {}

    def enqueue(self, name: str, body: Mapping[str, object], at: datetime | None = None) -> bool:
        world = self.world
        delay = (at - world.now()).total_seconds() if at else 0
        world.require(re.fullmatch(r"[\w-]{1,500}", name, re.ASCII), f"Bad task name {name}")
        world.require(delay <= 30 * 86400, "A task is due in over 30 days")
        if name in self._names:
            return False
        self._names.add(name)
        # As when its attempts are used up.
        if not world.happens("lost task"):
            self.send("worker", body, delay)
        return True

    def announce(self, version: ObjectInfo) -> None:
        if not self.world.happens("lost event"):
            self.send("on_upload", storage_notification(version))

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> str:
        world, message_id = self.world, self.world.token()
        windows = {
            name: pipeline.triggers.subscriptions[topic]
            for name, pipeline in self.app.manifest().pipelines.items()
            if topic in pipeline.triggers.subscriptions
        }
        for name, window in windows.items():
            if window:
                event = Event(message_id, world.now(), dict(attributes), data)
                # A duplicate is in the next window's file.
                for later in range(1 + world.happens("duplicate delivery")):
                    self._gather(name, event, (world.seconds // window + 1 + later) * window)
        if not windows or None in windows.values():
            self.send("on_message", push_body(message_id, data, attributes, topic, world.now()))
        return message_id

    def _gather(self, pipeline: str, event: Event, until: float) -> None:
        """As a subscription that writes files."""
        if (pipeline, until) not in self._gathered:
            self.send(
                "subscription", {"pipeline": pipeline, "window": until}, until - self.world.seconds
            )
        self._gathered.setdefault((pipeline, until), []).append(event)

    def close_window(self, pipeline: str, window: float) -> bool:
        if events := self._gathered.get((pipeline, window)):
            write_events(self.app.services, pipeline, events)
            self._gathered.pop((pipeline, window), None)
        return True

    def send(self, function: str, body: Mapping[str, object], delay: float = 0) -> None:
        world = self.world
        for _ in range(1 + world.happens("duplicate delivery")):
            lateness = world.random.expovariate(1 / 100) if world.happens("late delivery") else 0
            delivery = Delivery(self, function, body, world.seconds + delay)
            self.unacknowledged.add(delivery)
            world.after(max(delay, 0) + lateness + world.random.uniform(0, 0.3), delivery.attempt)


class Delivery:
    def __init__(
        self, owner: Deliveries, function: str, body: Mapping[str, object], due: float
    ) -> None:
        self._owner, self._world, self._function = owner, owner.world, function
        self.body, self.due = body, due
        self._attempts = 0

    def attempt(self) -> None:
        self._attempts += 1
        number = self._attempts
        # The deadline ends the wait for a response, and not the handler.
        self._world.after(_DEADLINES[self._function], lambda: self._settle(number, False))
        self._world.spawn(lambda: self._settle(number, self._handle()))

    def _settle(self, number: int, is_success: bool) -> None:
        if number != self._attempts:
            return
        self._attempts += 1
        if is_success:
            self._owner.unacknowledged.remove(self)
        else:
            self._world.after(min(2**number / 4, 300), self.attempt)

    def _handle(self) -> bool:
        world, body = self._world, json.dumps(self.body).encode()
        world.note(f"{self._function} gets {body[:70]!r}")
        environ = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        try:
            if self._function == "subscription":
                return self._owner.close_window(**json.loads(body))
            return _HANDLERS[self._function](self._owner.app, Request(environ)).status_code == 200
        except (Death, TransientError):
            return False
        except Exception as error:
            world.require(False, f"{self._function} raised {error!r}")
            return True
