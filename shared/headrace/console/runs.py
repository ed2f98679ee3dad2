"""The pages of runs, and retrying and cancelling them."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from headrace.console.context import Console
from headrace.console.forms import date_in, refuse_if_stale
from headrace.core.errors import NotFound, UsageError
from headrace.core.logs import explorer_url
from headrace.corrections.again import repeated, retry_from
from headrace.engine import control
from headrace.engine.retry import plan_for, retry_run, steps_from
from headrace.spec.kinds import Repeat
from headrace.state.finding import SEARCHED, RunFilter, find_runs
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.state.views import view

_PAGE = 50
_STATES = {"active": [each for each in Status if not each.ended]} | {
    each.value: [each] for each in Status
}


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("runs", __name__), console.app.services

    def midnight(field: str, days_later: int = 0) -> datetime | None:
        if not request.args.get(field):
            return None
        if not 1970 < (day := date_in(field)).year < 2200:
            raise UsageError(f"{field.title()}: no run can be from the year {day.year}.")
        zone = ZoneInfo(console.app.manifest().timezone)
        return datetime.combine(day + timedelta(days_later), time(), zone)

    @blueprint.get("/runs")
    def listing() -> str:
        given = {key: request.args.get(key, "").strip() for key in ("pipeline", "from", "to", "q")}
        given["state"] = "active" if "active" in request.args else request.args.get("state", "")
        if not re.fullmatch(r"[\w-]{0,63}", given["pipeline"]):
            raise NotFound(f'There is no pipeline "{given["pipeline"]}".')
        if given["state"] and given["state"] not in _STATES:
            raise UsageError(f"A run's state is one of: {', '.join(_STATES)}.")
        wanted = RunFilter(
            pipeline=given["pipeline"] or None,
            states=_STATES.get(given["state"], ()),
            since=midnight("from"),
            until=midnight("to", days_later=1),
            text=given["q"][:200],
        )
        page = min(max(request.args.get("page", 1, type=int), 1), 10**6)
        runs = find_runs(services, wanted, (page - 1) * _PAGE, _PAGE + 1)
        return render_template(
            "runs.html",
            runs=runs[:_PAGE],
            given={key: value for key, value in given.items() if value},
            states=_STATES,
            searched=SEARCHED,
            page=page,
            has_more=len(runs) > _PAGE,
        )

    @blueprint.get("/runs/<run_id>")
    def one(run_id: str) -> str:
        journal = Journal(services, run_id)
        run, laptop = view(journal), console.laptop
        return render_template(
            "run.html",
            run=run,
            retries=journal.state.retries,
            is_cancelling=journal.state.cancelling,
            has_rejects=any(step.rows_rejected for step in run.steps.values()),
            logs={name: laptop.log_of(run_id, name) for name in run.steps if laptop},
            log_url=lambda step: explorer_url(
                services.deployment.project, f'labels.run="{run_id}" labels.step="{step}"'
            ),
        )

    def retry_one(journal: Journal) -> None:
        plan = console.app.manifest().pipeline(journal.plan.pipeline).plan
        retry_run(services, journal.run.id, plan, check=refuse_if_stale)

    @blueprint.post("/runs/<run_id>/retry")
    def retry(run_id: str) -> ResponseReturnValue:
        refuse_if_stale(journal := Journal(services, run_id))
        retry_one(journal)
        return redirect(url_for(".one", run_id=run_id), 303)

    @blueprint.post("/runs/retry")
    def retry_several() -> str:
        """Each is given as its id and when it ended, which a retry since would have changed."""
        outcomes: dict[str, str | None] = {}
        if not (chosen := request.form.getlist("run")):
            raise UsageError("No run was chosen. Tick those that you want to retry.")
        # The oldest first, as they came.
        for run_id, _, ended in (each.partition(" ") for each in reversed(chosen)):
            try:
                if str((journal := Journal(services, run_id)).state.updated) != ended:
                    raise UsageError("It has been retried since the list was shown.")
                retry_one(journal)
                outcomes[run_id] = None
            except UsageError as error:
                outcomes[run_id] = str(error)
        return render_template("retried.html", outcomes=outcomes)

    @blueprint.route("/runs/<run_id>/steps/<step>/retry", methods=["GET", "POST"])
    def again(run_id: str, step: str) -> ResponseReturnValue:
        journal = Journal(services, run_id)
        plan = console.app.manifest().pipeline(journal.plan.pipeline).plan
        if request.method == "POST":
            refuse_if_stale(journal)
            retry_from(services, run_id, plan, step, repeats_sql="repeat_sql" in request.form)
            return redirect(url_for(".one", run_id=run_id), 303)
        return render_template(
            "again.html",
            run=view(journal),
            retries=journal.state.retries,
            steps=[each.name for each in steps_from(plan_for(journal, plan), step)],
            doubling=repeated(journal, plan, step, Repeat.MAY_DOUBLE),
            acting=repeated(journal, plan, step, Repeat.ACTS_AGAIN),
        )

    @blueprint.post("/runs/<run_id>/cancel")
    def cancel(run_id: str) -> ResponseReturnValue:
        refuse_if_stale(Journal(services, run_id))
        control.cancel(services, run_id)
        return redirect(url_for(".one", run_id=run_id), 303)

    return blueprint
