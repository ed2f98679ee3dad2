from flask import Request, Response

from headrace.handlers.app import App
from headrace.handlers.serving import MalformedEvent, Push, acknowledged, dropped, read_push
from headrace.ports.publisher import ID_ATTRIBUTE
from headrace.triggers import message, schedule


def handle(app: App, request: Request) -> Response:
    try:
        _accept(app, request.path, read_push(request.headers, request.get_data()))
    except MalformedEvent as error:
        return dropped(error)
    return acknowledged()


def _accept(app: App, path: str, push: Push) -> None:
    manifest = app.manifest()
    topic = _topic(app, path, push)
    if topic is not None:
        key = push.attributes.get(ID_ATTRIBUTE) or push.id
        message.accept(app.services, manifest, topic, key, push.data, push.published)
    # Only here, so that whoever may publish to a user's topic cannot fire schedules too.
    elif name := push.attributes.get(schedule.PIPELINE_ATTRIBUTE):
        schedule.accept(app.services, manifest, name, push.published)
    else:
        raise MalformedEvent("It names no topic. Have its subscription push to /topics/NAME.")


def _topic(app: App, path: str, push: Push) -> str | None:
    """A push does not name its topic. The path does, or else its source or subscription."""
    if path.startswith("/topics/"):
        return path.removeprefix("/topics/")
    if path == "/schedules":
        return None
    deployment = app.services.deployment
    for topic in sorted(message.pushed_topics(app.manifest())):
        if push.origin.endswith((f"/{topic}", deployment.topic(topic))):
            return topic
    return None
