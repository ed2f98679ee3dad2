"""The pages of files: finding one, and uploading one."""

from typing import BinaryIO, cast

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from headrace.console.context import Console
from headrace.console.file_history import search
from headrace.console.forms import given_file
from headrace.core.errors import BadInput, UsageError
from headrace.manifest.patterns import compile_pattern, is_scaffolding
from headrace.manifest.plan import Pipeline
from headrace.triggers.upload import accept, flush


def pages(console: Console) -> Blueprint:
    blueprint, services = Blueprint("files", __name__), console.app.services

    @blueprint.get("/files")
    def find() -> str:
        name = request.args.get("name", "").strip()
        buckets = console.laptop.buckets() if console.laptop else []
        result = search(console.app, name, buckets) if name else None
        return render_template("files.html", name=name, result=result)

    @blueprint.post("/pipelines/<name>/upload")
    def upload(name: str) -> ResponseReturnValue:
        manifest, given = console.app.manifest(), given_file()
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


def _bucket_that_takes(pipeline: Pipeline, path: str) -> str:
    trigger = pipeline.triggers.upload
    if trigger is None or pipeline.triggers.is_batched:
        raise UsageError(f"No upload starts {pipeline.name}.")
    is_file = compile_pattern(trigger.match).match(path) is not None and not is_scaffolding(path)
    if not is_file and path.rpartition("/")[2] != pipeline.marker:
        raise UsageError(
            f"Nothing was uploaded: {pipeline.name} takes {trigger.match}, and would pass over "
            f"{path}. Change the folder, or the file's name."
        )
    return trigger.bucket
