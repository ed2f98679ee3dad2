from collections.abc import Sequence

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, BadInput
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.ports.warehouse import Query, TableRef
from headrace.state.records import SourceFile
from headrace.steps.base import BaseStep
from headrace.steps.load.checkpoint import Direct, LoadCheckpoint, Staged
from headrace.steps.load.direct.jobs import fill, job_ids, leftovers_table
from headrace.steps.load.duplicates import Duplicates, with_sheets
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.staging import note_skipped, pin, some, stage
from headrace.tables.casts import from_staging
from headrace.tables.jobs import halt_all, has_succeeded, staging_table, submit_load
from headrace.tables.rows import Counts, FileRows
from headrace.tables.schema import TypeMismatch
from headrace.tables.writer import TableWriter


class Load(LoadSettings, BaseStep):
    """Load files into a table: all of their rows or none."""

    def advance(self, context: StepContext) -> Outcome:
        checkpoint = context.checkpoint(LoadCheckpoint) or LoadCheckpoint()
        if self.source and checkpoint.pinned is None:
            now = context.services.clock.now()
            pinned = pin(context, self.source, allow_empty=self.allow_empty)
            return Continue(LoadCheckpoint(pinned=pinned, pinned_at=now))
        if not self.source and not context.run.files:
            raise BadInput(
                "This run has no file to load. Start it with `headrace upload`, "
                "or name the step's files with `from`."
            )
        if checkpoint.staged:
            return self._apply(context, checkpoint, checkpoint.staged)
        if checkpoint.direct:
            filled = fill(context, checkpoint.direct, staging_table(context, "load"))
            return Continue(replace(checkpoint, staged=filled)) if filled else Wait()
        staged = stage(context, self, context.table(self.table), self._files(context, checkpoint))
        if staged is None:
            return self._finish(context, read=0, loaded=0, skipped=True)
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
        if checkpoint.staged and (ended := TableWriter(context, context.table(self.table)).stop()):
            return (
                ended if isinstance(ended, Wait) else self._done(context, checkpoint.staged, ended)
            )
        if not is_quiet:
            return Wait()
        _clean_up(context)
        return None

    def _files(self, context: StepContext, checkpoint: LoadCheckpoint) -> Sequence[SourceFile]:
        if checkpoint.pinned is not None:
            return checkpoint.pinned
        # A file that came after its marker must not replace the rest of its folder.
        return (*(context.run.earlier_files if self.replaces else ()), *context.run.files)

    def _apply(self, context: StepContext, checkpoint: LoadCheckpoint, staged: Staged) -> Outcome:
        table = context.table(self.table)
        writer = TableWriter(context, table)
        if not (staged.rows or writer.has_started() or self._has_work_without_rows(context, table)):
            context.note("There were no rows to load.")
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
        staging, marker = staging_table(context, "load"), self.delete_marker
        if staged.parts:
            job_id = context.job_id("stage")
            job = submit_load(context, job_id, staged.parts, staging, staged.fields)
            if not has_succeeded(context, job):
                return None
        files = [f for f in self._files(context, checkpoint) if f.version not in staged.set_aside]
        is_checked = bool(staged.parts) or staged.has_checked_json
        select = from_staging(staging, staged.fields, has_checked_json=is_checked)
        loads = (step for step in context.plan.steps if step.kind == "load")
        rows = FileRows(
            fields=staged.fields,
            query=Query(sql=select, labels=context.labels, max_bytes_billed=self.max_bytes_billed),
            marks={"replace": _position(checkpoint, files)} if self.mode == "replace" else {},
            staging=staging,
            count=staged.rows,
            gaps=staged.gaps,
            delete_marker=(marker.column, marker.values) if marker else None,
            replaces_earlier_uploads=self.on_reupload == "replace",
            files_compete=context.run.batch == "window" and not self.source,
            earlier_loads=lambda: self._duplicates(context).earlier_loads(staged.contents),
            has_sibling=[s.settings["table"] for s in loads].count(self.table) > 1,
        )
        return with_sheets(rows, staged.contents) if self.mode == "append" else rows

    def _duplicates(self, context: StepContext) -> Duplicates:
        return Duplicates(context, self, context.table(self.table))

    def _has_work_without_rows(self, context: StepContext, table: TableRef) -> bool:
        """Declared columns are enough to create a table, and a replace empties one that exists."""
        if context.services.warehouse.table(table) is None:
            return bool(self.columns)
        return self.mode == "replace"

    def _done(self, context: StepContext, staged: Staged, counts: Counts) -> Done:
        table, is_duplicate = context.table(self.table), False
        loaded = staged.rows if counts.written is None else counts.written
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
        return self._finish(context, read=staged.rows, loaded=loaded, skipped=is_duplicate)

    def _finish(
        self, context: StepContext, *, read: int, loaded: int, skipped: bool = False
    ) -> Done:
        report = context.report
        staged = (context.checkpoint(LoadCheckpoint) or LoadCheckpoint()).staged
        rejected = staged.rejected if staged else 0
        report.rows_read, report.rows_loaded = read + rejected, loaded
        report.rows_rejected, report.rows_superseded = rejected, read - loaded
        if read:
            _clean_up(context, is_done=True)
        # A pipeline that looks for files itself goes on even if none was new.
        return Done({"rows": loaded}, skipped=skipped and not self.source)


def _position(checkpoint: LoadCheckpoint, files: Sequence[SourceFile]) -> str:
    """Where a replace stands among others: by upload time and name, or by when `from` looked."""
    if checkpoint.pinned_at:
        return f"{checkpoint.pinned_at:%Y-%m-%dT%H:%M:%S.%f}"
    return max(f"{f.version.created:%Y-%m-%dT%H:%M:%S.%f} {f.version.uri}" for f in files)


def _clean_up(context: StepContext, *, is_done: bool = False) -> None:
    services, checkpoint = context.services, context.checkpoint(LoadCheckpoint) or LoadCheckpoint()
    tables = [staging := staging_table(context, "load")]
    if direct := checkpoint.direct:
        tables += [leftovers_table(staging), *(file.table for file in direct.files)]
    for table in tables:
        services.warehouse.drop_table(table)
    if is_done and checkpoint.staged and not direct:
        # This spares a listing. What a worker staged before it died expires in a week.
        for part in checkpoint.staged.parts:
            services.objects.delete(services.deployment.state_bucket, part)
    else:
        context.clear_scratch()
