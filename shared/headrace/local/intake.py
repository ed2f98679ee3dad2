"""What happens before each function on a laptop, where a pipeline may have errors."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import cast

from flask import Flask, Response, g, has_app_context, request
from werkzeug.exceptions import ServiceUnavailable

from headrace.handlers.api.responses import problem
from headrace.handlers.app import App
from headrace.handlers.on_webhook import pipeline_in
from headrace.handlers.serving import (
    EXTENSION,
    MalformedEvent,
    acknowledged,
    read_push,
    read_upload,
)
from headrace.local.held_events import HeldEvents, Message, Task, Tick, Upload
from headrace.local.subscriptions import CLOSING, Subscription
from headrace.local.workspace import LocalServices
from headrace.manifest.plan import Manifest
from headrace.ports.publisher import ID_ATTRIBUTE
from headrace.project.folder import invalid_in
from headrace.triggers.message import pushed_topics
from headrace.triggers.schedule import PIPELINE_ATTRIBUTE
from headrace.triggers.upload import accept_now, concerned

_MINUTE = timedelta(minutes=1)


class Intake:
    """Holds what an invalid pipeline would miss. A check that responds ends the request."""

    def __init__(self, app: App) -> None:
        self._app, self._held = app, HeldEvents(app)

    def attach(self, name: str, function: Flask) -> None:
        checks: dict[str, Callable[[], Response | None]] = {
            "on_upload": self._upload,
            "on_message": self._message,
            "on_request": self._request,
            "on_webhook": self._webhook,
            "worker": self._task,
        }

        def before() -> Response | None:
            # The function itself reports a malformed event.
            with suppress(MalformedEvent):
                return checks[name]()
            return None

        function.before_request(before)
        function.extensions[EXTENSION] = App(self._app.services, self._manifest)

    def _manifest(self) -> Manifest:
        """One for a whole request, or an edit in the middle of it could lose the event."""
        if not has_app_context():
            return self._app.manifest()
        if "manifest" not in g:
            g.manifest = self._app.manifest()
        manifest: Manifest = g.manifest
        return manifest

    def _upload(self) -> Response | None:
        manifest = self._manifest()
        invalid = invalid_in(manifest).values()
        version = read_upload(request.headers, request.get_data()) if invalid else None
        if version is None:
            return None
        meant = [each for each in invalid if each.may_take(version.bucket, version.name)]
        # Also for one whose trigger does not match, since the fix may be to the trigger.
        for pipeline in invalid:
            self._held.hold(pipeline, Upload(version), version.uri if pipeline in meant else None)
        # The function would say that no pipeline matches it.
        is_only_held = meant and not concerned(self._app.services, manifest, version)
        return acknowledged() if is_only_held else None

    def _message(self) -> Response | None:
        manifest = self._manifest()
        if not (invalid := invalid_in(manifest)):
            return None
        push = read_push(request.headers, request.get_data())
        is_named = request.path.startswith("/topics/")
        topic = request.path.removeprefix("/topics/") if is_named else push.origin.split("/")[-1]
        name = push.attributes.get(PIPELINE_ATTRIBUTE)
        readable = (each.triggers for each in invalid.values() if each.triggers)
        known = pushed_topics(manifest).union(*(each.subscriptions for each in readable))
        # As in the function, a message on a user's topic fires no schedule.
        if name and not is_named and topic not in known:
            if name not in invalid:
                return None
            tick = Tick(push.published - _MINUTE, push.published)
            self._held.hold(invalid[name], tick, f"the tick of {push.published:%H:%M} UTC")
            return acknowledged()
        key = push.attributes.get(ID_ATTRIBUTE) or push.id
        event = Message(topic, key, push.data, push.published)
        for pipeline in invalid.values():
            description = f"message {key:.80} on {topic:.200}"
            self._held.hold(pipeline, event, description if pipeline.may_listen(topic) else None)
        return None if topic in pushed_topics(manifest) else acknowledged()

    def _request(self) -> Response | None:
        route = re.fullmatch(r"/pipelines/([^/]+)/runs", request.path)
        if route and (pipeline := invalid_in(self._manifest()).get(route[1])):
            detail = f"{pipeline.refusal()}\nNo run was started. Send the request again then."
            return problem(ServiceUnavailable(detail, retry_after=5))
        return None

    def _webhook(self) -> Response | None:
        if pipeline_in(request.path) in invalid_in(self._manifest()):
            return problem(ServiceUnavailable("The pipeline has errors.", retry_after=5))
        return None

    def _task(self) -> Response | None:
        body = request.get_json(force=True, silent=True)
        if isinstance(body, dict) and CLOSING in body:
            services = cast(LocalServices, self._app.services)
            # On GCP a window may give several files, which are gathered for one window more.
            if file := Subscription(services, str(body[CLOSING])).close():
                accept_now(services, self._manifest(), [file])
            return acknowledged()
        name = body.get("pipeline") if isinstance(body, dict) else None
        if isinstance(name, str) and (pipeline := invalid_in(self._manifest()).get(name)):
            task = dict(body or {})
            what = "a write to a table" if "write" in task else "a batch of uploads"
            self._held.hold(pipeline, Task(task), what)
            return acknowledged()
        return None
