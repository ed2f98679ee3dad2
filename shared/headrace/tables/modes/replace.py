"""Replacing all rows. The table's marks keep an older file from replacing a newer one."""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace.ports.warehouse import Field
from headrace.tables.modes.base import Mode, Write
from headrace.tables.modes.uploads import UPLOAD
from headrace.tables.modes.withdrawal import Withdrawal
from headrace.tables.rows import FileRows
from headrace.tables.statements import append, counted, delete, filtered


class Replace(Mode):
    def write(self, facts: Mapping[str, Any]) -> Write:
        source = self.source
        if isinstance(self.rows, FileRows) and self.rows.files_compete:
            source += f" WHERE {UPLOAD} = (SELECT MAX({UPLOAD}) FROM {self.rows.staging.sql})"
        adding = counted(append(self.table, self.columns, source))
        return self.script(self.transaction(self._truncate(), adding))

    def rewrite(self, facts: Mapping[str, Any], withdrawal: Withdrawal) -> Write:
        # TRUNCATE does not say how many rows it takes.
        held = f"FROM {self.table.sql} WHERE {filtered(self.existing) or 'TRUE'}"
        counting = f"SET _deleted = (SELECT COUNT(*) {held})"
        return self.replacing(withdrawal, self._truncate(), self.adding, before=[counting])

    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        return whole

    def write_no_rows(self) -> Write:
        return self.statement(self._truncate())

    def _truncate(self) -> str:
        """It is free, and unlike CREATE OR REPLACE keeps layout, descriptions and policies."""
        if self.existing and self.existing.required_filter:
            # TRUNCATE cannot take the filter. A DELETE of whole partitions is free too.
            return delete(self.table, self.existing, "")
        return f"TRUNCATE TABLE {self.table.sql}"
