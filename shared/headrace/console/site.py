"""The console as one WSGI application: its pages, its guards and its errors."""

import secrets
from pathlib import Path

from flask import Flask, Response, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import Forbidden, HTTPException, RequestEntityTooLarge

from headrace.console import (
    backfills,
    corrections,
    drawing,
    files,
    lineage,
    pipelines,
    runs,
    wording,
)
from headrace.console.builder import pages as builder
from headrace.console.context import Console, Laptop
from headrace.console.home import Home
from headrace.core.errors import HeadraceError, NotFound, UsageError
from headrace.core.logs import log, redact
from headrace.handlers.app import App
from headrace.project.invalid import PipelineHasErrors

MAX_REQUEST_BYTES = 200_000_000
# The builder has two for each of a table's up to 10,000 columns.
_MAX_FIELDS = 21_000
# A refusal shows their form again, with what was typed.
_FORMS_OF_A_PIPELINE = ("pipelines.run", "backfills.start", "files.upload")

_TOO_LARGE = (
    f"The console takes files of up to {MAX_REQUEST_BYTES // 10**6} MB. "
    "Use `headrace upload` for a larger one."
)
_HEADERS = {
    # Even text that escaped its escaping could run no script, and no other page can frame this.
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_console(app: App, laptop: Laptop | None, home: Path) -> Flask:
    """Whoever serves it checks Host and Origin, which is what keeps the token from other sites."""
    console = Console(app, laptop, Home(home))
    site = Flask(__name__)
    site.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    site.config["MAX_FORM_PARTS"] = _MAX_FIELDS
    site.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    site.jinja_env.filters |= wording.filters(app) | {"graph": drawing.graph, "zip": zip}
    site.jinja_env.globals |= {
        "token": console.home.token,
        "console": console,
        "plot": drawing.plot,
    }
    for module in (pipelines, runs, backfills, corrections, files, lineage):
        site.register_blueprint(module.pages(console))
    if laptop:
        site.register_blueprint(builder.pages(console, laptop.project))

    @site.before_request
    def refuse_forgery() -> None:
        if request.method == "POST":
            given = request.form.get("token", "")
            if not secrets.compare_digest(given.encode(), console.home.token.encode()):
                raise Forbidden("This form is from another console. Reload its page.")

    @site.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @site.errorhandler(UsageError)
    def refused(error: UsageError) -> tuple[str, int]:
        if request.endpoint not in _FORMS_OF_A_PIPELINE or isinstance(error, NotFound):
            return _error_page(error)
        status = 409 if isinstance(error, PipelineHasErrors) else 400
        name = (request.view_args or {})["name"]
        return pipelines.pipeline_page(console, name, redact(str(error))), status

    site.register_error_handler(Exception, _error_page)
    return site


def _error_page(error: Exception) -> tuple[str, int]:
    message, status = str(error), 500
    match error:
        case RequestEntityTooLarge():
            message, status = _TOO_LARGE, 413
        case HTTPException():
            message, status = error.description or error.name, error.code or 500
        case UsageError():
            status = 404 if isinstance(error, NotFound) else 400
        case _ if not isinstance(error, HeadraceError):
            log.exception("A page of the console failed.")
    return render_template("error.html", message=redact(message), status=status), status
