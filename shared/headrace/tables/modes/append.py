"""Adding rows: those of a file once, or in place of what the same file gave before."""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace.core.ids import digest, pipeline_of
from headrace.engine.step import StepContext
from headrace.files.names import RUN_ID, SOURCE_MEMBER, SOURCE_SHEET, SOURCE_URI
from headrace.ports.warehouse import Field, Layout, Table, TableRef
from headrace.tables.modes.base import Mode, Write
from headrace.tables.modes.uploads import (
    LEFT_OUT,
    NEWER_PARTS,
    UPLOAD,
    compare_uploads,
    newest_rows,
)
from headrace.tables.modes.withdrawal import Withdrawal
from headrace.tables.rows import FileRows
from headrace.tables.schema import sql_type
from headrace.tables.statements import append, counted, delete, filtered, quoted


def files_loaded_by(table: TableRef, existing: Table | None) -> str:
    """A query for the URIs of those `@duplicates` whose rows the table really has."""
    condition = filtered(existing, _is_duplicate(existing))
    return f"SELECT DISTINCT {SOURCE_URI} FROM {table.sql} WHERE {condition}"


def receipt_of(context: StepContext, table: TableRef) -> TableRef:
    """Has a row once any attempt of the step has appended by a script."""
    deployment, name = context.services.deployment, f"receipt_{digest(context.effect_id, table.id)}"
    return TableRef(project=deployment.project, dataset=deployment.staging_dataset, table=name)


class Append(Mode):
    def write(self, facts: Mapping[str, Any]) -> Write:
        source = self.source
        if isinstance(rows := self.rows, FileRows):
            self.bind("duplicates", "STRING", duplicates := rows.earlier_loads())
            if rows.replaces_earlier_uploads:
                return self._replace_earlier_uploads(rows)
            if self.context.run.is_replay:
                return self._replace_the_same_uploads(rows)
            if duplicates:
                loaded = files_loaded_by(self.table, self.existing)
                source += f" WHERE {SOURCE_URI} NOT IN ({loaded})"
        adding = append(self.table, self.columns, source)
        return self._once(adding) if rows.checks or self.runs_first else self.statement(adding)

    def _once(self, adding: str) -> Write:
        """Unlike a statement, a script can fail after it has added its rows."""
        if self.is_trial:
            return self.statement(adding)
        receipt, written = receipt_of(self.context, self.table), Field(name="written", type="INT64")
        self.context.services.warehouse.create_table(receipt, [written], Layout())
        return self.script(
            self.transaction(
                counted(adding), f"INSERT INTO {receipt.sql} (written) SELECT _written"
            ),
            unless=f"IF EXISTS(SELECT 1 FROM {receipt.sql}) THEN\n"
            f"SET _written = (SELECT MAX(written) FROM {receipt.sql});",
        )

    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        """They are known without reading the table."""
        staged = set(map(str.lower, self.columns))
        lacking = "".join(
            f", CAST(NULL AS {sql_type(field)}) AS {quoted(field.name)}"
            for field in fields
            if field.name.lower() not in staged
        )
        return f"SELECT *{lacking} FROM ({self.source})"

    def rewrite(self, facts: Mapping[str, Any], withdrawal: Withdrawal) -> Write:
        deleting = counted(delete(self.table, None, withdrawal.own_rows()), "_deleted")
        return self.replacing(withdrawal, deleting, self.adding)

    def _replace_earlier_uploads(self, rows: FileRows) -> Write:
        is_newer = f"{SOURCE_URI} IN ({NEWER_PARTS})"
        is_older = f"{UPLOAD} NOT IN (SELECT _newest FROM _compared)"
        replaced = f"{is_newer} AND ({is_older} OR {self._is_same_upload(rows)})"
        deleting = delete(self.table, self.existing, replaced)
        adding = append(self.table, self.columns, newest_rows(rows, SOURCE_URI, is_newer))
        # A DELETE is billed for the table's rows, so a file's first upload does without.
        if_held = f"IF EXISTS({NEWER_PARTS} AND _is_held) THEN\n{deleting};\nEND IF"
        return self.script(
            compare_uploads(self, rows, SOURCE_URI, _is_staged(rows, SOURCE_URI)),
            self.transaction(if_held, counted(adding)),
            variables=LEFT_OUT,
            is_repeatable=not rows.has_sibling,
        )

    def _replace_the_same_uploads(self, rows: FileRows) -> Write:
        """A replay replaces what these very uploads, or their duplicates, loaded."""
        is_duplicate = f"{_is_duplicate(self.existing)} AND {_is_staged(rows, SOURCE_URI)}"
        replaced = f"({self._is_same_upload(rows)} OR ({is_duplicate}))"
        replacing = self.transaction(delete(self.table, self.existing, replaced), self.adding)
        # Beside a sibling it spares this run's rows, so a second time would double its own.
        return self.script(replacing, is_repeatable=not rows.has_sibling)

    def _is_same_upload(self, rows: FileRows) -> str:
        """Whether a row is from a staged upload, and is not what another step loads from that."""
        held, staged = _part(self.existing.fields if self.existing else ()), _part(rows.fields)
        run, is_same = self.context.run, _is_staged(rows, UPLOAD)
        if (held, staged) != ("''", "''"):
            ours = f"SELECT CONCAT({UPLOAD}, ' ', {staged}) FROM ({self.source})"
            is_sheet = f"CONCAT({UPLOAD}, ' ', {held}) IN ({ours})"
            # A pipeline's only load replaces any sheet, as when `read.sheet` has been corrected.
            pipeline = self.bind("pipeline", "STRING", pipeline_of(run.id))
            is_own = f"REGEXP_REPLACE({RUN_ID}, r'-[^-]*$', '') = {pipeline} AND {is_same}"
            is_same = is_sheet if rows.has_sibling or run.only_step else f"({is_sheet} OR {is_own})"
        is_earlier = f"{RUN_ID} != {self.bind('run_id', 'STRING', run.id)}"
        return f"({is_same} AND {is_earlier})" if rows.has_sibling else is_same


def _is_duplicate(existing: Table | None) -> str:
    sheet = _sheet(existing.fields if existing else ())
    return f"CONCAT({RUN_ID}, ' ', {SOURCE_URI}, ' ', {sheet}) IN UNNEST(@duplicates)"


def _sheet(fields: Sequence[Field]) -> str:
    has_sheets = any(field.name == SOURCE_SHEET.name for field in fields)
    return f"IFNULL({SOURCE_SHEET.name}, '')" if has_sheets else "''"


def _part(fields: Sequence[Field]) -> str:
    """Which part of its upload a row is from: two steps may each load one of their own."""
    has_members = any(field.name == SOURCE_MEMBER.name for field in fields)
    sheet = _sheet(fields)
    return f"CONCAT(IFNULL({SOURCE_MEMBER.name}, ''), {sheet})" if has_members else sheet


def _is_staged(rows: FileRows, value: str) -> str:
    return f"{value} IN (SELECT {value} FROM {rows.staging.sql})"
