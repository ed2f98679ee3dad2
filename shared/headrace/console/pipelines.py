"""The pages of pipelines, and starting their runs."""

import secrets
from datetime import date

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from headrace.console.context import Console
from headrace.core.errors import NotFound, UsageError
from headrace.core.ids import digest
from headrace.engine import control
from headrace.manifest.params import coerce, of_texts
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Plan
from headrace.project.folder import invalid_in
from headrace.project.invalid import PipelineHasErrors
from headrace.state.runs import RunIndex
from headrace.triggers.backfill import Backfill
from headrace.triggers.manual import manual_run
from headrace.triggers.markers import folder_of
from headrace.triggers.runs import event_run_id

# How many runs the overview shows of each pipeline, and a pipeline's own page.
_GLANCED, _PLOTTED = 10, 30


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("pipelines", __name__), console.app.services
    index = RunIndex(services)

    @blueprint.get("/")
    def overview() -> str:
        manifest = console.app.manifest()
        pipelines = manifest.pipelines
        runs = console.views(run for name in pipelines for run in index.recent(name, _GLANCED))
        return render_template(
            "pipelines.html",
            pipelines=pipelines.values(),
            recent={name: [run for run in runs if run.pipeline == name] for name in pipelines},
            slots=_GLANCED,
            invalid=list(invalid_in(manifest)),
            problems=console.laptop.project.problems() if console.laptop else [],
        )

    @blueprint.get("/pipelines/<name>")
    def one(name: str, refusal: str | None = None) -> str:
        pipeline = console.app.manifest().pipeline(name)
        upload = pipeline.triggers.upload
        return render_template(
            "pipeline.html",
            pipeline=pipeline,
            runs=console.views(index.recent(name, _PLOTTED)),
            slots=_PLOTTED,
            folder=folder_of(compile_pattern(upload.match).prefix) if upload else "",
            refusal=refusal,
            once=secrets.token_hex(8),
        )

    @blueprint.post("/pipelines/<name>/run")
    def run(name: str) -> ResponseReturnValue:
        plan = console.app.manifest().pipeline(name).plan
        day = _date("date") if request.form.get("date") else None
        wanted = manual_run(services, plan, day=day, params=_params(plan))
        # A double click sends the same form twice, and starts one run.
        run_id = event_run_id(services, plan, "manual", digest(request.form.to_dict()))
        control.start(services, replace(wanted, id=run_id))
        return redirect(url_for("runs.one", run_id=run_id), 303)

    @blueprint.post("/pipelines/<name>/backfill")
    def backfill(name: str) -> ResponseReturnValue:
        plan, form = console.app.manifest().pipeline(name).plan, request.form
        dates = Backfill(
            services, plan, _date("from"), _date("to"), _params(plan), {}, notify="notify" in form
        )
        if "stop" in form:
            target = url_for("runs.listing", pipeline=name, stopped=len(dates.cancel()))
        else:
            run_ids = dates.start(again="again" in form)
            target = url_for("runs.listing", pipeline=name, dates=len(run_ids))
        return redirect(target, 303)

    @blueprint.errorhandler(UsageError)
    def refused(error: UsageError) -> ResponseReturnValue:
        """The form again, with what was typed."""
        if isinstance(error, NotFound) or not request.view_args:
            return render_template("error.html", message=error, status=404), 404
        if isinstance(error, PipelineHasErrors):
            return render_template("error.html", message=error, status=409), 409
        return one(request.view_args["name"], str(error)), 400

    return blueprint


def _params(plan: Plan) -> dict[str, object]:
    given = {name: text for name in plan.params if (text := request.form.get(f"param:{name}"))}
    return of_texts(plan.params, given)


def _date(field: str) -> date:
    try:
        return date.fromisoformat(coerce("date", request.form.get(field, "")))
    except ValueError as error:
        raise UsageError(f"{field.title()}: {error}") from None
