"""What a load stages when it changes earlier rows: for a fix or an undo, or when it runs again."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.files.names import EVENT_FIELDS
from headrace.files.progress import Staging
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Table, TableRef
from headrace.state.records import SourceFile
from headrace.state.uploads import Upload
from headrace.steps.load import quarantine
from headrace.steps.load.checkpoint import Staged
from headrace.steps.load.rewrite.fixes import FixedUpload, FixRefused, Layer, refused_rejects
from headrace.steps.load.rewrite.planning import Planner, granted
from headrace.steps.load.rewrite.rereading import Rereader
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import check_fit, point_to_rejects, read_uploads, report_refusal


def stage_again(
    context: StepContext,
    settings: LoadSettings,
    table: TableRef,
    existing: Table | None,
    files: Mapping[ObjectInfo, SourceFile],
    uploads: Sequence[Upload],
) -> Staged:
    """The run's own files, in place of what they or their earlier versions gave."""
    rewriting = _Rewriting(context, settings, table, existing, uploads)
    corrected = [upload for upload in uploads if upload.fixes or upload.is_undone]
    if plain := [upload for upload in uploads if not (upload.fixes or upload.is_undone)]:
        fields = existing.fields if existing else ()
        rewriting.adopt(
            *read_uploads(
                context, settings, table, fields, files, plain, has_others=bool(corrected)
            )
        )
    return rewriting.staged(corrected)


def stage_correction(
    context: StepContext, settings: LoadSettings, table: TableRef, existing: Table | None
) -> Staged:
    assert context.run.correction
    wishes = context.run.correction.targets[context.step.name][context.index].uploads
    rewriting = _Rewriting(context, settings, table, existing, wishes)
    return rewriting.staged(granted(context, table, rewriting.planner, wishes))


class _Rewriting:
    def __init__(
        self,
        context: StepContext,
        settings: LoadSettings,
        table: TableRef,
        existing: Table | None,
        uploads: Sequence[Upload],
    ) -> None:
        self._context, self._settings, self._table = context, settings, table
        self.planner = Planner(context, settings, table, existing, uploads)
        self._rereader = Rereader(context, settings, existing)
        self._rereader.renames = self.planner.ledger.renames
        self._changed: list[Upload] = []
        self._rows = self._rejected = 0
        context.report.rejects = []

    def adopt(self, staging: Staging, uploads: Sequence[Upload]) -> None:
        self._rereader.add(self._rereader.converter.reading(uploads, staging))
        self._changed += uploads
        self._rows, self._rejected = self._rows + staging.rows, self._rejected + staging.rejected

    def staged(self, uploads: Sequence[Upload]) -> Staged:
        planner, rereader = self.planner, self._rereader
        surviving = [upload for upload in uploads if not upload.is_undone]
        planner.check_files(surviving)
        read = rereader.described([self._read(upload) for upload in surviving])
        changed = [*self._changed, *read, *(upload for upload in uploads if upload.is_undone)]
        plan = planner.plan(changed, rereader.partitions_of)
        planner.check_files(rereader.unread(plan.staged))
        rereader.renames = plan.renames
        rereader.read(plan.staged)
        staged = rereader.staged(plan)
        return replace(staged, uploads=tuple(changed), own_rows=self._rows, rejected=self._rejected)

    def _read(self, upload: Upload) -> Upload:
        context = self._context
        try:
            fixed = FixedUpload(self._rereader.converter, upload, self._settings)
        except FixRefused as error:
            rejects = quarantine.store(context, refused_rejects(error))
            report_refusal(context, [rejects], error.layer.read)
            raise
        first, last = fixed.layers[0], fixed.layers[-1]
        own: Layer | None
        self._check(fixed)
        self._rereader.add(fixed.reading())
        if upload.fixes and upload.fixes[-1].run_id == context.run.id:
            # A fix reports on its own file, and every other run on the upload.
            own, rows, rejected = last, last.converted.staging.rows, len(last.rejected)
        else:
            own = first if first.file == upload.file else None
            rows = sum(layer.read - len(layer.fixed) for layer in fixed.layers) - fixed.rejected
            rejected = fixed.rejected
            if upload.fixes:
                context.note(f"{upload.file.uri} has the fix of run {upload.fixes[-1].run_id}.")
        self._rows, self._rejected = self._rows + rows, self._rejected + rejected
        for note in own.converted.staging.notes if own else ():
            context.note(note)
        if own and own.converted.rejects:
            context.report.rejects.append(quarantine.store(context, own.converted.rejects))
            if own is last:
                point_to_rejects(context)
        return fixed.upload

    def _check(self, fixed: FixedUpload) -> None:
        stagings = [layer.converted.staging for layer in fixed.layers]
        is_alone = len(self._context.run.files) < 2
        try:
            for staging in [each for each in stagings if each.rows] or stagings[:is_alone]:
                # A corrected event gets its own columns only as it takes its place.
                fields = tuple(dict.fromkeys([*staging.fields, *EVENT_FIELDS * fixed.has_events]))
                check_fit(self._settings, self._table, dataclasses.replace(staging, fields=fields))
        except BadInput as error:
            name = fixed.layers[-1].file.name
            raise BadInput(f"{name}: {error}\nNothing was changed.") from None
