"""The runs that an uploaded object asks for."""

from collections.abc import Sequence

from headrace.core.logs import log
from headrace.manifest.patterns import is_archive_copy, is_scaffolding
from headrace.manifest.plan import Manifest, Pipeline
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state.records import Run, SourceFile
from headrace.state.retention import RetentionCutoff
from headrace.triggers.batches import Batch
from headrace.triggers.markers import Markers, folder_of
from headrace.triggers.runs import begin, files_run, identity, matching
from headrace.triggers.windows import Window, span_of, windows_of


def concerned(services: Services, manifest: Manifest, version: ObjectInfo) -> list[Pipeline]:
    """The pipelines of which the object is a file or a marker."""
    return [
        pipeline
        for pipeline in manifest.pipelines.values()
        if matching(services, pipeline, version)
        or (pipeline.marker and Markers(services, pipeline).is_marker(version))
    ]


def run_of(services: Services, pipeline: Pipeline, file: SourceFile) -> Run:
    return files_run(services, pipeline, "upload", identity(file.version), [file])


def accept(services: Services, manifest: Manifest, version: ObjectInfo) -> list[str]:
    """Start the runs of this generation, unless they exist, and return their ids.

    A batched pipeline only takes note of it.
    """
    if is_archive_copy(version.bucket, version.name):
        return []
    pipelines, ids = concerned(services, manifest, version), []
    if not pipelines and not is_scaffolding(version.name):
        log.info("No pipeline matches %s.", version.uri, extra={"event": "upload_unmatched"})
    if pipelines and RetentionCutoff(services).has_passed(version.created):
        log.warning(
            "The event is dropped: %s is older than the run records, so it may have been loaded. "
            "If it was not, use `headrace replay`.",
            version.uri,
            extra={"event": "upload_expired"},
        )
        return []
    for pipeline in pipelines:
        if pipeline.marker:
            Markers(services, pipeline).add(version)
        elif pipeline.window:
            Window(services, pipeline, span_of(pipeline, version)).add(version)
        elif file := matching(services, pipeline, version):
            run = run_of(services, pipeline, file)
            begin(services, run, version.uri)
            ids.append(run.id)
    return ids


def flush(services: Services, manifest: Manifest, accepted: Sequence[ObjectInfo]) -> list[str]:
    """Seal these objects' batches now rather than by their tasks, and return their runs' ids."""
    batches: list[Batch] = []
    for pipeline in manifest.pipelines.values():
        files = [version for version in accepted if matching(services, pipeline, version)]
        if pipeline.window:
            for window, _ in windows_of(services, pipeline, files):
                batches += window.seal()
        elif pipeline.marker:
            markers = Markers(services, pipeline)
            objects = [*files, *filter(markers.is_marker, accepted)]
            batches += markers.seal(folder_of(version.name) for version in objects)
    # A task may have been quicker, and a marker may release files that were uploaded before.
    ours = set(map(identity, accepted))
    return [
        batch.run_id
        for batch in batches
        if batch.sealed >= accepted[0].created
        or any(identity(file.version) in ours for file in batch.files)
    ]


def accept_now(services: Services, manifest: Manifest, versions: Sequence[ObjectInfo]) -> list[str]:
    """The runs of these objects, the oldest first, without waiting for their events or windows."""
    ids = [run_id for version in versions for run_id in accept(services, manifest, version)]
    return ids + flush(services, manifest, versions)
