from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec
from flask import Request, Response

from headrace.core.errors import BadInput, NotFound, UsageError
from headrace.core.logs import log
from headrace.engine.step import StepContext
from headrace.engine.sweeper import sweep
from headrace.engine.worker import advance
from headrace.handlers.app import App
from headrace.handlers.serving import acknowledged
from headrace.orchestrated.gate import OrchestratorGate
from headrace.ports.warehouse import TableRef
from headrace.steps import make_step
from headrace.triggers import daily, missed, tables
from headrace.triggers.markers import Markers
from headrace.triggers.windows import Window

_Second = Annotated[int, msgspec.Meta(ge=-(10**10), le=10**11)]


class _Task(msgspec.Struct):
    # A run's wake-up.
    run: str = ""
    number: int = 0
    # Cloud Scheduler's ticks.
    sweep: bool = False
    daily: bool = False
    # A folder on a laptop is watched, and its files' times say little, so it gets no rescan.
    is_watched: bool = False
    expire: bool = False
    # Work on a pipeline's uploads: a rescan, or the sealing of a window or a folder.
    pipeline: str = ""
    rescan: bool = False
    window: tuple[_Second, _Second] | None = None
    folder: str = ""
    # With `pipeline`: a write to a table that it waits for.
    write: tables.Write | None = None


def handle(app: App, request: Request) -> Response:
    try:
        task = msgspec.json.decode(request.get_data(), type=_Task)
    except msgspec.MsgspecError as error:
        log.error("The task is dropped: %s.", error, extra={"event": "event_malformed"})
        return acknowledged()
    try:
        _perform(app, task)
    except (NotFound, BadInput) as error:
        log.warning("The task is dropped. %s", error)
    return acknowledged()


def _perform(app: App, task: _Task) -> None:
    services = app.services
    if task.sweep:
        sweep(services)
        _alert_of_missing_files(app)
        missed.activate(services, app.manifest())
    elif task.daily:
        daily.begin_pass(services, app.manifest(), rescan=not task.is_watched)
    elif task.expire:
        daily.expire(services)
    elif task.pipeline:
        manifest = app.manifest()
        pipeline = manifest.pipeline(task.pipeline)
        if task.rescan:
            missed.rescan(services, manifest, pipeline)
        elif task.write:
            tables.accept(services, pipeline, task.write)
        elif task.window:
            Window(services, pipeline, task.window).seal()
        else:
            Markers(services, pipeline).seal([task.folder])
    else:
        steps, on_write = app.make_step or make_step, partial(_announce_write, app)
        advance(services, steps, OrchestratorGate(), task.run, task.number, on_write)
        _alert_if_failed(app, task.run)


def _announce_write(app: App, context: StepContext, table: TableRef) -> None:
    # On a laptop, runs go on with their frozen plans while the project has errors.
    with suppress(UsageError):
        tables.announce(app.manifest(), context, table)


def _alert_if_failed(app: App, run_id: str) -> None:
    try:
        manifest = app.manifest()
    except UsageError:
        # On a laptop, runs go on with their frozen plans while the project has errors.
        return
    if manifest.alerts:
        # Imported on use, so that a project without alerts does not pay for them.
        from headrace.alerts.failures import alert_if_failed

        alert_if_failed(app.services, manifest, run_id)


def _alert_of_missing_files(app: App) -> None:
    if (manifest := app.manifest()).alerts:
        from headrace.alerts.silence import check_silence

        check_silence(app.services, manifest)
