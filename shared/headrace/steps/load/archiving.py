"""Moving or copying a load's files when it ends."""

from collections.abc import Collection, Sequence
from functools import partial

from headrace.core.errors import PermanentError
from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.manifest.patterns import is_archive_copy
from headrace.ports.objects import ObjectInfo
from headrace.state import layout
from headrace.state.archive import archive, clear_error_copies, for_all
from headrace.state.records import SourceFile
from headrace.state.store import StateStore, Versioned
from headrace.steps.atomic_output import locate
from headrace.steps.load.settings import LoadSettings


class _Moved(Versioned, frozen=True, kw_only=True):
    files: tuple[SourceFile, ...]


def archive_files(
    context: StepContext,
    settings: LoadSettings,
    files: Sequence[SourceFile],
    refused: Collection[ObjectInfo],
    *,
    has_failed: bool = False,
) -> None:
    """The load's outcome stands whatever happens here: a file that cannot go stays where it is."""
    places, services = settings.archive, context.services
    if places is None or context.run.correction:
        return
    moves, own = places.action == "move", digest(context.plan.pipeline, context.step.name)
    bad = [file for file in files if file.version in refused]
    good = [] if has_failed else [file for file in files if file.version not in refused]
    if moves and settings.source:
        StateStore(services).create(_record(context, context.attempt), _Moved(files=tuple(files)))
    for folder, chosen, failed_in in ((places.to, good, ""), (places.errors_to, bad, own)):
        if not (folder and chosen):
            continue
        try:
            bucket, name = locate(context, f"{folder}_")
            prefix = name[:-1]
            put = partial(
                archive, services, bucket=bucket, prefix=prefix, moves=moves, failed_in=failed_in
            )
            copies = for_all(put, [file.version for file in chosen])
        except PermanentError as error:
            context.note(f"Not every file could be put into {folder}: {error}")
            continue
        others = f", and {len(copies) - 1:,} more beside it" if copies[1:] else ""
        context.note(f"{'Moved' if moves else 'Copied'} to {copies[0].uri}{others}.")
        if places.errors_to and not failed_in and (context.attempt > 1 or context.run.is_replay):
            for_all(lambda file: clear_error_copies(services, file.version, own), chosen)


def moved_earlier(context: StepContext, settings: LoadSettings) -> list[SourceFile]:
    """The files of this step's earlier attempts, which its `from` no longer finds."""
    attempts = range(1, context.attempt) if settings.archive else ()
    records = (StateStore(context.services).read(_record(context, n), _Moved) for n in attempts)
    return [file for record in records if record for file in record.files]


def is_own_copy(context: StepContext, settings: LoadSettings, version: ObjectInfo) -> bool:
    """An archive may lie among the files that `from` matches."""
    if not (settings.archive and is_archive_copy(version.bucket, version.name)):
        return False
    starts = (folder.partition("{{")[0].partition("/") for folder in settings.archive.folders)
    real = context.services.deployment.bucket
    return any(real(b) == version.bucket and version.name.startswith(p) for b, _, p in starts)


def _record(context: StepContext, attempt: int) -> str:
    own = digest(context.step.name, context.index, attempt)
    return layout.MOVED.format(run=context.run.id, hash=own)
