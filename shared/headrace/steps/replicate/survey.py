"""Deciding which columns and rows of a table to read, and where to cut them into chunks."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from headrace.core.errors import PermanentError
from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.files.names import column_name
from headrace.ports.warehouse import Field, Table, TableRef
from headrace.spec.base import suggest
from headrace.steps.replicate.checkpoint import Copy, Survey
from headrace.steps.replicate.dialect import DATED, Column, Key
from headrace.steps.replicate.settings import TableSettings
from headrace.steps.replicate.source import SourceDatabase
from headrace.steps.replicate.watermark import Mark, wall_clock, window_start
from headrace.tables.lock import TableLock
from headrace.tables.schema import can_cluster

# One load takes 10,000 URIs.
MAX_CHUNKS = 10_000
_EVERY_ROW = "1 = 1"
_SPLITTING_TURN = timedelta(minutes=1)


def survey(
    context: StepContext,
    source: SourceDatabase,
    name: str,
    settings: TableSettings,
    target: TableRef,
) -> Survey:
    began = context.services.clock.now()
    shape = source.shape(name)
    excluded = _named(shape.columns, "exclude", settings.exclude)
    columns = [column for column in shape.columns if column not in excluded]
    keys = _named(shape.columns, "keys", settings.keys) or shape.primary_key
    if hidden := [key.name for key in keys if key in excluded]:
        raise PermanentError(f"{hidden[0]} is a key, so it cannot be excluded. Set other `keys`.")
    fields = _fields(columns, _named(shape.columns, "as_text", settings.as_text))
    _check_layout(settings, fields)
    existing = context.services.warehouse.table(target)
    _note_dropped(context, target, existing, fields)

    way_in = source.connection.model_dump(include={"host", "port", "socket", "federated"})
    origin = (way_in, source.connection.database, name, settings.cursor, settings.keys)
    subject = digest(origin, [(field.name, field.type) for field in fields])
    found = Survey(
        columns=tuple(columns),
        fields=tuple(fields),
        keys=tuple(map(columns.index, keys)),
        wanted=_EVERY_ROW,
        rows=0,
        mark=Mark(began=began, subject=subject, read_whole=began),
    )
    if settings.mode == "full":
        return replace(found, rows=source.count(name, [_EVERY_ROW])[0])
    if not keys:
        raise PermanentError("A delta needs a key, and there is no primary key. Set `keys`.")
    [cursor] = _named(shape.columns, "cursor", [settings.cursor])
    last = Mark.among(TableLock(context.services, target).marks())
    if last and not _still_holds(last, found.mark, existing, settings):
        last = None
    return _delta(context, source, name, settings, found, cursor, last)


def _still_holds(last: Mark, new: Mark, existing: Table | None, settings: TableSettings) -> bool:
    # A column that is added with a default changes every row, and no row's cursor.
    if last.subject != new.subject or not existing or existing.created != last.table_created:
        return False
    age = (new.began - last.read_whole).total_seconds()
    return settings.reread_every is None or age < settings.reread_every


def _delta(
    context: StepContext,
    source: SourceDatabase,
    name: str,
    settings: TableSettings,
    found: Survey,
    cursor: Column,
    last: Mark | None,
) -> Survey:
    if cursor.type not in DATED:
        raise PermanentError(
            f"The cursor {cursor.name} is {cursor.type}, not a date or time. "
            "Name another, or copy in full."
        )
    dialect = source.dialect
    local = source.connection.timezone or context.plan.timezone
    zone = ZoneInfo("UTC" if cursor.type == "TIMESTAMP" else local)
    # Before any row is read, so that whatever changes meanwhile lies above it.
    watermark = _highest(source, name, cursor, wall_clock(found.mark.began, zone))
    found = replace(found, mark=replace(found.mark, watermark=watermark))
    if last and last.watermark:
        start = window_start(last.watermark, timedelta(seconds=settings.overlap), zone)
        changed = f"({dialect.since(cursor, start)} OR {dialect.undated(cursor)})"
        mark = replace(found.mark, read_whole=last.read_whole, table_created=last.table_created)
        found = replace(found, mark=mark, is_partial=True)
        is_swept = settings.deletes != "keep"
        found = replace(found, changed=changed) if is_swept else replace(found, wanted=changed)
    rows, undated = source.count(name, [found.wanted, dialect.undated(cursor)])
    if undated:
        context.note(f"{name}: every run reads the rows that have no {cursor.name}: {undated:,}.")
    return replace(found, rows=rows)


def _highest(source: SourceDatabase, name: str, cursor: Column, now: datetime) -> datetime | None:
    """One row dated in the future would hide all changes until then, so those do not count."""
    dialect = source.dialect
    rest = source.where(
        name,
        f"{cursor.sql} <= {dialect.timestamp(cursor, now)}",
        f"{cursor.sql} > '1970-01-02'",
        # MySQL can hold a date whose month or day is zero.
        f"{cursor.text} NOT LIKE '%-00%'",
    )
    rows = source.ask([cursor.text], f"{rest} ORDER BY {cursor.sql} DESC LIMIT 1")
    return datetime.fromisoformat(str(rows[0][0])) if rows else None


def split(
    context: StepContext, source: SourceDatabase, copy: Copy, found: Survey, size: int
) -> Copy:
    """Find further bounds. Each is a key that exists, so keys may be sparse or of any type."""
    keys = [found.columns[position] for position in found.keys]
    chunks = math.ceil(found.rows / size)
    if chunks > 1 and not keys:
        context.note(f"{copy.name} has no primary key, so it is one chunk. Set `keys` to split it.")
        chunks = 1
    if chunks > MAX_CHUNKS:
        raise PermanentError(f"{found.rows:,} rows make over {MAX_CHUNKS:,} chunks of {size:,}.")
    clock, bounds = context.services.clock, list(copy.bounds)
    until = clock.now() + _SPLITTING_TURN
    while len(bounds) < chunks - 1:
        conditions = [found.wanted, f"NOT {_has_null(keys)}"]
        conditions += [source.dialect.above(keys, bound) for bound in bounds[-1:]]
        order = ", ".join(key.sql for key in keys)
        rest = f"{source.where(copy.name, *conditions)} ORDER BY {order} LIMIT 1 OFFSET {size - 1}"
        rows = source.ask(list(map(source.dialect.key_text, keys)), rest)
        if not rows:
            break
        bounds.append(tuple(map(str, rows[0])))
        if clock.now() > until:
            return replace(copy, bounds=tuple(bounds))
    return replace(copy, bounds=tuple(bounds), is_split=True)


def chunk_range(source: SourceDatabase, found: Survey, bounds: Sequence[Key], chunk: int) -> str:
    """Every possible row is in exactly one range: the ends are open, and the last has the NULLs."""
    if not bounds:
        return _EVERY_ROW
    keys = [found.columns[position] for position in found.keys]
    if chunk == len(bounds):
        return f"({source.dialect.above(keys, bounds[-1])} OR {_has_null(keys)})"
    conditions = [f"NOT {_has_null(keys)}", source.dialect.above(keys, bounds[chunk], negated=True)]
    if chunk:
        conditions.append(source.dialect.above(keys, bounds[chunk - 1]))
    return " AND ".join(conditions)


def _has_null(keys: Sequence[Column]) -> str:
    return "(" + " OR ".join(f"{key.sql} IS NULL" for key in keys) + ")"


def _named(columns: Sequence[Column], setting: str, names: Sequence[str]) -> list[Column]:
    """Names are the source's, in any case unless two columns differ only in that."""
    known = {column.name.lower(): column for column in columns}
    exact = {column.name: column for column in columns}
    for name in names:
        if name.lower() not in known:
            raise PermanentError(f'{setting} names no column "{name}". {suggest(name, exact)}')
    return [exact.get(name) or known[name.lower()] for name in names]


