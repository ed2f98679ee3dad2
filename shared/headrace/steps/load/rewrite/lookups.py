"""What a rewrite has to ask of the table itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace.engine.step import StepContext
from headrace.files.names import RUN_ID
from headrace.ports.warehouse import Parameter, Query, Table, TableRef
from headrace.state.uploads import Spans
from headrace.steps.load.extents import SORTED_ALIKE, bound, identifying, partition_name
from headrace.steps.load.settings import LoadSettings
from headrace.tables.jobs import read_rows
from headrace.tables.modes.uploads import UPLOAD
from headrace.tables.modes.withdrawal import Withdrawal
from headrace.tables.rows import Rewrite
from headrace.tables.schema import field_named
from headrace.tables.statements import filtered, partition_start, quoted


@dataclass(frozen=True)
class Lookups:
    context: StepContext
    settings: LoadSettings
    table: TableRef
    existing: Table | None

    def rows_held(self, rewrite: Rewrite) -> int:
        """How many of the table's rows are from the withdrawn uploads."""
        if not (withdrawal := self._withdrawal(rewrite)):
            return 0
        sql = f"SELECT COUNT(*) AS held FROM {self.table.sql} WHERE {withdrawal.own_rows()}"
        return int(self._read(sql, withdrawal.parameters)[0]["held"])

    def spans_held(self, rewrite: Rewrite) -> Spans | None:
        """Of the keys on which the withdrawn uploads have any effect. None if there is none."""
        if not (withdrawal := self._withdrawal(rewrite)):
            return None
        fields = [f for f in withdrawal.existing.fields if f.type in SORTED_ALIKE]
        names = [n for n in identifying(self.settings) if n in (f.name.lower() for f in fields)]
        measures = ["COUNT(*) AS held"]
        for n, name in enumerate(map(quoted, names)):
            measures += [f"MIN({name}) AS low_{n}", f"MAX({name}) AS high_{n}"]
            measures.append(f"COUNT({name}) AS filled_{n}")
        sql = f"SELECT {', '.join(measures)} FROM ({withdrawal.traces(self.settings)})"
        [row] = self._read(sql, withdrawal.parameters)
        if not row["held"]:
            return None
        return {
            name: (bound(row[f"low_{n}"]), bound(row[f"high_{n}"]))
            for n, name in enumerate(names)
            if row[f"filled_{n}"] == row["held"]
        }

    def partitions_held(self, uploads: Sequence[str]) -> set[str]:
        if not (withdrawal := self._withdrawal(Rewrite(withdrawn=tuple(uploads)))):
            return set()
        layout = self.settings.layout
        column = field_named(layout.partition_by or "", withdrawal.existing.fields)
        start = partition_start(column, layout.granularity)
        sql = f"SELECT DISTINCT {start} AS part FROM {self.table.sql} WHERE {withdrawal.own_rows()}"
        return {partition_name(row["part"]) for row in self._read(sql, withdrawal.parameters)}

    def uploads_of_run(self) -> set[str]:
        if not self._has_loads():
            return set()
        is_ours = filtered(self.existing, f"{RUN_ID} = @run_id")
        sql = f"SELECT DISTINCT {UPLOAD} AS upload FROM {self.table.sql} WHERE {is_ours}"
        run_id = Parameter(type="STRING", value=self.context.run.id)
        return {row["upload"] for row in self._read(sql, {"run_id": run_id})}

    def _has_loads(self) -> bool:
        return self.existing is not None and RUN_ID in (f.name for f in self.existing.fields)

    def _withdrawal(self, rewrite: Rewrite) -> Withdrawal | None:
        if not (self.existing and self._has_loads() and rewrite.withdrawn):
            return None
        return Withdrawal(self.context.services.warehouse, self.table, self.existing, rewrite)

    def _read(self, sql: str, parameters: dict[str, Parameter]) -> list[dict[str, Any]]:
        query = Query(
            sql=sql,
            parameters={name: value for name, value in parameters.items() if f"@{name}" in sql},
            labels=self.context.labels,
            max_bytes_billed=self.settings.max_bytes_billed,
        )
        return list(read_rows(self.context, query))
