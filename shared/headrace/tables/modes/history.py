"""A slowly changing dimension of type 2.

A row that repeats the version before it opens no new one, but a late file may come between the two.
So every row is kept in a log, and the versions of each key in a load are worked out from that anew.
They depend only on what the log holds, and so not on the order in which it was filled.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from headrace.core.errors import BadInput
from headrace.files.names import RUN_ID, arrival_order
from headrace.ports.warehouse import Field
from headrace.tables import statements
from headrace.tables.checks import Subject
from headrace.tables.modes.base import Mode, Write
from headrace.tables.modes.deletions import is_deletion, side_name, side_table
from headrace.tables.modes.withdrawal import WITHDRAWN, Withdrawal
from headrace.tables.rows import FileRows, Rows
from headrace.tables.schema import field_named
from headrace.tables.statements import (
    also,
    column_list,
    counted,
    filtered,
    insert_clause,
    quoted,
    same_keys,
)

VALID_FROM, VALID_TO, IS_CURRENT = VALIDITY = "_valid_from", "_valid_to", "_is_current"
# What the rows of a query have in place of an upload's time.
AS_OF = Field(name="_as_of", type="TIMESTAMP", description="The `ts` of the run that wrote it")


def validity(time_type: str) -> tuple[Field, ...]:
    return (
        Field(name=VALID_FROM, type=time_type, description="When this version began"),
        Field(name=VALID_TO, type=time_type, description="When it had ended; NULL while it holds"),
        Field(name=IS_CURRENT, type="BOOL", description="Whether it still holds"),
    )


class History(Mode):
    def table_questions(self) -> dict[str, str]:
        if not self.existing or VALID_FROM in (field.name for field in self.existing.fields):
            return {}
        every_row = filtered(self.existing) or "TRUE"
        return {"has_rows": f"EXISTS(SELECT 1 FROM {self.table.sql} WHERE {every_row})"}

    def check(self, facts: Mapping[str, Any]) -> None:
        if facts.get("has_rows"):
            is_load = isinstance(self.rows, FileRows)
            raise BadInput(
                f"{self.table} has rows that were not loaded as a history. Load into a new table"
                + (", and use `headrace replay` for the earlier files." if is_load else ".")
            )
        super().check(facts)

    def write(self, facts: Mapping[str, Any]) -> Write:
        names, guard = self.settings.keys, ""
        keys = f"SELECT DISTINCT {column_list(names)} FROM ({self.source})"
        if not isinstance(self.rows, FileRows):
            lacking = " OR ".join(f"{quoted(name)} IS NULL" for name in names)
            guard = (
                f"ASSERT NOT EXISTS(SELECT 1 FROM ({self.source}) WHERE {lacking}) "
                "AS 'A row has NULL in its keys, so it has no history. Leave such rows out.'"
            )
        logging, rebuilding, fields = self._statements(keys)
        both = self.transaction(counted(logging), rebuilding, fields=fields)
        return self.script(guard, both, fields=fields)

    def written_rows(self, fields: Sequence[Field], whole: str, nearby: str) -> str:
        # A version that an earlier run has ended can no longer be mended, so it must not block.
        is_own = f"_target.{RUN_ID} = {self.bind('run_id', 'STRING', self.context.run.id)}"
        return f"{self.with_written_keys(whole, nearby)} WHERE _target.{IS_CURRENT} OR {is_own}"

    def subject(self, fields: Sequence[Field]) -> Subject:
        return super().subject(fields).among(IS_CURRENT)

    def rewrite(self, facts: Mapping[str, Any], withdrawal: Withdrawal) -> Write:
        """The withdrawn rows leave the log, where those that they had displaced return."""
        narrowed, names = withdrawal.narrowed(self), column_list(self.settings.keys)
        keys = f"SELECT {names} FROM {WITHDRAWN}"
        if self.has_rows:
            keys += f" UNION DISTINCT SELECT {names} FROM ({narrowed.source})"
        logging, rebuilding, fields = narrowed._statements(keys)
        log, logged = withdrawal.side_table("log") or (side_name(self.table, "log"), None)
        return self.replacing(
            withdrawal,
            statements.delete(log, logged, withdrawal.is_withdrawn()),
            counted(statements.delete(self.table, None, withdrawal.own_rows()), "_deleted"),
            counted(logging) if self.has_rows else "",
            rebuilding,
            before=[withdrawal.find_keys(self.settings)],
            fields=fields,
        )

    def _statements(self, changed_keys: str) -> tuple[str, str, list[Field]]:
        """What logs the rows, what brings these keys' versions in line, and the table's columns."""
        rows, keys, order_by = self.rows, self.settings.keys, self.settings.order_by
        arrival = arrival_order(self.columns) if isinstance(rows, FileRows) else (AS_OF.name,)
        time, *ties = dict.fromkeys([*order_by, *arrival])
        log, logged = side_table(self, "log", rows.fields)
        staged = {name.lower() for name in self.columns}
        unstaged = [f for f in logged.fields if f.name.lower() not in staged] if logged else []
        logging = statements.merge(
            log,
            self.columns,
            self.source,
            [*keys, time],
            ties,
            nullable=[time],
            within=filtered(logged, alias="_target."),
            # A row stands for itself alone, whatever row it corrects.
            updates={field.name: "NULL" for field in unstaged},
        )
        fields = [*rows.fields, *unstaged]
        of_changed_keys = (
            f"{log.sql} AS _source\n    JOIN ({changed_keys}) AS _target ON {same_keys(keys)}\n"
            f"    WHERE {filtered(logged, alias='_source.') or 'TRUE'}"
        )
        rebuilding = _rebuild(self, rows, of_changed_keys, [field.name for field in fields], time)
        fields += validity(field_named(time, fields).type)
        return logging, rebuilding, fields


def _rebuild(mode: Mode, rows: Rows, log: str, columns: Sequence[str], time: str) -> str:
    """Bring versions in line with `log`, a FROM clause with one row for each key and time.

    A version begins where a tracked column changes. A deletion only ends one.
    """
    keys, run_id = mode.settings.keys, mode.bind("run_id", "STRING", mode.context.run.id)
    fixed = [name.lower() for name in (*keys, *mode.settings.order_by, *rows.marker_columns)]
    tracked = [name for name in columns if name[0] != "_" and name.lower() not in fixed]
    within = filtered(mode.existing, alias="_target.")
    content = f"TO_JSON_STRING(STRUCT({column_list(tracked, '_source.')}))" if tracked else "'{}'"
    in_time = f"PARTITION BY {column_list(keys)} ORDER BY {VALID_FROM}"
    in_time_alike = f"PARTITION BY {column_list(keys)}, _is_change ORDER BY {VALID_FROM}"
    source = f"""SELECT *, _is_change AND _content != '' AS _is_version,
  LEAD({VALID_FROM}) OVER ({in_time_alike}) AS {VALID_TO},
  LEAD({VALID_FROM}) OVER ({in_time_alike}) IS NULL AS {IS_CURRENT}
FROM (
  SELECT *, _content IS DISTINCT FROM LAG(_content) OVER ({in_time}) AS _is_change
  FROM (
    SELECT _source.*, _source.{quoted(time)} AS {VALID_FROM},
      IF({is_deletion(mode, rows)}, '', {content}) AS _content
    FROM {log}
  )
)"""
    written = [*columns, *VALIDITY]
    # Versions that neither this run's rows nor a new end have changed are left untouched.
    differs = (
        f"_source._run_id = {run_id} OR _target.{VALID_TO} IS DISTINCT FROM _source.{VALID_TO}"
    )
    # A rewrite brings back rows under the runs that first loaded them.
    differs = "TRUE" if isinstance(rows, FileRows) and rows.rewrite else differs
    return (
        f"MERGE {mode.table.sql} AS _target\nUSING (\n{source}\n) AS _source\n"
        f"ON {same_keys([*keys, VALID_FROM], [VALID_FROM])}{also(within)}\n"
        "WHEN MATCHED AND NOT _source._is_version THEN DELETE\n"
        f"WHEN MATCHED AND ({differs}) THEN UPDATE SET {statements.assignments(written)}\n"
        + insert_clause(written, "_source._is_version")
    )
