"""What merge and history share to handle deletions: the marker, and a table beside the user's."""

from collections.abc import Sequence

from msgspec.structs import replace

from headrace.files.values.parser import BOOLEAN_WORDS, BOOLEANS
from headrace.ports.warehouse import Field, Layout, Table, TableRef
from headrace.tables.modes.base import Mode
from headrace.tables.rows import Rows
from headrace.tables.schema import can_cluster, field_named, fit_table
from headrace.tables.statements import quoted

SIDE_TABLES = ("log", "tombstones")


def is_deletion(mode: Mode, rows: Rows) -> str:
    """The condition, never NULL, under which a row of `_source` deletes its key."""
    if rows.delete_marker is None:
        return "FALSE"
    column, values = rows.delete_marker
    # As text, so that the marker holds whichever type its column was given.
    words = {str(value).strip().lower() for value in values}
    is_bool = field_named(column, rows.fields).type == "BOOL"
    truths = {BOOLEAN_WORDS.get(word) for word in words if is_bool or word in BOOLEANS}
    words |= {word for word, truth in BOOLEAN_WORDS.items() if truth in truths}
    text = f"LOWER(TRIM(CAST(_source.{quoted(column)} AS STRING)))"
    return f"(IFNULL({text}, '') IN UNNEST({mode.bind('deletions', 'STRING', sorted(words))}))"


def side_name(table: TableRef, kind: str) -> TableRef:
    return replace(table, table=f"{table.table}__{kind}")


def side_table(mode: Mode, kind: str, fields: Sequence[Field]) -> tuple[TableRef, Table | None]:
    """TABLE__KIND, made ready for these fields, and what it was before."""
    table = side_name(mode.table, kind)
    existing = mode.context.services.warehouse.table(table)
    keys = (field_named(name, fields) for name in mode.settings.keys)
    clustering = tuple(key.name for key in keys if can_cluster(key))[:4]
    layout = Layout() if existing else Layout(cluster_by=clustering)
    fit_table(mode.context, table, existing, fields, layout)
    return table, existing
