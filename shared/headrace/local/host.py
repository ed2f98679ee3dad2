"""Everything that GCP would run for a project, in this process and one child."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from headrace.core.logs import log
from headrace.engine.sweeper import sweep
from headrace.handlers.app import App
from headrace.local.bigquery.process import EmbeddedBigQuery, embedded_bigquery
from headrace.local.dispatcher import Dispatcher
from headrace.local.held_events import HeldEvents
from headrace.local.scheduler import Scheduler
from headrace.local.step_logs import StepLogs
from headrace.local.tables import seed_tables
from headrace.local.watcher import Watcher
from headrace.local.workspace import Workspace

SWEEP_SECONDS = 300
WATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Host:
    app: App
    urls: dict[str, str]
    # Raises if the host can no longer make progress.
    check: Callable[[], None]
    is_idle: Callable[[], bool]


@contextmanager
def run_bigquery(workspace: Workspace) -> Iterator[tuple[App, EmbeddedBigQuery]]:
    """The caller holds the workspace's claim to host."""
    with embedded_bigquery(workspace.folder) as bigquery:
        app = workspace.app(bigquery.url)
        seed_tables(workspace, app.services)
        yield app, bigquery


@contextmanager
def run_host(workspace: Workspace, *, port: int = 0, is_dev: bool = False) -> Iterator[Host]:
    """The caller holds the workspace's claim to host. Only `dev` looks for work by itself."""
    stopped = threading.Event()

    def repeat(action: Callable[[], object], seconds: float) -> None:
        while not stopped.is_set():
            try:
                action()
            except Exception:
                log.exception("A background task of the local host failed.")
            stopped.wait(seconds)

    def in_background(target: Callable[..., None], *arguments: object) -> None:
        threading.Thread(target=target, args=arguments, daemon=True).start()

    with ExitStack() as stack:
        app, bigquery = stack.enter_context(run_bigquery(workspace))
        # Slow to import. BigQuery starts meanwhile, and a command that only joins a host is spared.
        from headrace.local.web import function_apps, local_console, mounted, serving

        functions = function_apps(app)
        stack.enter_context(StepLogs(workspace).kept())
        console = local_console(workspace, app) if is_dev else None
        last = workspace.folder / "console" / "port" if is_dev else None
        url = stack.enter_context(serving(mounted(functions, console), port, last))
        urls = {name: f"{url}/{name}" for name in functions}
        dispatcher = Dispatcher(workspace.outbox, urls)
        stack.enter_context(workspace.offering(bigquery.url))
        stack.callback(stopped.set)
        in_background(dispatcher.run, stopped)
        held = HeldEvents(app)
        # First here, so that a command does not take itself for idle before they are released.
        held.review()
        in_background(repeat, held.review, WATCH_SECONDS)

        def tick() -> None:
            now = int(time.time())
            workspace.outbox.enqueue(f"sweep-{now // SWEEP_SECONDS}", {"sweep": True})
            workspace.outbox.enqueue(f"daily-{now // 86_400}", {"daily": True, "is_watched": True})

        if is_dev:
            in_background(repeat, tick, SWEEP_SECONDS)
            in_background(repeat, Watcher(workspace).scan, WATCH_SECONDS)
            in_background(repeat, Scheduler(app, workspace.outbox).fire, WATCH_SECONDS)
            bigquery.wait_until_ready()
        else:
            # Not the sweep's task, which would also tell people of files that this laptop lacks.
            in_background(repeat, lambda: sweep(app.services), SWEEP_SECONDS)
        others = {"bigquery": bigquery.url} | ({"console": url} if console else {})
        yield Host(app, urls | others, bigquery.check, dispatcher.is_idle)
