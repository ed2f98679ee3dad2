"""The command that sends messages."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from headrace.cli.output import progress
from headrace.cli.session import Session, deployable, here, report_held, require_dev, running
from headrace.cli.starting import pairs
from headrace.core.errors import NotFound, UsageError
from headrace.local.workspace import LocalServices
from headrace.manifest.plan import EVENTS_BUCKET, Manifest
from headrace.ports.objects import ObjectInfo
from headrace.ports.publisher import ID_ATTRIBUTE, MAX_BYTES, Message, Publisher
from headrace.ports.services import Services
from headrace.project.folder import invalid_in
from headrace.spec.base import suggest
from headrace.triggers import message, upload

_AT_ONCE = 5_000
# Pub/Sub closes a file about when its window ends, and not on the second.
_MARGIN_SECONDS = 30


@deployable
def publish(
    topic: str,
    body: Annotated[str | None, typer.Argument(metavar="JSON")] = None,
    file: Annotated[Path | None, typer.Option(help="Send each line of a JSON Lines file.")] = None,
    attribute: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="An attribute of each message.")
    ] = None,
    id_field: Annotated[
        str | None, typer.Option(help="The field of each body that holds the event's id.")
    ] = None,
) -> None:
    """Publish a message, or a file of them, and wait for the runs that they cause."""
    project, attributes = here(), pairs("--attribute", attribute)
    manifest = project.manifest()
    waiting = [each for each in invalid_in(manifest).values() if each.may_listen(topic)]
    if topic not in (known := message.topics(manifest)):
        require_dev(project, waiting)
    if topic not in known and not waiting:
        raise NotFound(f'No pipeline listens to the topic "{topic}". {suggest(topic, known)}')
    if file and body is not None:
        raise UsageError("Give either a body or --file.")
    if file and ID_ATTRIBUTE in attributes:
        raise UsageError("With one id, all lines would count as one event. Use --id-field.")

    def bodies() -> Iterator[tuple[bytes, str]]:
        return _with_ids(_lines(file) if file else [(body or "{}").encode()], id_field)

    # All are looked at first, so that a bad line stops the command before any is sent.
    if not (count := sum(1 for _ in bodies())):
        raise UsageError(f"{file} has no lines to send.")
    with running(project) as session:
        services, run_ids = session.app.services, list[str]()
        for some in itertools.batched(bodies(), _AT_ONCE, strict=False):
            messages = [
                Message(data, {ID_ATTRIBUTE: key or services.clock.token(), **attributes})
                for data, key in some
            ]
            run_ids += _send(services, manifest, topic, messages)
        if file:
            progress(f"Published {count:,} message{'s' * (count != 1)}.")
        report_held("The message", waiting)
        run_ids += _batches(session, manifest, topic)
        session.finish(list(dict.fromkeys(run_ids)))


def _lines(file: Path) -> Iterator[bytes]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            yield from (line.strip().encode() for line in lines if not line.isspace())
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8. Save it in that encoding.") from None


def _with_ids(bodies: Iterable[bytes], field: str | None) -> Iterator[tuple[bytes, str]]:
    for number, data in enumerate(bodies, 1):
        if len(data) > MAX_BYTES:
            raise UsageError(f"Message {number} is over {MAX_BYTES:,} bytes. Nothing was sent.")
        key = None
        with suppress(msgspec.MsgspecError, RecursionError):
            key = msgspec.json.decode(data, type=dict).get(field) if field else None
        if field and (type(key) not in (str, int) or not 0 < len(str(key)) <= 256):
            raise UsageError(
                f'Message {number} has no text or whole number in "{field}". Nothing was sent.'
            )
        yield data, str(key) if field else ""


def _send(
    services: Services, manifest: Manifest, topic: str, messages: Sequence[Message]
) -> Iterator[str]:
    services.use(Publisher).publish_all(topic, messages)
    # The pushes are on their way too. Whichever comes first starts the same runs.
    for data, attributes in messages if topic in message.pushed_topics(manifest) else ():
        key = attributes[ID_ATTRIBUTE]
        yield from message.accept(services, manifest, topic, key, data, services.clock.now())


def _batches(session: Session, manifest: Manifest, topic: str) -> list[str]:
    """The runs of the windows that have the messages."""
    services = session.app.services
    windows = {
        name: window
        for name, pipeline in manifest.pipelines.items()
        if (window := pipeline.triggers.subscriptions.get(topic))
    }
    if not windows:
        return []
    if isinstance(services, LocalServices):
        from headrace.local.subscriptions import Subscription  # slow to import

        for name in windows:
            Subscription(services, name).close()
    else:
        progress(f"Pub/Sub gathers {topic} for {max(windows.values())} s. Waiting for that.")
        time.sleep(max(windows.values()) + _MARGIN_SECONDS)
    files = [file for name in windows for file in _files_since(services, name, session.began)]
    if not files:
        raise UsageError(
            "The messages were published, and Pub/Sub has written no file yet. Do not send them "
            f"again. If no run comes, try: {services.deployment.command('doctor')}"
        )
    return upload.accept_now(services, manifest, sorted(files, key=lambda file: file.created))


def _files_since(services: Services, pipeline: str, began: datetime) -> Iterator[ObjectInfo]:
    """A file's name begins with the time at which it was opened."""
    bucket, day = services.deployment.bucket(EVENTS_BUCKET), (began - timedelta(hours=1)).date()
    while day <= services.clock.now().date():
        found = services.objects.list(bucket, f"{pipeline}/{day}")
        yield from (file for file in found if file.created >= began)
        day += timedelta(days=1)
