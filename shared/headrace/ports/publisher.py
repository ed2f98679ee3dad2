from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

# An attribute that stands in for a message's id, so that two copies count as one message.
ID_ATTRIBUTE = "headrace-id"
# A request may have 10 MB, and holds its messages in base 64.
MAX_BYTES = 7_000_000
MAX_ATTRIBUTE_BYTES = 1024


class Message(NamedTuple):
    data: bytes
    attributes: Mapping[str, str]


class Publisher(Protocol):
    """Pub/Sub."""

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> str:
        """Publish to the topic of this logical name, and return the message's id."""

    def publish_all(self, topic: str, messages: Sequence[Message]) -> list[str]:
        """The same for any number, in few requests."""
