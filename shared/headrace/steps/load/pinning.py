"""Fixing which files a load with `from` takes."""

from msgspec.structs import replace

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import StepContext
from headrace.manifest.patterns import is_scaffolding, shown
from headrace.manifest.templates import object_pattern
from headrace.ports.objects import ObjectInfo
from headrace.state.records import SourceFile
from headrace.state.uploads import upload_name
from headrace.steps.load.archiving import is_own_copy, moved_earlier
from headrace.steps.load.settings import LoadSettings

MAX_FILES = 10_000
_PRODUCERS = ("command", "composer", "dataproc", "export", "fetch")


def pin(context: StepContext, settings: LoadSettings) -> tuple[SourceFile, ...]:
    pattern = object_pattern(settings.source or "", context.scope)
    path, files, origin = shown(pattern), [], _origin(context)
    for version, match in context.services.find(pattern):
        if is_scaffolding(version.name) or is_own_copy(context, settings, version):
            continue
        file = SourceFile(version=version, match=match)
        if origin and version.created >= context.run.created:
            # However late it is made, as by a replay, it is no newer than what it was made from.
            file = replace(file, version=replace(version, created=origin.created), origin=origin)
        files.append(file)
        if len(files) > MAX_FILES:
            raise BadInput(f"{path} matches over {MAX_FILES:,} files. Narrow the pattern.")
    moved = {file.version.uri: file for file in moved_earlier(context, settings)}
    files = list((moved | {file.version.uri: file for file in files}).values())
    if not files and not settings.allow_empty:
        # Not BadInput: the file may have come by the next attempt.
        raise PermanentError(f"No file matches {path}. Set allow_empty: true if that is no error.")
    return tuple(files)


def _origin(context: StepContext) -> ObjectInfo | None:
    """The run's newest upload, if a step before this one may have made files from it."""
    earlier, has_producer = set(context.step.needs), False
    for step in reversed(context.plan.steps):
        if step.name in earlier:
            earlier.update(step.needs)
            has_producer |= step.kind in _PRODUCERS
    uploads = (file.version for file in context.run.files if has_producer)
    return max(uploads, key=upload_name, default=None)
