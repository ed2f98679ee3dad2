"""Deciding what a load has to do with its files, and staging them for that."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from headrace.core.errors import ObjectMissing
from headrace.engine.step import StepContext
from headrace.files.names import SOURCE_URI
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Table, TableRef
from headrace.state.uploads import Upload
from headrace.steps.load.checkpoint import Direct, LoadCheckpoint, Reading, Staged, Watch
from headrace.steps.load.duplicates import Content, Duplicates
from headrace.steps.load.events import holds_events, verdicts_of
from headrace.steps.load.history import history_of
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import gaps_of, note_skipped, read_uploads, some, source_of
from headrace.steps.load.uploads import triggering_files, uploads_of, with_corrections


def prepare(
    context: StepContext, settings: LoadSettings, table: TableRef, checkpoint: LoadCheckpoint
) -> Staged | Direct | Reading | None:
    """None if no file is left to load."""
    existing = context.services.warehouse.table(table)
    if context.run.correction:
        from headrace.steps.load.rewrite.step import stage_correction  # imports Polars

        return stage_correction(context, settings, table, existing)
    preparation = _Preparation(context, settings, table, existing, checkpoint)
    return preparation.read(checkpoint.reading) if checkpoint.reading else preparation.stage()


class _Preparation:
    def __init__(
        self,
        context: StepContext,
        settings: LoadSettings,
        table: TableRef,
        existing: Table | None,
        checkpoint: LoadCheckpoint,
    ) -> None:
        self._context, self._settings, self._table = context, settings, table
        self._existing, self._fields = existing, existing.fields if existing else ()
        pinned = checkpoint.pinned
        files = triggering_files(context, settings) if pinned is None else pinned
        self._files = {file.version: file for file in files}
        self._uploads = uploads_of(context, settings, files, checkpoint.pinned_at)
        self._duplicates = Duplicates(context, settings, table)

    def stage(self) -> Staged | Direct | Reading | None:
        context, settings = self._context, self._settings
        uploads = self._new() if settings.mode == "append" else self._uploads
        uploads = self._with_new_events(uploads)
        # A first attempt is spared the call, and looks under the table's lock if there is a cause.
        if uploads and (context.run.is_replay or context.attempt > 1 or settings.source):
            uploads = with_corrections(context, self._table, uploads)
        if undone := [upload.cause.uri for upload in uploads if upload.is_undone]:
            note_undone(context, undone)
        if len(undone) == len(uploads):
            return None
        watch, has_versions = self._other_versions(uploads)
        if has_versions or self._changes_earlier_rows(uploads):
            return self._rewrite(uploads)
        limit = settings.direct_above
        is_large = limit is not None and any(upload.file.size > limit for upload in uploads)
        # BigQuery would copy the private columns into a table too.
        if is_large and not settings.private_columns:
            from headrace.steps.load.direct.planning import plan  # imports Polars

            sources = [source_of(context, settings, self._files[each.file]) for each in uploads]
            if direct := plan(context, settings, sources, self._fields):
                staged = replace(direct.staged, uploads=tuple(uploads), watch=watch)
                return replace(direct, staged=self._announced(staged, {}))
        return self.read(Reading(uploads=tuple(uploads), table_fields=self._fields, watch=watch))

    def read(self, reading: Reading) -> Staged | Reading:
        from headrace.files.progress import Paused  # imports Polars
        from headrace.steps.load.pausing import Turn

        context, settings, turn = self._context, self._settings, Turn(self._context, reading.so_far)
        try:
            result, good = read_uploads(
                context,
                settings,
                self._table,
                reading.table_fields,
                self._files,
                reading.uploads,
                turn=turn,
            )
        except Paused as pause:
            return replace(reading, so_far=turn.store(pause.progress))
        staged = Staged(
            parts=result.parts,
            fields=result.fields,
            rows=result.rows,
            rejected=result.rejected,
            set_aside=tuple(result.refused),
            gaps=gaps_of(result.fields, result.filled) if settings.mode == "merge" else (),
            uploads=tuple(good),
            watch=reading.watch,
        )
        return self._announced(staged, {file: form.sheet for file, form in result.forms.items()})

    def _new(self) -> list[Upload]:
        """Those that are no duplicates of what the table has."""
        contents: dict[ObjectInfo, Content] = {}
        for file in self._files:
            # Reading it will fail too, and say so.
            with suppress(ObjectMissing):
                contents[file] = self._duplicates.identify(file)
        loaded = set[str]()
        if any(field.name == SOURCE_URI for field in self._fields):
            loaded = self._duplicates.loaded(list(contents.values()), self._existing)
        if loaded:
            note_skipped(self._context, self._table, loaded)
        return [
            replace(upload, fingerprint=content.fingerprint)
            if (content := contents.get(upload.file))
            else upload
            for upload in self._uploads
            if upload.file.uri not in loaded
        ]

    def _with_new_events(self, uploads: list[Upload]) -> list[Upload]:
        """Without the files of events that have all come before."""
        services = self._context.services
        files = [each.file for each in uploads if holds_events(services, each.file)]
        verdicts = verdicts_of(services, files)
        if count := sum(len(verdict.duplicates) for verdict in verdicts.values()):
            self._context.note(f"Dropped {count:,} duplicate event{'s' * (count != 1)}.")
        stale = {file for file, each in verdicts.items() if len(each.duplicates) == each.events}
        return [upload for upload in uploads if upload.file not in stale]

    def _other_versions(self, uploads: Sequence[Upload]) -> tuple[Watch | None, bool]:
        """Whether a merge has loaded other uploads under these names, whose keys may have to go."""
        if (self._settings.mode, self._settings.on_reupload) != ("merge", "replace"):
            return None, False
        causes, uris = [each.cause for each in uploads], {each.file.uri for each in uploads}
        history = history_of(self._context.services, self._table, self._existing, causes)
        names = {each.name for each in (*uploads, *history.ledger) if each.file.uri in uris}
        watch = Watch(after=history.number, uris=tuple(sorted({file.uri for file in causes})))
        return watch, len(names) > len(uris)

    def _changes_earlier_rows(self, uploads: Sequence[Upload]) -> bool:
        is_replay = self._context.run.is_replay
        return bool(self._context.repeats) or any(
            upload.fixes or upload.is_undone or (is_replay and upload.origin) for upload in uploads
        )

    def _rewrite(self, uploads: Sequence[Upload]) -> Staged:
        from headrace.steps.load.rewrite.step import stage_again  # imports Polars

        context, settings = self._context, self._settings
        staged = stage_again(context, settings, self._table, self._existing, self._files, uploads)
        return self._announced(staged, {each.file: each.sheet or None for each in staged.uploads})

    def _announced(self, staged: Staged, sheets: Mapping[ObjectInfo, str | None]) -> Staged:
        """`sheets` is not None for a workbook."""
        contents = tuple(
            Content(
                uri=upload.file.uri,
                fingerprint=upload.fingerprint,
                sheet=None if sheets.get(upload.file) is None else upload.sheet,
            )
            for upload in staged.uploads
            if self._settings.mode == "append" and not upload.is_undone
        )
        self._duplicates.announce(contents)
        return replace(staged, contents=contents)


def note_undone(context: StepContext, uris: Sequence[str]) -> None:
    command = context.services.deployment.command("undo RUN --restore")
    context.note(f"Skipped {some(set(uris))}: it was undone. To bring it back: {command}")
