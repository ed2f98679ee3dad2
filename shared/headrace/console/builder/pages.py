"""The builder's pages. Each form is sent whole at every change, and gets its draft back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, get_args

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from headrace.console.builder import drafts, samples, saving
from headrace.console.builder.drafts import FormValues
from headrace.console.builder.messages import LABELS, in_form_words
from headrace.console.context import Console
from headrace.console.home import KeptFile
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
    blueprint, home = Blueprint("builder", __name__, url_prefix="/build"), console.home

    def typed(form: str, **defaults: str) -> MultiDict[str, str]:
        """What was last sent, so that a reload, Back or a restart loses nothing."""
        if request.method == "POST":
            home.keep_draft(form, MultiDict() if "discard" in request.form else request.form)
        return home.draft(form) or MultiDict(defaults)

    def respond(
        form: str, values: FormValues, draft: saving.Draft, kept_as: str = "", **more: Any
    ) -> ResponseReturnValue:
        if "discard" in request.form:
            return redirect(request.url, 303)
        if "save" in request.form and not draft.errors:
            saving.save(project, draft)
            home.keep_draft(kept_as or form, MultiDict())
            home.keep_draft(form, MultiDict())
            return redirect(url_for("pipelines.one", name=draft.name, saved=""), 303)
        page = render_template(
            f"build_{form}.html",
            values=values,
            labels=LABELS,
            draft=draft,
            ticks=list(_ticks(console, values["schedule"])),
            **more,
        )
        return page, 400 if "save" in request.form else 200

    def last_sample() -> KeptFile | None:
        with suppress(UsageError):
            return home.file(home.draft("file").get("sample", ""))
        return None

    @blueprint.get("")
    def choose() -> str:
        return render_template("build.html", sample=last_sample())

    @blueprint.route("/file", methods=["GET", "POST"])
    def from_file() -> ResponseReturnValue:
        dropped = request.files.get("file")
        if dropped or not (key := request.values.get("sample")):
            if not (sample := samples.keep(home, dropped) if dropped else last_sample()):
                return redirect(url_for(".choose"))
            home.keep_draft("file", MultiDict({"sample": sample.id}))
            return redirect(url_for(".from_file", sample=sample.id), 303)
        sample = home.file(key)
        kept_as, reading = f"files/{sample.id}/form", None
        values = FormValues(typed(kept_as, **drafts.suggestions(sample.name)))
        with _drafting("file", values) as draft:
            reading = samples.read(sample, values)
            saving.check(project, draft, drafts.from_file(values, reading.settings))
            for field, why in () if draft.errors else samples.objections(sample, reading, values):
                draft.refuse(why, [field])
        notes = [in_form_words(n, draft.fields) for n in reading.preview.notes] if reading else []
        shown = {"reading": reading, "notes": notes, "sheets": samples.sheets(sample)}
        return respond("file", values, draft, kept_as, sample=sample, types=_TYPES, **shown)

    @blueprint.route("/query", methods=["GET", "POST"])
    def from_query() -> ResponseReturnValue:
        connections = _mail_connections(project)
        form = typed("query", schedule="0 6 * * *", mode="replace")
        # The project may have got its first one while the form was open.
        form.setdefault("connection", next(iter(connections), ""))
        values, columns = FormValues(form), None
        with _drafting("query", values) as draft:
            saving.check(project, draft, drafts.from_query(values))
        if draft.plan:
            try:
                columns = _dry_run(console, draft.plan, values["query"])
            except HeadraceError as error:
                # No error: the tables that it reads may exist only in the deployment.
                draft.warnings.append(f"The query does not run on this machine: {error}")
        return respond("query", values, draft, connections=connections, columns=columns)

    @blueprint.route("/service", methods=["GET", "POST"])
    def from_service() -> ResponseReturnValue:
        values = FormValues(typed("service", schedule="0 5 * * *", mode="replace"))
        with _drafting("service", values) as draft:
            saving.check(project, draft, drafts.from_service(values))
        for name in [] if draft.errors else drafts.script_files(values):
            if not os.path.isfile(project.root / name):  # noqa: PTH113 - raises for no name
                draft.warnings.append(f"The project has no file {name} yet.")
        return respond("service", values, draft)

    @blueprint.route("/events", methods=["GET", "POST"])
    def from_events() -> ResponseReturnValue:
        values = FormValues(typed("events", window="1m", mode="append"))
        with _drafting("events", values) as draft:
            saving.check(project, draft, drafts.from_events(values))
        return respond("events", values, draft)

    return blueprint


@contextmanager
def _drafting(form: str, values: FormValues) -> Iterator[saving.Draft]:
    """What is raised becomes the draft's error."""
    draft = saving.Draft(values["name"], drafts.FIELDS[form])
    try:
        yield draft
    except drafts.Unfinished as error:
        draft.errors, draft.is_unfinished = [str(error)], True
        if "save" in request.form:
            draft.at_fields = {field: ["This is still needed."] for field in error.fields}
    except UsageError as error:
        draft.refuse(str(error), error.location if isinstance(error, drafts.Mistaken) else ())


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
