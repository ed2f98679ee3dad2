"""The pages that correct a load. Each shows what would change, and acts if that still holds."""

import io
import shutil
import tempfile
from typing import BinaryIO

import msgspec
from flask import Blueprint, Response, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Conflict

from headrace.console.context import Console
from headrace.console.forms import given_file, refuse_if_stale
from headrace.console.home import KeptFile
from headrace.console.row_editing import Editor
from headrace.core.errors import NotFound, UsageError
from headrace.core.ids import digest
from headrace.core.logs import printable
from headrace.corrections.fix import Fixable, find_fixable, fix_run
from headrace.corrections.undo import effects, undo_run
from headrace.engine import control
from headrace.state.archive import open_upload
from headrace.state.ledger import Corrections
from headrace.state.runs import Journal
from headrace.state.views import view
from headrace.steps.load.events import holds_events
from headrace.steps.load.quarantine import RejectedFile, rejected_files

_SHOWN_FILES, _SHOWN_FAULTS = 20, 200
_CHANGED = "Nothing was done, because this has changed since you looked. Here it is as it is now."


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("corrections", __name__), console.app.services

    def rejected_file(journal: Journal, number: int) -> RejectedFile:
        if found := rejected_files(journal)[number : number + 1]:
            return found[0]
        raise NotFound(f"{journal.run.id} has no such rejected file. It may have been retried.")

    def fixable_of(journal: Journal, file: RejectedFile) -> Fixable:
        name = None if journal.run.correction else file.file.uri
        manifest, is_whole = console.app.manifest(), bool(file.refusal)
        return find_fixable(journal, manifest, step=file.step, file=name, is_whole=is_whole)

    @blueprint.get("/runs/<run_id>/rejects")
    def rejects(run_id: str, refusal: str | None = None) -> str:
        journal = Journal(services, run_id)
        files = rejected_files(journal)
        return render_template(
            "rejects.html",
            run=view(journal),
            retries=journal.state.retries,
            files=files[:_SHOWN_FILES],
            more_files=len(files[_SHOWN_FILES:]),
            editor_of=Editor.of,
            is_loaded=lambda file: _is_loaded(journal, file),
            is_undone=Corrections(
                services, journal.plan.pipeline, [f.file for f in files]
            ).is_undone,
            is_events=lambda file: holds_events(services, file.file),
            command=services.deployment.command,
            shown_faults=_SHOWN_FAULTS,
            refusal=refusal,
        )

    @blueprint.get("/runs/<run_id>/rejects/<int:number>")
    def to_fix(run_id: str, number: int) -> Response:
        """The rejected rows alone where the others were loaded, and otherwise the whole file."""
        journal = Journal(services, run_id)
        file = rejected_file(journal, number)
        if fixable_file := file.to_fix(journal):
            return _download(fixable_file[0], io.BytesIO(fixable_file[1]))
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
        with open_upload(services, file.file) as stream:
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return _download(file.file.name.rpartition("/")[2], copy)

    @blueprint.post("/runs/<run_id>/rejects/<int:number>")
    def fix(run_id: str, number: int) -> ResponseReturnValue:
        from headrace.corrections.trial import try_fix  # Polars is slow to import

        refuse_if_stale(journal := Journal(services, run_id))
        file = rejected_file(journal, number)
        is_whole = bool(file.refusal)
        try:
            fixable, given = fixable_of(journal, file), _handed_back(console, file)
            effect = try_fix(fixable, given.name, given.path, is_whole=is_whole)
        except UsageError as error:
            return rejects(run_id, str(error)), 400
        standing = fixable.load.as_they_stand([fixable.upload])[0]
        seen = _digest(effect, standing)
        if request.form.get("confirm") == seen and not effect.refusal:
            with given.path.open("rb") as content:
                run = fix_run(fixable, given.name, content, is_whole=is_whole)
            control.start(services, run)
            console.home.forget(given.id)
            return redirect(url_for("runs.one", run_id=run.id), 303)
        is_stale = "confirm" in request.form
        return render_template(
            "fix.html",
            run=view(journal),
            retries=journal.state.retries,
            file=file,
            number=number,
            editor=Editor.of(file) if "edit" in request.form else None,
            given=given,
            effect=effect,
            replaces_a_fix=standing.fixes and not journal.run.correction,
            seen=seen,
            notice=_CHANGED if is_stale else None,
        ), 409 if is_stale else 200

    @blueprint.route("/runs/<run_id>/undo", methods=["GET", "POST"])
    def undo(run_id: str) -> ResponseReturnValue:
        journal, restores = Journal(services, run_id), "restore" in request.args
        manifest, file = console.app.manifest(), request.args.get("file") or None
        run = undo_run(journal, manifest, file=file, restores=restores)
        found, is_asked = effects(services, run) if run else [], request.method == "POST"
        if is_asked and not run:
            raise Conflict("Nothing was done, because it has been done since you looked.")
        if run and is_asked and request.form.get("confirm") == _digest(found):
            control.start(services, run)
            return redirect(url_for("runs.one", run_id=run.id), 303)
        return render_template(
            "undo.html",
            run=view(journal),
            file=file,
            restores=restores,
            effects=found,
            seen=_digest(found),
            notice=_CHANGED if is_asked else None,
        ), 409 if is_asked else 200

    return blueprint


def _handed_back(console: Console, file: RejectedFile) -> KeptFile:
    if key := request.form.get("kept"):
        return console.home.file(key)
    if "edit" in request.form and (editor := Editor.of(file)):
        name, content = editor.edited(console.app.services, request.form)
        return console.home.keep(name, io.BytesIO(content))
    given = given_file()
    return console.home.keep(str(given.filename), given.stream)


def _is_loaded(journal: Journal, file: RejectedFile) -> bool:
    """Whether its good rows are. A step may fail after it has read the file, as by a check."""
    return not file.refusal and journal.state.item(file.step, file.index).status == "succeeded"


def _digest(*seen: object) -> str:
    return digest(msgspec.json.encode(seen).decode())


def _download(name: str, content: BinaryIO) -> Response:
    return send_file(
        content,
        "application/octet-stream",
        as_attachment=True,
        download_name=printable(name).replace("\n", " "),
    )
