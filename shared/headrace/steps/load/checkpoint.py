"""The checkpoint of a load. It is stored, so fields may only be added."""

from datetime import datetime

from headrace.manifest.plan import Record
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field, FileFormat, Query, TableRef
from headrace.state.records import SourceFile
from headrace.state.uploads import Spans, Upload
from headrace.steps.load.duplicates import Content
from headrace.tables.rows import Gap, Rewrite


class Watch(Record, frozen=True, kw_only=True):
    """What no write may have touched since a staging was worked out from the ledger."""

    # The number of the newest entry then.
    after: int
    uris: tuple[str, ...] = ()
    # Of keys. None if other files' keys do not matter.
    spans: Spans | None = None


class Staged(Record, frozen=True, kw_only=True):
    # Names in the state bucket. No other staging, even of the same attempt, uses them.
    parts: tuple[str, ...]
    fields: tuple[Field, ...]
    rows: int
    # In an append, what the files held.
    contents: tuple[Content, ...] = ()
    # Rows that were read and are not among `rows`.
    rejected: int = 0
    # The bad files of a batch, which the others load without.
    set_aside: tuple[ObjectInfo, ...] = ()
    # Only in a merge.
    gaps: tuple[Gap, ...] = ()
    # Without parts: the query that filled the staging table let no JSON pass that would change.
    has_checked_json: bool = False
    # For the ledger.
    uploads: tuple[Upload, ...] = ()
    watch: Watch | None = None
    rewrite: Rewrite | None = None
    # In a rewrite: the good rows that the run itself was given, which `rejected` goes with.
    own_rows: int = 0


class DirectFile(Record, frozen=True, kw_only=True):
    version: ObjectInfo
    format: FileFormat
    # Where BigQuery puts it, as it is.
    table: TableRef
    # For its leftover rows: the text of each `value`, and the columns with a decimal point.
    values: dict[str, str] = {}
    point_columns: tuple[str, ...] = ()


class Direct(Record, frozen=True, kw_only=True):
    """Files that BigQuery is to read itself."""

    files: tuple[DirectFile, ...]
    # From their tables to the staging table.
    query: Query
    # All but the count of rows.
    staged: Staged
    # The rows that `query` leaves to the function. Without it, `query` takes all rows or fails.
    leftovers: Query | None = None
    # The table's columns, and those that the load adds.
    table_fields: tuple[Field, ...] = ()


class Reading(Record, frozen=True, kw_only=True):
    """Files that the function is reading, in as many turns as that takes."""

    uploads: tuple[Upload, ...]
    table_fields: tuple[Field, ...] = ()
    watch: Watch | None = None
    # The scratch object that says how far it has come.
    so_far: str | None = None


class LoadCheckpoint(Record, frozen=True, kw_only=True):
    # With `from`: the files that it matched, and when.
    pinned: tuple[SourceFile, ...] | None = None
    pinned_at: datetime | None = None
    reading: Reading | None = None
    direct: Direct | None = None
    staged: Staged | None = None
