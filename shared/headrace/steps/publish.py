"""The `publish` step."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import msgspec
from pydantic import Field

from headrace.core.errors import BadInput
from headrace.engine.step import Done, Outcome, StepContext
from headrace.manifest.plan import Requirements
from headrace.ports.publisher import ID_ATTRIBUTE, MAX_ATTRIBUTE_BYTES, MAX_BYTES, Publisher
from headrace.spec.base import TopicName, named
from headrace.spec.fields import Template, TemplatedValue
from headrace.spec.kinds import Repeat
from headrace.steps.base import BaseStep

# Pub/Sub takes 10 MB in a request, which over REST holds the data in base 64.

_AttributeName = Annotated[
    str,
    named(
        r"(?!goog|headrace-)[ -~]{1,256}",
        "an attribute's name is ASCII, and starts with neither goog nor headrace-",
    ),
]


class Publish(BaseStep):
    """Publish a JSON message to a Pub/Sub topic."""

    repeat: ClassVar[Repeat] = Repeat.ACTS_AGAIN

    topic: TopicName
    data: TemplatedValue = {}
    """The body, sent as JSON."""
    attributes: Annotated[dict[_AttributeName, Template], Field(max_length=99)] = {}

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return Requirements(
            topics=frozenset({self.topic}),
            apis=frozenset({"pubsub.googleapis.com"}),
            packages=frozenset({"google-cloud-pubsub"}),
        )

    def advance(self, context: StepContext) -> Outcome:
        data = msgspec.json.encode(context.evaluate(self.data))
        if len(data) > MAX_BYTES:
            raise BadInput(
                f"The message is over {MAX_BYTES:,} bytes. Export the data, and send its name."
            )
        attributes = {name: context.render(value) for name, value in self.attributes.items()}
        for name, value in attributes.items():
            if len(value.encode()) > MAX_ATTRIBUTE_BYTES:
                raise BadInput(f"Attribute {name} is over 1,024 bytes. Send it in `data`.")
        attributes[ID_ATTRIBUTE] = context.effect_id
        context.services.use(Publisher).publish(self.topic, data, attributes)
        return Done({"id": context.effect_id})
