"""Finding the rows of uploads that are to leave a table, and the keys that they have decided."""

from dataclasses import dataclass, field, replace

from msgspec import structs

from headrace.files.names import SOURCE_URI, UPLOADED_AT
from headrace.ports.warehouse import Parameter, Table, TableRef, Warehouse
from headrace.tables.modes.base import Mode
from headrace.tables.modes.deletions import side_name
from headrace.tables.modes.partial_rows import COLUMN_SOURCES, older_sources
from headrace.tables.modes.uploads import UPLOAD, upload_of
from headrace.tables.rows import Rewrite
from headrace.tables.schema import WriteSettings, field_named
from headrace.tables.statements import column_list, filtered, quoted, same_keys

# The temporary table of the keys that have to be worked out anew.
WITHDRAWN = "_withdrawn"


@dataclass(frozen=True)
class Withdrawal:
    warehouse: Warehouse
    table: TableRef
    existing: Table
    rewrite: Rewrite
    # Those of the SQL that has been asked for.
    parameters: dict[str, Parameter] = field(default_factory=dict)

    def own_rows(self) -> str:
        """The condition for the table's rows of those uploads."""
        return self.within(self.is_withdrawn())

    def is_withdrawn(self, upload: str = UPLOAD) -> str:
        self.parameters["withdrawn"] = Parameter(type="STRING", value=list(self.rewrite.withdrawn))
        return f"{upload} IN UNNEST(@withdrawn)"

    def within(self, condition: str, alias: str = "") -> str:
        """With constants that let BigQuery leave the other partitions unread."""
        if bounds := self.rewrite.bounds:
            column = field_named(self.existing.layout.partition_by or "", self.existing.fields)
            for name, text in zip(("first_held", "last_held"), bounds, strict=True):
                self.parameters[name] = Parameter(type="STRING", value=text)
            ends = (f"CAST(@{name} AS {column.type})" for name in ("first_held", "last_held"))
            condition += f" AND {alias}{quoted(column.name)} BETWEEN {' AND '.join(ends)}"
        return filtered(self.existing, condition, alias)

    def side_table(self, kind: str) -> tuple[TableRef, Table] | None:
        found = self.warehouse.table(table := side_name(self.table, kind))
        return (table, found) if found else None

    def traces(self, settings: WriteSettings) -> str:
        """A SELECT of each key that would be different without them. In a history, with a time."""
        is_history = settings.mode == "history"
        names = [*settings.keys, *(settings.order_by[:1] if is_history else ())]
        columns, selects = column_list(list(dict.fromkeys(names))), []
        if side := self.side_table("log" if is_history else "tombstones"):
            condition = filtered(side[1], self.is_withdrawn())
            selects.append(f"SELECT {columns} FROM {side[0].sql} WHERE {condition}")
        if not (is_history and side):
            selects.append(f"SELECT {columns} FROM {self.table.sql} WHERE {self.own_rows()}")
        if COLUMN_SOURCES.name in (each.name for each in self.existing.fields):
            lines, time, uri = older_sources()
            condition = self.within(self.is_withdrawn(upload_of(time, uri)))
            selects.append(f"SELECT {columns} FROM {self.table.sql} {lines} WHERE {condition}")
        return "\nUNION ALL\n".join(selects)

    def find_keys(self, settings: WriteSettings) -> str:
        keys = column_list(settings.keys)
        traces = self.traces(settings)
        return f"CREATE TEMP TABLE {WITHDRAWN} AS\nSELECT DISTINCT {keys} FROM ({traces})"

    def narrowed[M: Mode](self, mode: M) -> M:
        """With all rows of the added uploads, and of the others those with withdrawn keys."""
        sql = self._rows_that_count(mode.rows.query.sql, mode.settings)
        return replace(
            mode, rows=replace(mode.rows, query=structs.replace(mode.rows.query, sql=sql))
        )

    def _rows_that_count(self, staged: str, settings: WriteSettings) -> str:
        self.parameters["added"] = Parameter(type="STRING", value=list(self.rewrite.added))
        upload = upload_of(f"_source.{UPLOADED_AT}", f"_source.{SOURCE_URI}")
        return (
            f"SELECT * FROM (SELECT _source.* FROM ({staged}) AS _source\n"
            f"LEFT JOIN {WITHDRAWN} AS _target ON {same_keys(settings.keys)}\n"
            f"WHERE _target.{quoted(settings.keys[0])} IS NOT NULL OR {upload} IN UNNEST(@added))"
        )


def has_withdrawn_key(settings: WriteSettings) -> str:
    """For a row of `_target`."""
    return f"EXISTS(SELECT 1 FROM {WITHDRAWN} AS _source WHERE {same_keys(settings.keys)})"
