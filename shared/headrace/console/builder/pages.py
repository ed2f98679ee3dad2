"""The builder's pages. Each form is sent whole at every change, and gets its draft back."""

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, get_args

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from headrace.console.builder import drafts, samples, saving
from headrace.console.builder.drafts import FormValues
from headrace.console.context import Console
from headrace.core.errors import HeadraceError, UsageError
from headrace.engine.step import date_names
from headrace.files.settings import ColumnType
from headrace.manifest import cron, templates
from headrace.manifest.plan import Plan
from headrace.ports.warehouse import Field, Parameter, Query
from headrace.project.folder import PROJECT_FILE, Project
from headrace.project.sql_renaming import renamed_statement

_TYPES = get_args(get_args(ColumnType)[0])


def pages(console: Console, project: Project) -> Blueprint:
    blueprint, kept = Blueprint("builder", __name__, url_prefix="/build"), samples.Samples()

    def drafted(
        values: FormValues, describe: Callable[[FormValues], dict[str, Any]]
    ) -> saving.Draft:
        try:
            return saving.check(project, values["name"], describe(values))
        except UsageError as error:
            is_unfinished = isinstance(error, drafts.Unfinished)
            return saving.Draft(values["name"], errors=[str(error)], is_unfinished=is_unfinished)

    def respond(
        template: str, values: FormValues, draft: saving.Draft, **more: Any
    ) -> ResponseReturnValue:
        if "save" in request.form and not draft.errors:
            saving.save(project, draft)
            return redirect(url_for("pipelines.one", name=draft.name, saved=""), 303)
        ticks = list(_ticks(console, values["schedule"]))
        page = render_template(template, values=values, draft=draft, ticks=ticks, **more)
        return page, 400 if "save" in request.form else 200

    @blueprint.get("")
    def choose() -> str:
        return render_template("build.html")

    @blueprint.route("/file", methods=["GET", "POST"])
    def from_file() -> ResponseReturnValue:
        if request.method == "GET":
            return redirect(url_for(".choose"))
        if dropped := request.files.get("file"):
            sample = kept.add(dropped)
            values = FormValues(MultiDict(drafts.suggestions(sample.name)))
        else:
            sample, values = kept.get(request.form.get("sample", "")), FormValues(request.form)
        reading: samples.Reading | None = None
        try:
            reading = samples.read(sample, values)
        except UsageError as error:
            draft = saving.Draft(values["name"], errors=[str(error)])
        else:
            draft = drafted(values, partial(drafts.from_file, columns=reading.types))
        return respond(
            "build_file.html", values, draft, sample=sample, reading=reading, types=_TYPES
        )

    @blueprint.route("/query", methods=["GET", "POST"])
    def from_query() -> ResponseReturnValue:
        connections = _mail_connections(project)
        form = MultiDict(request.form or {"schedule": "0 6 * * *", "mode": "replace"})
        # The project may have got its first one while the form was open.
        form.setdefault("connection", next(iter(connections), ""))
        values = FormValues(form)
        draft, columns = drafted(values, drafts.from_query), None
        if draft.plan:
            try:
                columns = _dry_run(console, draft.plan, values["query"])
            except HeadraceError as error:
                # No error: the tables that it reads may exist only in the deployment.
                draft.warnings.append(f"The query does not run on this machine: {error}")
        return respond("build_query.html", values, draft, connections=connections, columns=columns)

    @blueprint.route("/service", methods=["GET", "POST"])
    def from_service() -> ResponseReturnValue:
        values = FormValues(request.form or MultiDict({"schedule": "0 5 * * *"}))
        draft = drafted(values, drafts.from_service)
        for name in [] if draft.errors else drafts.script_files(values):
            if not os.path.isfile(project.root / name):  # noqa: PTH113 - raises for no name
                draft.warnings.append(f"The project has no file {name} yet.")
        return respond("build_service.html", values, draft)

    return blueprint


def _ticks(console: Console, line: str) -> Iterator[datetime]:
    try:
        line = cron.check(line)
    except ValueError:
        return  # the draft says why
    tick = console.app.services.clock.now()
    for _ in range(3):
        yield (tick := cron.next_tick(line, console.app.manifest().timezone, tick))


def _mail_connections(project: Project) -> list[str]:
    written = (project.read().written[PROJECT_FILE] or {}).get("connections")
    return [
        name
        for name, settings in (written.items() if isinstance(written, dict) else ())
        if isinstance(settings, dict) and settings.get("type") == "smtp"
    ]


def _dry_run(console: Console, plan: Plan, query: str) -> tuple[Field, ...] | None:
    """The columns of a SELECT as it would be today."""
    services = console.app.services
    dates = date_names(services.clock.now(), plan.timezone)
    parameters = {
        "ds": Parameter(type="DATE", value=dates["ds"]),
        "ts": Parameter(type="TIMESTAMP", value=dates["ts"]),
        "run_id": Parameter(type="STRING", value=""),
    }
    sql = templates.render(query, dates | {"vars": plan.vars})
    sql = renamed_statement(sql, console.app.manifest().renames)
    return services.warehouse.describe(Query(sql=sql, parameters=parameters))
