"""Finding uploads whose event never came."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from headrace.core.logs import log
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Manifest, Pipeline, Record, UploadTrigger
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.archive import listing
from headrace.state.runs import RunIndex
from headrace.state.store import Numbered, Series
from headrace.triggers.markers import Markers, folder_of
from headrace.triggers.runs import begin, matching
from headrace.triggers.upload import run_of
from headrace.triggers.windows import windows_of

LOOK_BACK = timedelta(days=3)


class _Activation(Record, frozen=True, kw_only=True):
    trigger: UploadTrigger
    bucket: str
    since: datetime


class _Activations(Numbered, frozen=True, kw_only=True):
    pipelines: dict[str, _Activation] = {}


def activate(services: Services, manifest: Manifest) -> dict[str, datetime]:
    """Since when each pipeline has been seen with the upload trigger that it has now.

    What was uploaded before then was not meant for it, or was recorded in another way.
    """
    series, now = Series(services, layout.ACTIVATIONS, _Activations), services.clock.now()
    seen = series.newest() or _Activations()
    current = {}
    for name, pipeline in manifest.pipelines.items():
        if trigger := pipeline.triggers.upload:
            bucket, old = services.deployment.bucket(trigger.bucket), seen.pipelines.get(name)
            since = old.since if old and (old.trigger, old.bucket) == (trigger, bucket) else now
            current[name] = _Activation(trigger=trigger, bucket=bucket, since=since)
    if current != seen.pipelines:
        # If another worker is first, it has seen the same change, or the next look will.
        series.append(seen, pipelines=current)
    return {name: activation.since for name, activation in current.items()}


def rescan(services: Services, manifest: Manifest, pipeline: Pipeline) -> None:
    """Do for the pipeline's recent uploads what their events should have done."""
    trigger = pipeline.triggers.upload
    if trigger is None:
        return
    since = max(activate(services, manifest)[pipeline.name], services.clock.now() - LOOK_BACK)
    bucket = services.deployment.bucket(trigger.bucket)
    prefix, markers = compile_pattern(trigger.match).prefix, Markers(services, pipeline)
    if pipeline.marker:
        prefix = folder_of(prefix)
    # Another pipeline may have had its event, and moved the file.
    live, moved = listing(services, bucket, prefix, moved_since=since)
    recent = [
        version
        for version in (*live, *moved)
        if version.created >= since
        and (matching(services, pipeline, version) or markers.is_marker(version))
    ]
    if pipeline.marker:
        began = services.clock.now()
        batches = markers.seal(folder_of(version.name) for version in recent)
        missed = [file.version for b in batches if b.sealed >= began for file in b.files]
    elif pipeline.window:
        windows = windows_of(services, pipeline, recent)
        missed = [version for window, members in windows for version in window.complete(members)]
    else:
        missed = list(_start_runs(services, pipeline, recent))
    if missed:
        log.warning(
            "Found %d uploads that no event had announced, such as %s.",
            len(missed),
            missed[0].uri,
            extra={"event": "upload_missed"},
        )


def _start_runs(
    services: Services, pipeline: Pipeline, versions: Sequence[ObjectInfo]
) -> Iterator[ObjectInfo]:
    # A run is indexed only after the sweeper can see it, so one that is listed needs no help.
    known = set(RunIndex(services).recent(pipeline.name)) if versions else set()
    for version in versions:
        if file := matching(services, pipeline, version):
            run = run_of(services, pipeline, file)
            if run.id not in known and begin(services, run, version.uri):
                yield version
