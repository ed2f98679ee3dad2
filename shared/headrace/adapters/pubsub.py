import json
from collections.abc import Iterator, Mapping, Sequence

from google.pubsub_v1 import PublisherClient, PubsubMessage

from headrace.adapters.access import REQUEST_SECONDS, client_arguments
from headrace.adapters.failures import classified
from headrace.ports.publisher import MAX_BYTES, Message
from headrace.ports.services import Services

# What Pub/Sub takes in one request.
_MAX_MESSAGES = 1000


class PubSub:
    def __init__(self, services: Services) -> None:
        self._deployment = services.deployment
        # The plain client: the batching one sends from a thread, which gets no CPU after a request.
        arguments = client_arguments(services.deployment, "pubsub")
        self._client = PublisherClient(transport="rest", **arguments)

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> str:
        return self.publish_all(topic, [Message(data, attributes)])[0]

    def publish_all(self, topic: str, messages: Sequence[Message]) -> list[str]:
        path, ids = self._deployment.topic(topic), list[str]()
        for request in _requests(messages):
            with classified(f"publish to {path}"):
                response = self._client.publish(
                    topic=path, messages=request, retry=None, timeout=REQUEST_SECONDS
                )
            ids += response.message_ids
        return ids


def _requests(messages: Sequence[Message]) -> Iterator[list[PubsubMessage]]:
    request, size = list[PubsubMessage](), 0
    for data, attributes in messages:
        own = len(data) + len(json.dumps(dict(attributes))) + 100
        if request and (size + own > MAX_BYTES or len(request) == _MAX_MESSAGES):
            yield request
            request, size = [], 0
        request.append(PubsubMessage(data=data, attributes=dict(attributes)))
        size += own
    if request:
        yield request
