"""A load's files as the ledger records them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import BadInput, Outdated
from headrace.engine.step import StepContext, file_names
from headrace.manifest.templates import render
from headrace.ports.warehouse import TableRef
from headrace.state.ledger import Corrections, Entry, entries_of
from headrace.state.records import SourceFile
from headrace.state.uploads import Upload, position_of
from headrace.steps.load.checkpoint import Staged, Watch
from headrace.steps.load.extents import overlap
from headrace.steps.load.settings import LoadSettings
from headrace.tables.lock import CORRECTED


def table_of(context: StepContext, settings: LoadSettings) -> TableRef:
    if correction := context.run.correction:
        name = correction.targets[context.step.name][context.index].table
        return TableRef.parse(name, context.services.deployment.project)
    return context.table(settings.table)


def triggering_files(context: StepContext, settings: LoadSettings) -> Sequence[SourceFile]:
    # A file that came after its marker must not replace the rest of its folder.
    return (*(context.run.earlier_files if settings.replaces else ()), *context.run.files)


def files_compete(context: StepContext, settings: LoadSettings) -> bool:
    """Where a window ends is chance, so its files count as if each had come alone."""
    return context.run.batch == "window" and not settings.source


def files_stand_alone(context: StepContext, settings: LoadSettings) -> bool:
    """Whether the others can load without a bad one. Files that replace as one whole cannot."""
    return not settings.source and (not settings.replaces or context.run.batch == "window")


def has_sibling(context: StepContext, settings: LoadSettings) -> bool:
    """Whether another step of the run loads the table too."""
    loads = (step for step in context.plan.steps if step.kind == "load")
    return [step.settings["table"] for step in loads].count(settings.table) > 1


def uploads_of(
    context: StepContext,
    settings: LoadSettings,
    files: Sequence[SourceFile],
    pinned_at: datetime | None = None,
) -> list[Upload]:
    """Before they are read, and without their corrections."""
    is_shared = has_sibling(context, settings)
    group = _position(files, pinned_at) if files and settings.replaces else ""
    is_alone = settings.replaces and files_compete(context, settings)
    return [
        Upload(
            file=file.version,
            origin=file.origin,
            pipeline=context.plan.pipeline,
            step=context.step.name,
            index=context.index,
            run_id=context.run.id,
            values=_values(context, settings, file),
            has_sibling=is_shared,
            group=position_of(file.version) if is_alone else group,
        )
        for file in files
    ]


def with_corrections(
    context: StepContext, table: TableRef, uploads: Sequence[Upload]
) -> list[Upload]:
    """Each with the fixes and the undo that were asked for it."""
    known = Corrections(context.services, context.plan.pipeline, [u.cause for u in uploads])
    has_items, settings = context.step.for_each is not None, context.step.settings
    return [
        replace(
            known.applied_to(replace(upload, settings=settings), table.id, has_items=has_items),
            settings={},
        )
        for upload in uploads
    ]


def entry_of(
    context: StepContext, table: TableRef, staged: Staged, marks: Mapping[str, str]
) -> Entry | None:
    """For the ledger, under the table's lock. Raises Outdated if the staging no longer holds."""
    run, uploads, watch = context.run, staged.uploads, staged.watch
    if not uploads:
        # An earlier release has staged them.
        return None
    is_outdated = False
    if watch:
        later = entries_of(context.services, table.id).after(watch.after)
        is_outdated = any(_touches(entry, watch) for entry in later)
    uploaded = min(upload.file.created for upload in uploads).isoformat()
    if not run.correction and marks.get(CORRECTED, "") > uploaded:
        is_outdated |= any(
            (now.fixed_at, now.undone_at) != (then.fixed_at, then.undone_at)
            for now, then in zip(with_corrections(context, table, uploads), uploads, strict=True)
        )
    if is_outdated:
        raise Outdated(f"Another run has changed {table} meanwhile, so the files are read again.")
    return Entry(
        table=table.id,
        run_id=run.id,
        trigger=run.trigger,
        at=context.services.clock.now(),
        uploads=uploads,
        settings=context.step.settings,
        columns=tuple(field.name.lower() for field in staged.fields),
        reread=watch.uris if watch else (),
        is_correction=run.correction is not None,
    )


def _touches(entry: Entry, watch: Watch) -> bool:
    uris = {*entry.reread, *(upload.cause.uri for upload in entry.uploads)}
    spans = watch.spans
    return (
        entry.is_correction
        or not uris.isdisjoint(watch.uris)
        or (spans is not None and any(overlap(each.spans, spans) for each in entry.uploads))
    )


def scope_of_file(
    context: StepContext, settings: LoadSettings, file: SourceFile
) -> Mapping[str, Any]:
    scope = {**context.scope, **file_names(file)}
    if settings.source:
        # What the trigger matched is still there, under what `from` has.
        scope["match"] = {**context.scope.get("match", {}), **file.match}
    return scope


def _values(context: StepContext, settings: LoadSettings, file: SourceFile) -> dict[str, str]:
    templates = {name: c.value for name, c in settings.columns.items() if c.value is not None}
    scope = scope_of_file(context, settings, file) if templates else {}
    try:
        return {name: render(template, scope) for name, template in templates.items()}
    except BadInput:
        # Reading the file will fail too, and say so.
        return {}


def _position(files: Sequence[SourceFile], pinned_at: datetime | None) -> str:
    """Where a replace stands among others: by upload time and name, or by when `from` looked."""
    if origins := [file.origin for file in files if file.origin]:
        return position_of(origins[0])
    if pinned_at:
        return f"{pinned_at:%Y-%m-%dT%H:%M:%S.%f}"
    return max(position_of(file.version) for file in files)
