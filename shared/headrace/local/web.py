"""The functions, served by functions-framework, and the console, on one loopback port."""

import logging
import re
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import functions_framework
from werkzeug.exceptions import Forbidden, NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

from headrace.console.context import Laptop
from headrace.console.site import create_console
from headrace.core.assets import asset
from headrace.core.errors import UsageError
from headrace.handlers.app import FUNCTIONS, WEBHOOK_FUNCTION, App
from headrace.local.intake import Intake
from headrace.local.step_logs import StepLogs
from headrace.local.workspace import Workspace

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)


def function_apps(app: App) -> Mapping[str, WSGIApplication]:
    apps, intake = {}, Intake(app)
    for name in (*FUNCTIONS, WEBHOOK_FUNCTION):
        main = asset(f"functions/{name}/main.py")
        apps[name] = functions_framework.create_app(name, str(main), "http")
        intake.attach(name, apps[name])
    return apps


def local_console(workspace: Workspace, app: App) -> WSGIApplication:
    laptop = Laptop(workspace.project, workspace.buckets, StepLogs(workspace).tail)
    return create_console(app, laptop, workspace.folder / "console")


def mounted(
    functions: Mapping[str, WSGIApplication], console: WSGIApplication | None
) -> WSGIApplication:
    """Each function under its name, and the console at every other path."""

    def at_root(function: WSGIApplication) -> WSGIApplication:
        # Flask would redirect /worker to /worker/, and no sender of events follows a redirect.
        return lambda environ, start: function(
            environ | {"PATH_INFO": environ["PATH_INFO"] or "/"}, start
        )

    mounts = {f"/{name}": at_root(function) for name, function in functions.items()}
    return DispatcherMiddleware(console or NotFound(), mounts)


def _loopback_only(site: WSGIApplication) -> WSGIApplication:
    """Any web page can make a browser post to this port, or point its own name at it."""

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        own_origin = f"http://{host}"
        if not _LOOPBACK.fullmatch(host) or environ.get("HTTP_ORIGIN", own_origin) != own_origin:
            refusal = Forbidden("Only this machine's own pages and programs may call Headrace.")
            return refusal(environ, start_response)
        return site(environ, start_response)

    return guarded


@contextmanager
def serving(site: WSGIApplication, port: int, last: Path | None = None) -> Iterator[str]:
    """Serve in the background, and return the URL.

    Port 0 takes any free one. It prefers the one in the file `last`, so that open pages go on.
    """
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener = None
    if last and not port:
        with suppress(OSError, ValueError, OverflowError):
            listener = socket.create_server(("127.0.0.1", int(last.read_text())), backlog=512)
    try:
        listener = listener or socket.create_server(("127.0.0.1", port), backlog=512)
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used: {error.strerror}. Try --port 0.") from None
    with listener:
        port = listener.getsockname()[1]
        if last:
            last.parent.mkdir(parents=True, exist_ok=True)
            last.write_text(str(port))
        server = make_server(
            "127.0.0.1", port, _loopback_only(site), threaded=True, fd=listener.fileno()
        )
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.shutdown()
