"""The pages of files: finding one, uploading one, and fixing its rejected rows."""

import io
import shutil
import tempfile
from typing import BinaryIO, cast

from flask import Blueprint, Response, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import FileStorage

from headrace.console.context import Console
from headrace.console.file_history import search
from headrace.core.errors import BadInput, NotFound, UsageError
from headrace.core.logs import printable
from headrace.corrections.fix import find_fixable, fix_run
from headrace.engine import control
from headrace.manifest.patterns import compile_pattern, is_scaffolding
from headrace.manifest.plan import Pipeline
from headrace.state.archive import open_upload
from headrace.state.runs import Journal
from headrace.state.views import view
from headrace.steps.load.quarantine import RejectedFile, rejected_files
from headrace.triggers.upload import accept, flush

_SHOWN_FILES, _SHOWN_FAULTS = 20, 200


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("files", __name__), console.app.services

    def rejected_file(run_id: str, number: int) -> RejectedFile:
        if found := rejected_files(Journal(services, run_id))[number : number + 1]:
            return found[0]
        raise NotFound(f"Run {run_id} has no such rejected file. It may have been retried since.")

    @blueprint.get("/files")
    def find() -> str:
        name = request.args.get("name", "").strip()
        buckets = console.laptop.buckets() if console.laptop else []
        result = search(console.app, name, buckets) if name else None
        return render_template("files.html", name=name, result=result)

    @blueprint.get("/runs/<run_id>/rejects")
    def rejects(run_id: str) -> str:
        journal = Journal(services, run_id)
        return render_template(
            "rejects.html",
            run=view(journal),
            files=rejected_files(journal),
            command=services.deployment.command,
            shown_files=_SHOWN_FILES,
            shown_faults=_SHOWN_FAULTS,
        )

    @blueprint.get("/runs/<run_id>/rejects/<int:number>")
    def to_fix(run_id: str, number: int) -> Response:
        """The rejected rows alone where the others were loaded, and otherwise the whole file."""
        file = rejected_file(run_id, number)
        if fixable_file := file.to_fix(Journal(services, run_id)):
            return _download(fixable_file[0], io.BytesIO(fixable_file[1]))
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
        with open_upload(services, file.file) as stream:
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return _download(file.file.name.rpartition("/")[2], copy)

    @blueprint.post("/runs/<run_id>/rejects/<int:number>")
    def fix(run_id: str, number: int) -> ResponseReturnValue:
        file, given, journal = (
            rejected_file(run_id, number),
            _given_file(),
            Journal(services, run_id),
        )
        is_whole, name = bool(file.refusal), None if journal.run.correction else file.file.uri
        fixable = find_fixable(
            journal, console.app.manifest(), step=file.step, file=name, is_whole=is_whole
        )
        content = cast(BinaryIO, given.stream)
        run = fix_run(fixable, str(given.filename), content, is_whole=is_whole)
        control.start(services, run)
        return redirect(url_for("runs.one", run_id=run.id), 303)

    @blueprint.post("/pipelines/<name>/upload")
    def upload(name: str) -> ResponseReturnValue:
        manifest, given = console.app.manifest(), _given_file()
        folder = f"{request.form.get('folder', '').strip().strip('/')}/".lstrip("/")
        path = folder + (request.form.get("name") or str(given.filename))
        bucket = _bucket_that_takes(manifest.pipeline(name), path)
        try:
            version = services.objects.write(
                services.deployment.bucket(bucket), path, cast(BinaryIO, given.stream)
            )
        except BadInput as error:
            raise UsageError(str(error)) from None
        # The event is on its way too. Whichever comes first starts the same runs.
        run_ids = [*accept(services, manifest, version), *flush(services, manifest, [version])]
        if len(run_ids) == 1:
            return redirect(url_for("runs.one", run_id=run_ids[0]), 303)
        return redirect(url_for(".find", name=f"{bucket}/{path}"), 303)

    return blueprint


def _given_file() -> FileStorage:
    given = request.files.get("file")
    if not given or not given.filename:
        raise UsageError("Choose a file to upload.")
    return given


def _bucket_that_takes(pipeline: Pipeline, path: str) -> str:
    trigger = pipeline.triggers.upload
    if trigger is None:
        raise UsageError(f"No upload starts {pipeline.name}.")
    is_file = compile_pattern(trigger.match).match(path) is not None and not is_scaffolding(path)
    if not is_file and path.rpartition("/")[2] != pipeline.marker:
        raise UsageError(
            f"Nothing was uploaded: {pipeline.name} takes {trigger.match}, and would pass over "
            f"{path}. Change the folder, or the file's name."
        )
    return trigger.bucket


def _download(name: str, content: BinaryIO) -> Response:
    return send_file(
        content,
        "application/octet-stream",
        as_attachment=True,
        download_name=printable(name).replace("\n", " "),
    )
