"""Turning a load's files into Parquet in the state bucket."""

import dataclasses
import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import StepContext
from headrace.files.input_file import InputFile
from headrace.manifest.templates import render
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field, TableRef
from headrace.spec.secrets import Secret
from headrace.state.records import SourceFile
from headrace.state.uploads import Upload
from headrace.steps.load import quarantine
from headrace.steps.load.events import input_file
from headrace.steps.load.extents import Extents
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import files_stand_alone, scope_of_file
from headrace.tables.rows import Gap
from headrace.tables.schema import check_named_columns

if TYPE_CHECKING:
    import polars as pl

    from headrace.files.progress import Staging
    from headrace.files.rejects import Rejects
    from headrace.files.staging import Excerpt
    from headrace.steps.load.pausing import Turn

_MAX_NOTES = 20


def read_uploads(
    context: StepContext,
    settings: LoadSettings,
    table: TableRef,
    table_fields: Sequence[Field],
    files: Mapping[ObjectInfo, SourceFile],
    uploads: Sequence[Upload],
    *,
    has_others: bool = False,
    turn: "Turn | None" = None,
) -> "tuple[Staging, list[Upload]]":
    """Stage the run's own files, and report on them. Returns the records of the good ones.

    With a `turn`, it may raise Paused.
    """
    sources = [source_of(context, settings, files[upload.file]) for upload in uploads]
    sets_aside, extents = (
        len(files) > 1 and files_stand_alone(context, settings),
        Extents(settings, turn.so_far.extents if turn else {}),
    )
    from headrace.files.staging import Refused  # imports Polars

    try:
        result = convert(
            context,
            settings,
            sources,
            table_fields,
            sets_aside=sets_aside,
            measure=extents.measure,
            turn=turn,
        )
    except Refused as refusal:
        if not (sets_aside and has_others):
            raise
        result = refusal.staging
    _report(context, result)
    try:
        if result.rows or not has_others:
            check_fit(settings, table, result)
    except BadInput as error:
        _count_as_rejected(context, result.rows + result.rejected)
        others = f" and {len(uploads) - 1:,} more" if len(uploads) > 1 else ""
        raise BadInput(f"{uploads[0].file.name}{others}: {error}\nNothing was loaded.") from None
    measured, good = extents.of_parts(result.parts), []
    for upload in uploads:
        if form := None if upload.file in result.refused else result.forms.get(upload.file):
            has_sheet = settings.mode == "append" and not form.is_first_sheet
            read = replace(
                upload,
                sheet=(form.sheet or "").strip() if has_sheet else "",
                has_rows=upload.file in result.with_rows,
            )
            good.append(extents.described(read, measured.get(upload.name), result.fields))
    return result, good


def check_columns(settings: LoadSettings, fields: Sequence[Field], text: Mapping[str, str]) -> None:
    """`text` says of each column that became STRING by default why it did."""
    check_named_columns(settings, fields)
    for name in settings.order_by:
        if why := text.get(name.lower()):
            raise BadInput(
                f"order_by would sort {name} as text, and the wrong row could win. "
                f"It is STRING {why} If it is text, declare it STRING."
            )


def check_fit(settings: LoadSettings, table: TableRef, result: "Staging") -> None:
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


def convert(
    context: StepContext,
    settings: LoadSettings,
    sources: Sequence[InputFile],
    table_fields: Sequence[Field],
    *,
    wanted: Sequence[str] | None = None,
    sets_aside: bool = False,
    excerpts: "Mapping[ObjectInfo, Excerpt] | None" = None,
    measure: "Callable[[str, pl.DataFrame], None]" = lambda *_: None,
    turn: "Turn | None" = None,
    keep_rejects: "Callable[[list[Rejects]], str] | None" = None,
) -> "Staging":
    """Store the good rows in a folder that no other staging, even of this attempt, uses.

    With `keep_rejects`, what is rejected is the caller's business, and not the run's.
    """
    # Polars takes half a second to import, which `validate` and SQL steps need not wait for.
    from headrace.files.staging import Refused, to_parquet

    folder, numbers = context.scratch_name(), itertools.count()

    def keep(part: io.BytesIO) -> str:
        return context.write_scratch(part, f"{folder}/{next(numbers):05d}.parquet").name

    try:
        return to_parquet(
            sources,
            settings,
            keep=keep,
            quarantine=keep_rejects or partial(quarantine.store, context),
            table_fields=table_fields,
            keys=settings.keys,
            wanted=settings.wanted_columns if wanted is None else wanted,
            run_id=context.run.id,
            sets_aside=sets_aside,
            is_embedded=context.services.deployment.has_embedded_bigquery,
            excerpts=excerpts,
            measure=measure,
            progress=turn.so_far.progress if turn else None,
            should_pause=turn.should_pause if turn else lambda *_: False,
            reveal=partial(_hash_key, context),
        )
    except Refused as refusal:
        if keep_rejects is None:
            report_refusal(context, refusal.staging.rejects, refusal.staging.rejected)
        raise


def _hash_key(context: StepContext, secret: Secret) -> str:
    if key := secret.reveal(context.services):
        return key
    raise PermanentError(f"The key {secret.secret or secret.env} of a `hash` is empty. Set it.")


def report_refusal(context: StepContext, rejects: list[str], rows: int) -> None:
    context.report.rejects = rejects
    _count_as_rejected(context, rows)
    if rows:
        point_to_rejects(context)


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
    command = context.services.deployment.command(f"rejects {context.run.id}")
    context.note(f"To see what was rejected: {command}")


def source_of(context: StepContext, settings: LoadSettings, file: SourceFile) -> InputFile:
    scope = scope_of_file(context, settings, file)
    values = {
        name: partial(render, column.value, scope)
        for name, column in settings.columns.items()
        if column.value is not None
    }
    return dataclasses.replace(input_file(context.services, file.version), values=values)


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
