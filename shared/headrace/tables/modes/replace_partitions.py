"""Replacing the partitions that the rows fall into.

A script's variables name them, since only constants let BigQuery leave the others unread.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from headrace.ports.warehouse import Field
from headrace.tables.modes.base import MAX_PARTITIONS, TOO_MANY_PARTITIONS, Mode, Write
from headrace.tables.modes.uploads import LEFT_OUT, NEWER_PARTS, compare_uploads, newest_rows
from headrace.tables.modes.withdrawal import Withdrawal
from headrace.tables.rows import FileRows
from headrace.tables.schema import field_named
from headrace.tables.statements import (
    append,
    counted,
    delete,
    literal,
    partition_start,
    quoted,
)

_LATEST = "9999-12-31 23:59:59.999999"


class _Choice(NamedTuple):
    """The SQL with which a script works on the partitions that its variables name."""

    type: str
    start: str
    variables: dict[str, str]
    # What follows `_choose`.
    bounding: list[str]
    condition: str
    deleting: str


class ReplacePartitions(Mode):
    def write(self, facts: Mapping[str, Any]) -> Write:
        rows, source, choice = self.rows, self.source, self._choice()
        start, variables = choice.start, choice.variables
        if isinstance(rows, FileRows):
            choosing = [
                _choose(f"SELECT {start} AS _part FROM {rows.staging.sql}"),
                *choice.bounding,
                compare_uploads(self, rows, start, choice.condition),
                f"IF ARRAY_LENGTH(_left_out) > 0 THEN\n{_choose(NEWER_PARTS)};\nEND IF",
            ]
            source, variables = newest_rows(rows, start, choice.condition), variables | LEFT_OUT
        else:
            is_few = f"ARRAY_LENGTH(_partitions) <= {MAX_PARTITIONS}"
            choosing = [
                _choose(f"SELECT {start} AS _part FROM ({source})"),
                *choice.bounding,
                f"ASSERT {is_few} AS {literal(TOO_MANY_PARTITIONS)}",
            ]
        replacing = self.transaction(
            choice.deleting, counted(append(self.table, self.columns, source))
        )
        return self.script(*choosing, replacing, variables=variables)

    def rewrite(self, facts: Mapping[str, Any], withdrawal: Withdrawal) -> Write:
        choice = self._choice()
        names = self.bind("partitions", "STRING", list(withdrawal.rewrite.partitions))
        start = f"CAST(NULLIF(_name, '') AS {choice.type})"
        choosing = _choose(f"SELECT {start} AS _part FROM UNNEST({names}) AS _name")
        return self.replacing(
            withdrawal,
            counted(choice.deleting, "_deleted"),
            self.adding,
            before=[choosing, *choice.bounding],
            variables=choice.variables,
        )

    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        return f"{whole} AND {self._choice().condition}"

    def _choice(self) -> _Choice:
        layout = self.settings.layout
        column = field_named(layout.partition_by or "", self.rows.fields)
        start = partition_start(column, layout.granularity)
        variables = {"_partitions": f"ARRAY<{column.type}>", "_with_null": "BOOL"}
        name, among = quoted(column.name), f"{start} IN UNNEST(_partitions)"
        bounding = []
        if column.type == "DATETIME":
            # No truncation of a DATETIME is sure to prune, and a range is.
            variables |= {"_first": "DATETIME", "_last": "DATETIME"}
            among = f"({name} BETWEEN _first AND _last AND {among})"
            starts = "FROM UNNEST(_partitions) AS _start"
            # The year 9999 has no partition after it.
            after = f"DATETIME_ADD(MAX(_start), INTERVAL 1 {layout.granularity.upper()})"
            last = f"IF(MAX(_start) >= DATETIME '9999-01-01', DATETIME '{_LATEST}', {after})"
            bounding = [
                f"SET _first = (SELECT MIN(_start) {starts})",
                f"SET _last = (SELECT {last} {starts})",
            ]
        # A filter on this column alone, so that the DELETE drops whole partitions unread.
        chosen = f"({among} OR ({name} IS NULL AND _with_null))"
        is_filtered = self.existing and self.existing.required_filter == column.name
        deleting = delete(self.table, None if is_filtered else self.existing, chosen)
        return _Choice(column.type, start, variables, bounding, chosen, deleting)


def _choose(starts: str) -> str:
    """Set the variables from a query with the column `_part`."""
    return (
        f"SET _partitions = ARRAY(SELECT DISTINCT _part FROM ({starts}) WHERE _part IS NOT NULL);\n"
        f"SET _with_null = EXISTS(SELECT 1 FROM ({starts}) WHERE _part IS NULL)"
    )