def _fields(columns: Sequence[Column], as_text: Sequence[Column]) -> list[Field]:
    owners: dict[str, str] = {}
    fields = []
    for position, column in enumerate(columns, 1):
        name = column_name(column.name) or f"column_{position}"
        if (owner := owners.setdefault(name, column.name)) != column.name:
            raise PermanentError(
                f'The columns "{owner}" and "{column.name}" would both be called {name}. '
                "Exclude one, or copy a view that renames it."
            )
        fields.append(Field(name=name, type="STRING" if column in as_text else column.type))
    return fields


def _check_layout(settings: TableSettings, fields: Sequence[Field]) -> None:
    layout, types = settings.writing().layout, {field.name: field.type for field in fields}
    for name in filter(None, (layout.partition_by, *layout.cluster_by)):
        if name not in types:
            raise PermanentError(
                f'partition_by or cluster_by names no column "{name}". {suggest(name, types)}'
            )
    if layout.partition_by and types[layout.partition_by] not in DATED:
        raise PermanentError(f"{layout.partition_by} is no date or time. Use cluster_by for it.")
    for field in fields:
        if field.name in layout.cluster_by and not can_cluster(field):
            raise PermanentError(
                f"{field.name} is {field.type}, which BigQuery cannot use for cluster_by. "
                "Leave it out there."
            )


def _note_dropped(
    context: StepContext, target: TableRef, existing: Table | None, fields: Sequence[Field]
) -> None:
    copied = {field.name for field in fields}
    held = [field.name for field in existing.fields] if existing else []
    if gone := [name for name in held if name not in copied and not name.startswith("_")]:
        context.note(f"No longer copied, but still columns of {target}: {', '.join(gone)}.")
