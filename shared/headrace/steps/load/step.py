import dataclasses
from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, BadInput
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Query, TableRef
from headrace.steps.base import BaseStep
from headrace.steps.load.archiving import archive_files
from headrace.steps.load.checkpoint import Direct, LoadCheckpoint, Reading, Staged
from headrace.steps.load.direct.jobs import fill, job_ids, leftovers_table
from headrace.steps.load.duplicates import Duplicates, with_sheets
from headrace.steps.load.pinning import pin
from headrace.steps.load.preparing import prepare
from headrace.steps.load.quarantine import refused_files
from headrace.steps.load.renaming import rename_columns
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import note_skipped, some
from headrace.steps.load.uploads import (
    entry_of,
    files_compete,
    has_sibling,
    table_of,
    triggering_files,
    uploads_of,
)
from headrace.tables.casts import from_staging
from headrace.tables.jobs import halt_all, has_succeeded, staging_table, submit_load
from headrace.tables.rows import Counts, FileRows
from headrace.tables.schema import TypeMismatch
from headrace.tables.writer import TableWriter

MAX_LISTED_PARTS = 5_000


class Load(LoadSettings, BaseStep):
    """Load files into a table: all of their rows or none."""

    def advance(self, context: StepContext) -> Outcome:
        checkpoint = context.checkpoint(LoadCheckpoint) or LoadCheckpoint()
        if checkpoint.staged:
            return self._apply(context, checkpoint, checkpoint.staged)
        if checkpoint.direct:
            filled = fill(context, checkpoint.direct, staging_table(context, "load"))
            return Continue(replace(checkpoint, staged=filled)) if filled else Wait()
        if self.source and checkpoint.pinned is None and not context.run.correction:
            now = context.services.clock.now()
            pinned = pin(context, self)
            return Continue(LoadCheckpoint(pinned=pinned, pinned_at=now))
        if not self.source and not context.run.files:
            raise BadInput(
                "This run has no file to load. Start it with `headrace upload`, "
                "or name the step's files with `from`."
            )
        if not rename_columns(context, self, table := table_of(context, self)):
            return Wait()
        try:
            staged = prepare(context, self, table, checkpoint)
        except BadInput:
            self._archive(context, refused_files(context), has_failed=True)
            raise
        if staged is None:
            return self._finish(context, read=0, loaded=0, skipped=True)
        if isinstance(staged, Reading):
            return Continue(replace(checkpoint, reading=staged))
        if isinstance(staged, Direct):
            return Continue(replace(checkpoint, direct=staged))
        return Continue(replace(checkpoint, staged=staged))

    def stop(self, context: StepContext) -> Outcome | None:
        checkpoint = context.checkpoint(LoadCheckpoint) or LoadCheckpoint()
        # No job starts before the checkpoint that names its input is stored.
        if checkpoint.staged:
            jobs = [context.job_id("stage")] if checkpoint.staged.parts else []
        else:
            jobs = job_ids(context, checkpoint.direct) if checkpoint.direct else []
        is_quiet = halt_all(context, jobs)
        if checkpoint.staged and (ended := self._writer(context).stop()):
            return (
                ended if isinstance(ended, Wait) else self._done(context, checkpoint.staged, ended)
            )
        if not is_quiet:
            return Wait()
        _clean_up(context)
        return None

    def _apply(self, context: StepContext, checkpoint: LoadCheckpoint, staged: Staged) -> Outcome:
        table = table_of(context, self)
        writer = self._writer(context)
        has_work = staged.rows or staged.rewrite or writer.has_started()
        if not (has_work or self._has_work_without_rows(context, table)):
            context.note("There were no rows to load.")
            context.wrote(table)
            return self._finish(context, read=0, loaded=0)
        try:
            counts = writer.write(self, lambda: self._rows(context, checkpoint, staged))
        except TypeMismatch as error:
            # Staging took the table's types, so another run has created the column since.
            raise AttemptLost(str(error)) from error
        return self._done(context, staged, counts) if counts else Wait()

    def _rows(
        self, context: StepContext, checkpoint: LoadCheckpoint, staged: Staged
    ) -> FileRows | None:
        """None while the staging table is being filled."""
        staging = staging_table(context, "load")
        if staged.parts:
            job_id = context.job_id("stage")
            job = submit_load(context, job_id, _sources(staged.parts), staging, staged.fields)
            if not has_succeeded(context, job):
                return None
        is_checked = bool(staged.parts) or staged.has_checked_json
        select = from_staging(staging, staged.fields, has_checked_json=is_checked)
        rows = FileRows(
            fields=staged.fields,
            query=Query(sql=select, labels=context.labels, max_bytes_billed=self.max_bytes_billed),
            staging=staging,
            count=staged.rows,
            gaps=staged.gaps,
            delete_marker=self.marker,
            rewrite=staged.rewrite,
            entry=partial(entry_of, context, table_of(context, self), staged),
        )
        if staged.rewrite:
            return rows
        rows = dataclasses.replace(
            rows,
            marks=self._marks(context, checkpoint, staged),
            replaces_earlier_uploads=self.on_reupload == "replace",
            files_compete=files_compete(context, self),
            earlier_loads=lambda: self._duplicates(context).earlier_loads(staged.contents),
            has_sibling=has_sibling(context, self),
        )
        return with_sheets(rows, staged.contents) if self.mode == "append" else rows

    def _marks(
        self, context: StepContext, checkpoint: LoadCheckpoint, staged: Staged
    ) -> dict[str, str]:
        if self.mode != "replace":
            return {}
        files = checkpoint.pinned or triggering_files(context, self)
        good = [file for file in files if file.version not in staged.set_aside]
        uploads = uploads_of(context, self, good, checkpoint.pinned_at)
        return {"replace": max(upload.group for upload in uploads)}

    def _archive(
        self, context: StepContext, refused: Collection[ObjectInfo], *, has_failed: bool = False
    ) -> None:
        pinned = (context.checkpoint(LoadCheckpoint) or LoadCheckpoint()).pinned
        files = context.run.files if pinned is None else pinned
        # Files that were read and then found unfit, as for a key, are refused together.
        is_unfit = has_failed and not refused and context.report.rows_read is not None
        refused = [file.version for file in files] if is_unfit else refused
        archive_files(context, self, files, set(refused), has_failed=has_failed)

    def _writer(self, context: StepContext) -> TableWriter:
        return TableWriter(context, table_of(context, self), checks=self.checks)

    def _duplicates(self, context: StepContext) -> Duplicates:
        return Duplicates(context, self, table_of(context, self))

    def _has_work_without_rows(self, context: StepContext, table: TableRef) -> bool:
        """Declared columns are enough to create a table, and a replace empties one that exists."""
        if any(check.needs_rows for check in self.checks):
            return True
        if context.services.warehouse.table(table) is None:
            return bool(self.columns)
        return self.mode == "replace"

    def _done(self, context: StepContext, staged: Staged, counts: Counts) -> Done:
        table, is_duplicate = table_of(context, self), False
        loaded = staged.rows if counts.written is None else counts.written
        if staged.rewrite:
            context.wrote(table)
            context.note(
                f"Nothing was written: {table} holds none of those rows."
                if staged.rewrite.is_idle
                else f"Rewrote {table}: {counts.deleted:,} removed, {loaded:,} written."
            )
            return self._finish(context, read=staged.own_rows, loaded=min(staged.own_rows, loaded))
        if counts.is_superseded:
            context.note(f"Nothing was written: a newer file has already replaced {table}.")
        if lost := counts.left_out:
            noun = "partition" if self.mode == "replace_partitions" else "file"
            context.note(f"Left out the {noun} {some(lost)}: {table} holds a newer upload of it.")
        if self.mode == "append" and loaded < staged.rows and self._duplicates(context).are_skipped:
            existing = context.services.warehouse.table(table)
            uris = self._duplicates(context).loaded(staged.contents, existing)
            note_skipped(context, table, uris or [staged.contents[0].uri])
            is_duplicate = not loaded
        if not is_duplicate:
            context.wrote(table)
        return self._finish(context, read=staged.rows, loaded=loaded, skipped=is_duplicate)

    def _finish(
        self, context: StepContext, *, read: int, loaded: int, skipped: bool = False
    ) -> Done:
        report = context.report
        staged = (context.checkpoint(LoadCheckpoint) or LoadCheckpoint()).staged
        rejected = staged.rejected if staged else 0
        report.rows_read, report.rows_loaded = read + rejected, loaded
        report.rows_rejected, report.rows_superseded = rejected, read - loaded
        self._archive(context, staged.set_aside if staged else ())
        if read or (staged and staged.rewrite):
            _clean_up(context, is_done=True)
        # A pipeline that looks for files itself goes on even if none was new.
        return Done({"rows": loaded}, skipped=skipped and not self.source)


def _sources(parts: Sequence[str]) -> Sequence[str]:
    """A load job takes 10,000 URIs. A folder whose first part counts has no part that does not."""
    if len(parts) <= MAX_LISTED_PARTS:
        return parts
    whole = {part.rpartition("/")[0] for part in parts if part.endswith("/00000.parquet")}
    others = [part for part in parts if part.rpartition("/")[0] not in whole]
    return [*(f"{folder}/*" for folder in sorted(whole)), *others]


def _clean_up(context: StepContext, *, is_done: bool = False) -> None:
    services, checkpoint = context.services, context.checkpoint(LoadCheckpoint) or LoadCheckpoint()
    tables = [staging := staging_table(context, "load")]
    if direct := checkpoint.direct:
        tables += [leftovers_table(staging), *(file.table for file in direct.files)]
    for table in tables:
        services.warehouse.drop_table(table)
    if (
        is_done
        and checkpoint.staged
        and not (direct or checkpoint.reading or checkpoint.staged.rewrite)
    ):
        # This spares a listing. What a worker staged before it died expires in a week.
        for part in checkpoint.staged.parts:
            services.objects.delete(services.deployment.state_bucket, part)
    else:
        context.clear_scratch()
