import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from headrace.local.outbox import push_body
from headrace.local.workspace import LocalServices
from headrace.ports.publisher import Message
from headrace.project.folder import invalid_in


class LocalTopics:
    """Hands messages to their subscriptions, and keeps a copy in `topics/NAME.jsonl` to look at."""

    def __init__(self, services: LocalServices) -> None:
        self._services, self._workspace, self._clock = services, services.workspace, services.clock

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> str:
        return self.publish_all(topic, [Message(data, attributes)])[0]

    def publish_all(self, topic: str, messages: Sequence[Message]) -> list[str]:
        ids, now = [self._clock.token() for _ in messages], self._clock.now()
        manifest = self._workspace.project.manifest()
        listeners = {name: each.triggers for name, each in invalid_in(manifest).items()}
        listeners |= {name: each.triggers for name, each in manifest.pipelines.items()}
        windows = {
            name: triggers.subscriptions[topic]
            for name, triggers in listeners.items()
            if triggers and topic in triggers.subscriptions
        }
        for name, window in windows.items():
            if window:
                self._batch(name, window, dict(zip(ids, messages, strict=True)), now)
        # A pipeline whose trigger cannot be read may want them too.
        if not windows or None in windows.values() or None in listeners.values():
            for message_id, (data, attributes) in zip(ids, messages, strict=True):
                body = push_body(message_id, data, attributes, topic, now)
                self._workspace.outbox.post("on_message", message_id, body)
        folder = self._workspace.folder / "topics"
        folder.mkdir(exist_ok=True)
        with (folder / f"{topic}.jsonl").open("a", encoding="utf-8") as copies:
            for data, attributes in messages:
                copy = {
                    "data": data.decode(errors="backslashreplace"),
                    "attributes": {**attributes},
                }
                copies.write(json.dumps(copy, ensure_ascii=False) + "\n")
        return ids

    def _batch(self, name: str, window: int, by_id: Mapping[str, Message], now: datetime) -> None:
        from headrace.files.events import Event  # slow to import
        from headrace.local.subscriptions import Subscription

        events = (Event(key, now, dict(each.attributes), each.data) for key, each in by_id.items())
        Subscription(self._services, name).add(events, window)
