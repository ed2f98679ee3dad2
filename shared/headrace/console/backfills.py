"""The page of a backfill, and starting, stopping and resuming one."""

import threading
from itertools import islice

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from headrace.console.context import Console
from headrace.console.forms import date_in, params_in
from headrace.core.errors import UsageError
from headrace.state.records import Status
from headrace.triggers import backfill
from headrace.triggers.backfill_requests import find_request, progress_of, request_id

_SHOWN = 100
# What needs attention comes first.
_ORDER = (
    Status.RUNNING,
    Status.WAITING,
    Status.FAILED,
    Status.SUCCEEDED,
    Status.SKIPPED,
    Status.CANCELLED,
    Status.QUEUED,
)


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("backfills", __name__), console.app.services

    def page_of(name: str, key: str) -> ResponseReturnValue:
        return redirect(url_for("backfills.one", name=name, key=key), 303)

    @blueprint.get("/pipelines/<name>/backfills/<key>")
    def one(name: str, key: str) -> str:
        progress = progress_of(services, find_request(services, name, key))
        states = list(zip(progress.request.run_ids, progress.states.values(), strict=True))
        shown = islice(
            (run for wanted in _ORDER for run, state in states if state is wanted), _SHOWN
        )
        runs = sorted(console.views(shown), key=lambda run: run.date)
        return render_template("backfill.html", progress=progress, runs=runs)

    @blueprint.post("/pipelines/<name>/backfill")
    def start(name: str) -> ResponseReturnValue:
        plan, form = console.app.manifest().pipeline(name).plan, request.form
        first, last = date_in("from"), date_in("to")
        dates = backfill.Backfill(
            services, plan, first, last, params_in(plan), {}, notify="notify" in form
        )
        if "stop" in form:
            if not dates.cancel():
                raise UsageError("No backfill with these dates and parameters is under way.")
            return redirect(url_for("pipelines.one", name=name), 303)
        return page_of(name, request_id(dates.start(again="again" in form)))

    @blueprint.post("/pipelines/<name>/backfills/<key>/stop")
    def stop(name: str, key: str) -> ResponseReturnValue:
        asked = find_request(services, name, key)
        if not progress_of(services, asked).is_active:
            raise UsageError("This backfill had already ended, so nothing was stopped.")
        threading.Thread(target=backfill.stop(services, asked), daemon=True).start()
        return page_of(name, key)

    @blueprint.post("/pipelines/<name>/backfills/<key>/resume")
    def resume(name: str, key: str) -> ResponseReturnValue:
        asked, plan = find_request(services, name, key), console.app.manifest().pipeline(name).plan
        progress = progress_of(services, asked)
        if progress.done == len(progress.states):
            raise UsageError("Every date has been done since, so nothing was resumed.")
        if gone := sorted(asked.variables.keys() - plan.vars.keys()):
            raise UsageError(f"{name} no longer has the variable {gone[0]}. Start a new backfill.")
        dates = backfill.Backfill(
            services,
            plan,
            *(asked.first, asked.last, asked.params, asked.variables),
            asked.concurrency,
            asked.notify,
        )
        return page_of(name, request_id(dates.start()))

    return blueprint
