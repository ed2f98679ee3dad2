"""Renaming a table's columns as `renamed_from` asks, before any file is read."""

from collections.abc import Mapping

from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.ports.warehouse import Table, TableRef
from headrace.steps.load.settings import LoadSettings
from headrace.tables.jobs import has_succeeded
from headrace.tables.modes.deletions import side_name
from headrace.tables.modes.partial_rows import COLUMN_SOURCES, renamed_sources
from headrace.tables.statements import filtered, quoted
from headrace.tables.writer import run_locked


def rename_columns(context: StepContext, settings: LoadSettings, table: TableRef) -> bool:
    """False while that goes on."""
    renames = {c.renamed_from: name for name, c in settings.columns.items() if c.renamed_from}
    if not renames:
        return True
    job = context.services.warehouse.job(context.job_id("rename"))
    if job is None and not _statements(context, table, renames):
        return True

    def script() -> str:
        # Asked again under the lock, since another run may have been quicker.
        return ";\n".join(_statements(context, table, renames)) or "SELECT 1"

    job = run_locked(context, table, "rename", script)
    if job is None or not has_succeeded(context, job):
        return False
    context.note(f"Renamed in {table}: {', '.join(f'{a} to {b}' for a, b in renames.items())}.")
    return True


def _statements(context: StepContext, table: TableRef, renames: Mapping[str, str]) -> list[str]:
    """The table itself comes last, so that a script which breaks off is made again."""
    statements = []
    for each in (side_name(table, "log"), side_name(table, "tombstones"), table):
        existing = context.services.warehouse.table(each)
        held = {field.name.lower(): field.name for field in existing.fields} if existing else {}
        for old, new in renames.items():
            if existing is None or old not in held:
                continue
            if new in held:
                context.note(f"{each} has both {old} and {new}, so neither is renamed.")
                continue
            _check(each, existing, old)
            if COLUMN_SOURCES.name in held:
                name, sources = COLUMN_SOURCES.name, renamed_sources(old, new)
                differs = filtered(existing, f"{name} != {sources}")
                statements.append(f"UPDATE {each.sql} SET {name} = {sources} WHERE {differs}")
            statements.append(
                f"ALTER TABLE {each.sql} RENAME COLUMN {quoted(held[old])} TO {quoted(new)}"
            )
    return statements


def _check(table: TableRef, existing: Table, name: str) -> None:
    layout = existing.layout
    uses = {column.lower(): "clustered" for column in layout.cluster_by}
    uses[(layout.partition_by or "").lower()] = "partitioned"
    if name in uses:
        raise BadInput(
            f"BigQuery cannot rename {name}, because {table} is {uses[name]} by it. Nothing was "
            "changed. Keep the name and add the new header to the column's `aliases`, or "
            "`headrace replay` the files into a new table."
        )
