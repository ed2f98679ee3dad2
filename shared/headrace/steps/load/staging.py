"""Choosing a load's files, and turning them into Parquet in the state bucket."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headrace.core.errors import BadInput, ObjectMissing, PermanentError
from headrace.engine.step import StepContext, file_names
from headrace.files.input_file import InputFile
from headrace.files.names import SOURCE_URI
from headrace.manifest.patterns import is_scaffolding, shown
from headrace.manifest.templates import object_pattern, render
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field, TableRef
from headrace.state.records import SourceFile
from headrace.steps.load import quarantine
from headrace.steps.load.checkpoint import Direct, Staged
from headrace.steps.load.duplicates import Content, Duplicates
from headrace.steps.load.settings import LoadSettings
from headrace.tables.rows import Gap
from headrace.tables.schema import check_named_columns

if TYPE_CHECKING:
    from headrace.files.staging import Excerpt, Staging

_MAX_NOTES = 20
MAX_FILES = 10_000


def pin(context: StepContext, source: str, *, allow_empty: bool) -> tuple[SourceFile, ...]:
    pattern = object_pattern(source, context.scope)
    path, files = shown(pattern), []
    for version, match in context.services.find(pattern):
        if not is_scaffolding(version.name):
            files.append(SourceFile(version=version, match=match))
        if len(files) > MAX_FILES:
            raise BadInput(f"{path} matches over {MAX_FILES:,} files. Narrow the pattern.")
    if not files and not allow_empty:
        # Not BadInput: the file may have come by the next attempt.
        raise PermanentError(f"No file matches {path}. Set allow_empty: true if that is no error.")
    return tuple(files)


def stage(
    context: StepContext, settings: LoadSettings, table: TableRef, files: Sequence[SourceFile]
) -> Staged | Direct | None:
    """None if no file is left to load."""
    existing = context.services.warehouse.table(table)
    table_fields = existing.fields if existing else ()
    sets_aside = len(files) > 1 and _files_stand_alone(context, settings)
    contents: dict[ObjectInfo, Content] = {}
    duplicates = Duplicates(context, settings, table) if settings.mode == "append" else None
    if duplicates:
        for file in files:
            # Reading it will fail too, and say so.
            with suppress(ObjectMissing):
                contents[file.version] = duplicates.identify(file.version)
        has_history = any(field.name == SOURCE_URI for field in table_fields)
        if has_history and (loaded := duplicates.loaded(list(contents.values()), existing)):
            note_skipped(context, table, loaded)
            files = [file for file in files if file.version.uri not in loaded]
    if not files:
        return None
    sources = [_source(context, settings, file) for file in files]
    if any(file.version.size > settings.direct_above for file in files):
        from headrace.steps.load.direct.planning import plan  # imports Polars

        if direct := plan(context, settings, sources, table_fields):
            return replace(direct, staged=_announced(duplicates, direct.staged, contents, files))
    wanted = [*settings.cluster_by, *settings.named_columns()["delete_marker"]]
    result = convert(context, settings, sources, table_fields, wanted, sets_aside=sets_aside)
    _report(context, result)
    try:
        _check_fit(settings, table, result)
    except BadInput as error:
        _count_as_rejected(context, result.rows + result.rejected)
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        raise BadInput(f"{files[0].version.name}{others}: {error}\nNothing was loaded.") from None
    staged = Staged(
        parts=result.parts,
        fields=result.fields,
        rows=result.rows,
        rejected=result.rejected,
        set_aside=tuple(result.refused),
        gaps=gaps_of(result.fields, result.filled) if settings.mode == "merge" else (),
    )
    for version, form in result.forms.items():
        if form.sheet is not None and version in contents:
            sheet = "" if form.is_first_sheet else form.sheet.strip()
            contents[version] = replace(contents[version], sheet=sheet)
    good = [file for file in files if file.version not in result.refused]
    return _announced(duplicates, staged, contents, good)


def check_columns(settings: LoadSettings, fields: Sequence[Field], text: Mapping[str, str]) -> None:
    """`text` says of each column that became STRING by default why it did."""
    check_named_columns(settings, fields)
    for name in settings.order_by:
        if why := text.get(name.lower()):
            raise BadInput(
                f"order_by would sort {name} as text, and the wrong row could win. "
                f"It is STRING {why} If it is text, declare it STRING."
            )


def _check_fit(settings: LoadSettings, table: TableRef, result: "Staging") -> None:
    """Refuse good rows that the mode cannot apply."""
    if result.rows:
        check_columns(settings, result.fields, result.text_by_default)
    elif settings.mode == "replace" and (result.rejected or not settings.allow_empty):
        advice = (
            "Fix them first." if result.rejected else "If that is meant, set allow_empty: true."
        )
        rows = "good rows" if result.rejected else "rows"
        raise BadInput(f"there are no {rows}, and replacing would empty {table}. {advice}")


def _count_as_rejected(context: StepContext, rows: int) -> None:
    report = context.report
    report.rows_read = report.rows_rejected = rows
    report.rows_loaded = report.rows_superseded = 0


def _announced(
    duplicates: Duplicates | None,
    staged: Staged,
    contents: Mapping[ObjectInfo, Content],
    files: Sequence[SourceFile],
) -> Staged:
    kept = tuple(contents[file.version] for file in files if file.version in contents)
    if duplicates:
        duplicates.announce(kept)
    return replace(staged, contents=kept)


def _files_stand_alone(context: StepContext, settings: LoadSettings) -> bool:
    """Whether the others can load without a bad one. Files that replace as one whole cannot."""
    return not settings.source and (not settings.replaces or context.run.batch == "window")


def convert(
    context: StepContext,
    settings: LoadSettings,
    sources: Sequence[InputFile],
    table_fields: Sequence[Field],
    wanted: Sequence[str],
    *,
    sets_aside: bool = False,
    excerpts: "Mapping[ObjectInfo, Excerpt] | None" = None,
) -> "Staging":
    """Store the good rows in a folder that no other staging, even of this attempt, uses."""
    # Polars takes half a second to import, which `validate` and SQL steps need not wait for.
    from headrace.files.staging import Refused, to_parquet

    folder = context.scratch_name()
    names = (f"{folder}/{number:05d}.parquet" for number in itertools.count())
    try:
        return to_parquet(
            sources,
            settings,
            keep=lambda part: context.write_scratch(part, next(names)).name,
            quarantine=partial(quarantine.store, context, settings),
            table_fields=table_fields,
            keys=settings.keys,
            wanted=wanted,
            run_id=context.run.id,
            sets_aside=sets_aside,
            is_embedded=context.services.deployment.has_embedded_bigquery,
            excerpts=excerpts,
        )
    except Refused as refusal:
        context.report.rejects = refusal.staging.rejects
        _count_as_rejected(context, refusal.staging.rejected)
        if refusal.staging.rejected:
            point_to_rejects(context)
        raise


def _report(context: StepContext, result: "Staging") -> None:
    context.report.rejects = result.rejects
    set_aside = [f"Set aside: {' '.join(cause.splitlines())}" for cause in result.refused.values()]
    for notes, what in ((set_aside, "files were set aside"), (result.notes, "notes on files")):
        for note in notes[:_MAX_NOTES]:
            context.note(note)
        if len(notes) > _MAX_NOTES:
            context.note(f"{len(notes) - _MAX_NOTES:,} more {what}.")
    if result.rejects:
        point_to_rejects(context)


def point_to_rejects(context: StepContext) -> None:
    context.note(f"To see what was rejected: headrace rejects {context.run.id}")


def _source(context: StepContext, settings: LoadSettings, file: SourceFile) -> InputFile:
    scope = {**context.scope, **file_names(file)}
    if settings.source:
        # What the trigger matched is still there, under what `from` has.
        scope["match"] = {**context.scope.get("match", {}), **file.match}
    values = {
        name: partial(render, column.value, scope)
        for name, column in settings.columns.items()
        if column.value is not None
    }
    return InputFile(file.version, partial(context.services.objects.open, file.version), values)


def note_skipped(context: StepContext, table: TableRef, uris: Collection[str]) -> None:
    context.note(
        f"Skipped {some(uris)}: a file with the same name and content "
        f"was already loaded into {table}."
    )


def some(names: Collection[str]) -> str:
    return min(names) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


def gaps_of(fields: Sequence[Field], filled: Mapping[ObjectInfo, Set[str]]) -> tuple[Gap, ...]:
    columns = defaultdict(list)
    for field in fields:
        lacking = tuple(file for file, names in filled.items() if field.name not in names)
        if lacking and not field.name.startswith("_"):
            columns[lacking].append(field.name)
    return tuple(Gap(columns=tuple(names), files=files) for files, names in columns.items())
