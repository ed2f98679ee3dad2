"""An upsert: one row for each key, which is the highest in `order_by` and then the latest."""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace.files.names import RUN_ID, arrival_order
from headrace.ports.warehouse import Field
from headrace.tables import statements
from headrace.tables.checks import Subject
from headrace.tables.modes.base import Mode, Write
from headrace.tables.modes.deletions import is_deletion, side_table
from headrace.tables.modes.partial_rows import COLUMN_SOURCES, PartialRows
from headrace.tables.modes.withdrawal import Withdrawal, has_withdrawn_key
from headrace.tables.rows import DELETED_AT, FileRows, ReplicaRows
from headrace.tables.schema import field_named
from headrace.tables.statements import (
    also,
    column_list,
    counted,
    delete_targets,
    filtered,
    insert_clause,
    quoted,
    same_keys,
)


class Merge(Mode):
    def questions(self, rows: FileRows) -> dict[str, str]:
        questions = super().questions(rows)
        # Only if the partitioning column is a key. Otherwise a key may be in any partition.
        for n, key in enumerate(self.settings.keys if self.existing else ()):
            if key.lower() == self.staged_partition_column:
                questions[f"low_{n}"] = f"(SELECT MIN({quoted(key)}) FROM {rows.staging.sql})"
                questions[f"high_{n}"] = f"(SELECT MAX({quoted(key)}) FROM {rows.staging.sql})"
        return questions

    def write(self, facts: Mapping[str, Any]) -> Write:
        within = filtered(self.existing, self._span(facts), "_target.")
        if isinstance(self.rows, FileRows):
            merging, burying, fields = self._of_files(self.rows, within)
            if burying:
                both = self.transaction(counted(merging), burying, fields=fields)
                return self.script(both, fields=fields)
            return self.statement(merging, fields)
        if isinstance(self.rows, ReplicaRows):
            return self.statement(self._of_replica(self.rows, within))
        keys, order = self.settings.keys, self.settings.order_by
        return self.statement(
            statements.merge(
                self.table, self.columns, self.source, keys, order, nullable=keys, within=within
            )
        )

    def rewrite(self, facts: Mapping[str, Any], withdrawal: Withdrawal) -> Write:
        """The keys that the withdrawn rows had a say in are merged anew, from nothing."""
        is_withdrawn, before = (
            has_withdrawn_key(self.settings),
            [withdrawal.find_keys(self.settings)],
        )
        held = withdrawal.within(is_withdrawn, "_target.")
        body, fields = [counted(delete_targets(self.table, held), "_deleted")], self.rows.fields
        if side := withdrawal.side_table("tombstones"):
            body.append(delete_targets(side[0], filtered(side[1], is_withdrawn, "_target.")))
        narrowed = withdrawal.narrowed(self)
        if isinstance(narrowed.rows, FileRows) and self.has_rows:
            within = filtered(self.existing, self._span(facts), "_target.")
            merging, burying, fields = narrowed._of_files(narrowed.rows, within)
            body += [counted(merging), burying]
            if kept := withdrawal.rewrite.kept_columns:
                names = column_list([*self.settings.keys, *kept])
                before.append(
                    f"CREATE TEMP TABLE _kept AS\nSELECT {names} FROM {self.table.sql} AS _target "
                    f"WHERE {held}"
                )
                body.append(
                    f"UPDATE {self.table.sql} AS _target SET {statements.assignments(kept)}\n"
                    f"FROM _kept AS _source WHERE "
                    + withdrawal.within(same_keys(self.settings.keys), "_target.")
                )
        return self.replacing(withdrawal, *body, before=before, fields=fields)

    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        if isinstance(self.rows, ReplicaRows):
            # The source may list every key that exists, and those rows have not changed.
            return f"{whole} AND {RUN_ID} = @run_id"
        return self.with_written_keys(whole, nearby)

    def subject(self, fields: Sequence[Field]) -> Subject:
        subject = super().subject(fields)
        if isinstance(self.rows, ReplicaRows) and self.rows.deletes == "mark":
            return subject.among(f"{DELETED_AT.name} IS NULL")
        return subject

    def changes_columns(self) -> bool:
        if super().changes_columns() or not (self.existing and isinstance(self.rows, FileRows)):
            return super().changes_columns()
        is_tracked = any(field.name == COLUMN_SOURCES.name for field in self.existing.fields)
        return not is_tracked and bool(self.rows.gaps or self._has_other_columns(set()))

    def _of_files(self, rows: FileRows, within: str) -> tuple[str, str, Sequence[Field]]:
        """The MERGE, the statement that records its deletions, and the columns that it writes."""
        keys, order = self.settings.keys, [*self.settings.order_by, *arrival_order(self.columns)]
        fields, columns, source = rows.fields, self.columns, self.source
        deletes, burying, updates = "", "", {}
        if rows.delete_marker:
            deletes = is_deletion(self, rows)
            source, burying = self._with_tombstones(order, deletes)
        # Each row keeps its own value of these, since they decide what it does.
        fixed = {name.lower() for name in (*keys, *order, *rows.marker_columns)}
        if rows.gaps or self._has_other_columns(fixed):
            partial = PartialRows(self, rows, order, fixed)
            source = partial.combined(source, within, deletes)
            fields, columns = partial.fields, [*columns, COLUMN_SOURCES.name]
            updates = {name: f"_source.{quoted(name)}" for name in partial.unstaged if deletes}
        sql = statements.merge(
            self.table,
            columns,
            source,
            keys,
            order,
            within=within,
            deletes=deletes,
            updates=updates,
        )
        return sql, burying, fields

    def _has_other_columns(self, fixed: set[str]) -> bool:
        """Whether the table's rows and the staged ones may differ in the columns that they have."""
        staged = {name.lower() for name in self.columns}
        held = {field.name.lower() for field in self.existing.fields} if self.existing else staged
        return COLUMN_SOURCES.name in held or any(n[0] != "_" for n in (held ^ staged) - fixed)

    def _with_tombstones(self, order: Sequence[str], deletes: str) -> tuple[str, str]:
        """The rows that no earlier deletion outranks, and the statement that records these."""
        keys = self.settings.keys
        kept = list(dict.fromkeys(field_named(name, self.rows.fields) for name in (*keys, *order)))
        tombstones, _ = side_table(self, "tombstones", kept)
        source = (
            f"SELECT _source.* FROM ({self.source}) AS _source\n"
            f"LEFT JOIN {tombstones.sql} AS _target ON {same_keys(keys)}\n"
            f"WHERE {statements.is_not_older(order)}"
        )
        deleted = f"{self.source} AS _source WHERE {deletes}"
        return source, statements.merge(tombstones, [f.name for f in kept], deleted, keys, order)

    def _span(self, facts: Mapping[str, Any]) -> str:
        """Constants that let BigQuery leave the other partitions unread."""
        for n, key in enumerate(self.settings.keys):
            if f"low_{n}" in facts:
                field = field_named(key, self.rows.fields)
                ends = (self.bind(end, field.type, facts[f"{end}_{n}"]) for end in ("low", "high"))
                return f"_target.{quoted(field.name)} BETWEEN {' AND '.join(ends)}"
        return ""

    def _of_replica(self, rows: ReplicaRows, within: str) -> str:
        """Rows are not compared by their cursors: the table's mark keeps an older read out."""
        updates = statements.assignments(self.columns)
        is_gone, deleted = f"WHEN NOT MATCHED BY SOURCE{also(within)}", DELETED_AT.name
        clauses = [
            f"MERGE {self.table.sql} AS _target\nUSING (\n{self.source}\n) AS _source",
            f"ON {same_keys(self.settings.keys)}{also(within)}",
            f"WHEN MATCHED AND _source._is_whole THEN UPDATE SET {updates}",
            insert_clause(self.columns, "_source._is_whole"),
        ]
        if rows.deletes == "remove":
            clauses.append(f"{is_gone} THEN DELETE")
        elif rows.deletes == "mark":
            clauses += [
                f"WHEN MATCHED AND _target.{deleted} IS NOT NULL THEN UPDATE SET {deleted} = NULL",
                f"{is_gone} AND _target.{deleted} IS NULL THEN UPDATE SET {deleted} = @began",
            ]
        return "\n".join(clauses)
