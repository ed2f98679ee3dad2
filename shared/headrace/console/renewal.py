"""A deployment's console, made anew when the deployment has changed."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug.exceptions import BadGateway

from headrace.console.site import create_console
from headrace.core.errors import HeadraceError
from headrace.core.logs import redact
from headrace.handlers.app import App

_RECHECK_SECONDS = 60


class RenewingConsole:
    """`find` reads the deployment as it is now."""

    def __init__(self, app: App, find: Callable[[], App], home: Path) -> None:
        self._app, self._find, self._home = app, find, home
        self._site, self._read_at = create_console(app, None, home), time.monotonic()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # Before every change: a retry just after a deploy has to take the fixed pipeline.
        is_change = environ["REQUEST_METHOD"] == "POST"
        if is_change or time.monotonic() > self._read_at + _RECHECK_SECONDS:
            try:
                self._renew()
            except HeadraceError as error:
                return BadGateway(redact(str(error)))(environ, start_response)
        return self._site(environ, start_response)

    def _renew(self) -> None:
        old, new = self._app, self._find()
        if (new.manifest(), new.services.deployment) != (old.manifest(), old.services.deployment):
            self._app, self._site = new, create_console(new, None, self._home)
        self._read_at = time.monotonic()
