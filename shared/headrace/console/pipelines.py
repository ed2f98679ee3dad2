"""The pages of pipelines, and starting their runs."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from headrace.console.context import Console
from headrace.console.forms import date_in, params_in
from headrace.core.errors import UsageError
from headrace.core.ids import digest, pipeline_of
from headrace.engine import control
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Pipeline
from headrace.project.folder import invalid_in
from headrace.state.records import Status
from headrace.state.runs import RunIndex
from headrace.state.views import RunView
from headrace.triggers.backfill_requests import Progress, progress_of, requests_of
from headrace.triggers.manual import manual_run
from headrace.triggers.markers import folder_of
from headrace.triggers.runs import event_run_id
from headrace.triggers.tables import Readiness, waiting_dates

# How many runs the overview shows of each pipeline, and a pipeline's own page.
_GLANCED, _PLOTTED = 10, 30
_FAILURES_SINCE = timedelta(days=7)
_BACKFILLS, _AWAITED_DATES = 5, 30


@dataclass
class Standing:
    """How a pipeline is doing."""

    runs: list[RunView]
    # Those of the last days that nobody has retried with success, and the newest of them.
    failures: int
    last_failure: RunView | None
    backfills: list[Progress]
    waiting: list[Readiness]


def pages(console: Console) -> Blueprint:
    blueprint = Blueprint("pipelines", __name__)

    @blueprint.get("/")
    def overview() -> str:
        manifest, active = console.app.manifest(), set(RunIndex(console.app.services).active())
        return render_template(
            "pipelines.html",
            pipelines=manifest.pipelines.values(),
            standings={
                name: _standing(console, name, pipeline, _GLANCED, active, all_backfills=False)
                for name, pipeline in manifest.pipelines.items()
            },
            slots=_GLANCED,
            invalid=list(invalid_in(manifest)),
            problems=console.laptop.project.problems() if console.laptop else [],
        )

    @blueprint.get("/pipelines/<name>")
    def one(name: str) -> ResponseReturnValue:
        page = pipeline_page(console, name)
        return page, 409 if name in invalid_in(console.app.manifest()) else 200

    @blueprint.post("/pipelines/<name>/run")
    def run(name: str) -> ResponseReturnValue:
        services, pipeline = console.app.services, console.app.manifest().pipeline(name)
        if _needs_a_file(pipeline):
            raise UsageError(f"{name} loads the file that starts it. Upload one instead.")
        day = date_in("date") if request.form.get("date") else None
        wanted = manual_run(services, pipeline.plan, day=day, params=params_in(pipeline.plan))
        # A double click sends the same form twice, and starts one run.
        run_id = event_run_id(services, pipeline.plan, "manual", digest(request.form.to_dict()))
        control.start(services, replace(wanted, id=run_id))
        return redirect(url_for("runs.one", run_id=run_id), 303)

    return blueprint


def pipeline_page(console: Console, name: str, refusal: str | None = None) -> str:
    """Also for one that has errors, or has left the project and still has runs."""
    manifest, index = console.app.manifest(), RunIndex(console.app.services)
    known, active = manifest.pipelines.get(name), set(index.active())
    standing = _standing(console, name, known, _PLOTTED, active, all_backfills=True)
    invalid = invalid_in(manifest).get(name)
    is_gone = name not in manifest.pipelines and (invalid or standing.runs)
    pipeline = None if is_gone else manifest.pipeline(name)
    upload = pipeline.triggers.upload if pipeline and not pipeline.triggers.is_batched else None
    return render_template(
        "pipeline.html",
        name=name,
        pipeline=pipeline,
        invalid=invalid,
        standing=standing,
        slots=_PLOTTED,
        upload=upload,
        folder=folder_of(compile_pattern(upload.match).prefix) if upload else "",
        can_run=pipeline and not _needs_a_file(pipeline),
        refusal=refusal,
        once=secrets.token_hex(8),
    )


def _needs_a_file(pipeline: Pipeline) -> bool:
    loads = (step for step in pipeline.plan.steps if step.kind == "load")
    return bool(pipeline.triggers.upload) and any("from" not in step.settings for step in loads)


def _standing(
    console: Console,
    name: str,
    pipeline: Pipeline | None,
    shown: int,
    active: set[str],
    *,
    all_backfills: bool,
) -> Standing:
    services = console.app.services
    index = RunIndex(services)
    runs = console.views(index.recent(name, shown))
    ends = index.ends(name, services.clock.now() - _FAILURES_SINCE)
    failed = [run.id for run in runs if run.state is Status.FAILED]
    failed += [run for run, end in ends.items() if end is Status.FAILED and run not in active]
    is_busy = any(name.startswith(pipeline_of(run)) for run in active)
    asked = islice(requests_of(services, name), _BACKFILLS) if all_backfills or is_busy else ()
    backfills = [progress_of(services, each) for each in asked]
    return Standing(
        runs,
        len(set(failed)),
        next(iter(console.views(failed[:1])), None),
        [each for each in backfills if all_backfills or each.is_active],
        list(waiting_dates(services, pipeline, _AWAITED_DATES)) if pipeline else [],
    )
