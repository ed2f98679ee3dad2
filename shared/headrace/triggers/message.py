"""The runs that a message on a user's topic asks for."""

from datetime import datetime

from msgspec.structs import replace

from headrace.core.errors import UsageError
from headrace.core.logs import log
from headrace.manifest import params
from headrace.manifest.plan import Manifest, Pipeline
from headrace.ports.services import Services
from headrace.triggers.runs import begin, new_run


def topics(manifest: Manifest) -> set[str]:
    triggers = (pipeline.triggers.message for pipeline in manifest.pipelines.values())
    return {trigger.topic for trigger in triggers if trigger}


def pushed_topics(manifest: Manifest) -> set[str]:
    """Those of which each message is a run, the webhooks' among them."""
    return {
        topic
        for pipeline in manifest.pipelines.values()
        for topic, window in pipeline.triggers.subscriptions.items()
        if not window
    }


def kind_of(pipeline: Pipeline, topic: str) -> str:
    webhook = pipeline.triggers.webhook
    return "webhook" if webhook and webhook.topic == topic else "message"


def accept(
    services: Services, manifest: Manifest, topic: str, key: str, body: bytes, published: datetime
) -> list[str]:
    """Start the runs of the message with this id, unless they exist, and return their ids."""
    ids = []
    for pipeline in manifest.pipelines.values():
        if topic not in pipeline.triggers.subscriptions or pipeline.triggers.is_batched:
            continue
        kind = kind_of(pipeline, topic)
        run = new_run(services, pipeline.plan, kind, f"{topic}/{key}", logical_time=published)
        try:
            run = replace(run, params=params.of_message(pipeline.plan.params, body))
        except UsageError as error:
            # A failed run is seen and alerted on, where a dropped message would not be.
            refusal = f"Message {key:.80} on {topic} does not fit. {error}"
            run = replace(run, refusal=refusal, body=body)
        begin(services, run, f"message {key:.80} on {topic}")
        ids.append(run.id)
    if not ids:
        log.info("No pipeline listens to the topic %.200s.", topic)
    return ids
