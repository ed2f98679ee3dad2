"""The runs that a message on a user's topic asks for."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from headrace.core.errors import UsageError
from headrace.core.logs import log
from headrace.manifest import params
from headrace.manifest.plan import Manifest, Param, find_all
from headrace.ports.services import Services
from headrace.triggers.runs import begin, new_run

_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=params.json_number)


def topics(manifest: Manifest) -> set[str]:
    triggers = (pipeline.triggers.message for pipeline in manifest.pipelines.values())
    return {trigger.topic for trigger in triggers if trigger}


def accept(
    services: Services, manifest: Manifest, topic: str, key: str, body: bytes, published: datetime
) -> list[str]:
    """Start the runs of the message with this id, unless they exist, and return their ids."""
    ids = []
    for pipeline in manifest.pipelines.values():
        if not pipeline.triggers.message or pipeline.triggers.message.topic != topic:
            continue
        run = new_run(services, pipeline.plan, "message", f"{topic}/{key}", logical_time=published)
        try:
            run = replace(run, params=_parameters(pipeline.plan.params, body))
        except UsageError as error:
            # A failed run is seen and alerted on, where a dropped message would not be.
            run = replace(run, refusal=f"Message {key:.80} on {topic} does not fit. {error}")
        begin(services, run, f"message {key:.80} on {topic}")
        ids.append(run.id)
    if not ids:
        log.info("No pipeline listens to the topic %.200s.", topic)
    return ids


def _parameters(declared: Mapping[str, Param], body: bytes) -> dict[str, Any]:
    try:
        given = _DECODER.decode(body) if body and declared else {}
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise UsageError(f"Its body must be a JSON object of parameters: {error}.") from None
    for name, param in declared.items():
        if param.required and given.get(name) is None and (path := _nested(given, name)):
            raise UsageError(
                f"Parameter {name} is required, and the body has it only as {path:.200}. Only a "
                "body's top-level fields become parameters, so have the publisher send it there."
            )
    # A topic has other readers, so its messages may say more than a pipeline asks.
    return params.resolve(declared, {name: given[name] for name in declared if name in given})


def _nested(body: dict[str, Any], name: str) -> str | None:
    """The path of a field below the top that is meant: order.id, for `id` or for `order_id`."""
    paths = (list(map(str, at)) for at, _ in find_all(object, body) if len(at) > 1)
    with suppress(RecursionError):
        return next((".".join(p) for p in paths if name in (p[-1], "_".join(p[-2:]))), None)
    return None
