"""One table's way: survey, split, read, audit, apply. Each acts on what the last one stored."""

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, PermanentError
from headrace.core.logs import redact
from headrace.engine.step import StepContext, Wait
from headrace.files.names import RUN_ID
from headrace.ports.warehouse import Field, Parameter, Query, TableRef
from headrace.steps.replicate.checkpoint import Copy, Result, Survey
from headrace.steps.replicate.chunks import DriverStaging, FederatedStaging, Staging
from headrace.steps.replicate.settings import ReplicateSettings
from headrace.steps.replicate.source import SourceDatabase
from headrace.steps.replicate.survey import split, survey
from headrace.steps.replicate.values import audit, typed
from headrace.tables.rows import DELETED_AT, Counts, ReplicaRows
from headrace.tables.schema import WriteSettings
from headrace.tables.statements import quoted
from headrace.tables.writer import TableWriter

PROVENANCE = (
    Field(name="_replicated_at", type="TIMESTAMP", description="When its last copying began"),
    Field(name=RUN_ID, type="STRING", description="The run that last copied the row"),
)


class Copier:
    def __init__(
        self, context: StepContext, step: ReplicateSettings, source: SourceDatabase, copy: Copy
    ) -> None:
        self._context, self._step, self._source, self._copy = context, step, source, copy
        self._settings = step.tables[copy.name]
        self._checks = [*step.checks, *self._settings.checks]
        project = context.services.deployment.project
        self._target = TableRef.parse(step.copy_of(copy.name), project)

    def advance(self) -> Copy | Result | None:
        """None while it waits."""
        if self._copy.error:
            return self.abandon(self._copy.error)
        try:
            return self._next()
        except PermanentError as error:
            return replace(self._copy, error=redact(str(error)))

    def abandon(self, error: str) -> Result | None:
        """None until nothing of this table's runs or can still start."""
        copy = self._copy
        if copy.survey and copy.is_split:
            staging = self._staging(copy.survey)
            if copy.audited is not None:
                if ended := self._writer(staging).stop():
                    return (
                        None if isinstance(ended, Wait) else self._done(copy.survey, staging, ended)
                    )
            elif not staging.halt():
                return None
            staging.discard()
        return Result(name=copy.name, error=error)

    def _next(self) -> Copy | Result | None:
        context, source, copy = self._context, self._source, self._copy
        if not copy.survey or not copy.is_split:
            found = copy.survey or survey(context, source, copy.name, self._settings, self._target)
            return split(context, source, replace(copy, survey=found), found, self._step.chunk_rows)
        staging = self._staging(copy.survey)
        if copy.unread:
            return staging.read()
        if copy.audited is not None:
            return self._apply(copy.survey, staging)
        if not staging.is_filled():
            return None
        rows = audit(context, copy.name, self._settings, copy.survey, staging.table)
        return replace(copy, audited=rows)

    def _apply(self, found: Survey, staging: Staging) -> Result | None:
        settings = self._settings.writing([found.fields[n].name for n in found.keys])
        counts = self._writer(staging).write(settings, lambda: self._rows(found, staging, settings))
        return self._done(found, staging, counts) if counts else None

    def _rows(self, found: Survey, staging: Staging, settings: WriteSettings) -> ReplicaRows:
        context, warehouse = self._context, self._context.services.warehouse
        values = {field: typed(f"c{n}", field.type) for n, field in enumerate(found.fields)}
        values |= zip(PROVENANCE, ("@began", "@run_id"), strict=True)
        if self._settings.deletes == "mark":
            values[DELETED_AT] = "CAST(NULL AS TIMESTAMP)"
        listed = [f"{value} AS {quoted(field.name)}" for field, value in values.items()]
        listed.append(f"c{found.width - 1} IS NOT NULL AS _is_whole")
        # The mark names the table by its time of creation, so that has to come before the lock.
        if not (table := warehouse.table(self._target)):
            warehouse.create_table(self._target, list(values), settings.layout)
            table = warehouse.table(self._target)
        if not table or (found.is_partial and table.created != found.mark.table_created):
            raise AttemptLost(f"{self._target} was dropped while its changes were being read.")
        parameters = {
            "began": Parameter(type="TIMESTAMP", value=found.mark.began),
            "run_id": Parameter(type="STRING", value=context.run.id),
        }
        sql = "SELECT\n  " + ",\n  ".join(listed) + f"\nFROM {staging.table.sql}"
        return ReplicaRows(
            fields=list(values),
            query=Query(sql=sql, parameters=parameters, labels=context.labels),
            marks=replace(found.mark, table_created=table.created).as_marks(),
            deletes=self._settings.deletes,
        )

    def _done(self, found: Survey, staging: Staging, counts: Counts) -> Result:
        self._context.wrote(self._target)
        if counts.is_superseded:
            self._context.note(f"{self._target} was not written: a later run has copied it.")
            return self._ended(staging)
        rows, chunks = self._copy.audited or 0, len(self._copy.bounds) + 1
        told = f"{rows:,} {'recent ' if found.is_partial else ''}row{'s' * (rows != 1)}"
        told += f" in {chunks:,} chunk{'s' * (chunks != 1)}"
        # A script does not tell a MERGE's deletions from its other rows.
        if self._settings.deletes == "remove" and not self._checks:
            told += f", {counts.deleted:,} removed"
        self._context.note(f"{self._target}: {told}.")
        return replace(self._ended(staging), loaded=rows)

    def _ended(self, staging: Staging) -> Result:
        staging.discard()
        copy = self._copy
        return Result(name=copy.name, chunks=len(copy.bounds) + 1, read=copy.audited or 0)

    def _staging(self, found: Survey) -> Staging:
        kind = FederatedStaging if self._source.connection.federated else DriverStaging
        return kind(self._context, self._step, self._source, self._copy, found)

    def _writer(self, staging: Staging) -> TableWriter:
        return TableWriter(self._context, self._target, f"{staging.tag}_apply", self._checks)
