"""New runs for files that are already in a bucket."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from headrace.core.errors import BadInput, UsageError
from headrace.manifest.plan import Pipeline
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state.archive import moved_from
from headrace.state.records import Run, SourceFile
from headrace.triggers.batches import Kind, batch_run, files_of, next_batch
from headrace.triggers.grouping import by_rendering
from headrace.triggers.markers import Markers, folder_of
from headrace.triggers.runs import files_run, identity


def replay_runs(
    services: Services,
    pipelines: Sequence[Pipeline],
    bucket: str,
    written: str,
    *,
    since: datetime | None = None,
) -> list[Run]:
    """Not yet started. Each file keeps its upload time, and so its place among the others."""
    path = f"{bucket}/{written}{'**' if folder_of(written) == written else ''}"
    try:
        found = [*(each for each, _ in services.find(path)), *moved_from(services, path, since)]
        versions = [each for each in dict.fromkeys(found) if not since or each.created >= since]
    except BadInput as error:
        raise UsageError(str(error)) from None
    if not versions:
        when = f" and was uploaded since {since:%Y-%m-%d}" if since else ""
        raise UsageError(f"No file matches {bucket}/{written}{when}. A folder ends in a slash.")
    runs = [run for pipeline in pipelines for run in _runs(services, pipeline, versions)]
    if not runs:
        raise UsageError(
            f"No pipeline's upload trigger takes {versions[0].uri}. "
            "Check its `match`, and that its marker is there if it has one."
        )
    return runs


def _runs(services: Services, pipeline: Pipeline, versions: list[ObjectInfo]) -> Iterator[Run]:
    files = files_of(services, pipeline, versions)
    if pipeline.marker:
        markers, chosen = Markers(services, pipeline), {identity(file.version) for file in files}
        for marked in markers.nearest(folder_of(file.version.name) for file in files):
            released = files_of(services, pipeline, markers.under(marked))
            identities = {identity(file.version) for file in released}
            yield from _batched(services, pipeline, "marker", released, identities - chosen)
            chosen -= identities
    elif pipeline.window:
        yield from _batched(services, pipeline, "window", files, set())
    else:
        yield from (_run(services, pipeline, [file]) for file in files)


def _batched(
    services: Services, pipeline: Pipeline, kind: Kind, files: list[SourceFile], taken: set[str]
) -> Iterator[Run]:
    groups = by_rendering(pipeline, files)
    while batch := next_batch(kind, groups, taken):
        yield batch_run(_run(services, pipeline, batch[0]), kind, batch[1])
        taken |= {identity(file.version) for file in batch[0]}


def _run(services: Services, pipeline: Pipeline, files: Sequence[SourceFile]) -> Run:
    return files_run(services, pipeline, "replay", services.clock.token(), files)
