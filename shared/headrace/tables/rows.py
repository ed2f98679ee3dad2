"""What a step hands to the table writer, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from msgspec import structs

from headrace.files.names import FIX_LINEAGE, SOURCE_MEMBER
from headrace.manifest.plan import Record
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field, Query, TableRef
from headrace.state.ledger import Entry
from headrace.tables.checks import Check

DELETED_AT = Field(
    name="_deleted_at", type="TIMESTAMP", description="When the source was without it"
)


@dataclass(frozen=True, kw_only=True)
class Rows:
    fields: Sequence[Field]
    # A SELECT of those columns, with its parameters, its labels and its cap on bytes.
    query: Query
    # The table's marks rise to these. The rows are not written if one is already higher.
    marks: Mapping[str, str] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    # The column that marks a deletion, and the values of it that do.
    delete_marker: tuple[str, Sequence[object]] | None = None

    @property
    def marker_columns(self) -> list[str]:
        """The column that marks a deletion, if there is one."""
        return [self.delete_marker[0]] if self.delete_marker else []


@dataclass(frozen=True, kw_only=True)
class QueryRows(Rows):
    """The result of a user's query or function."""

    # CREATE TEMP FUNCTION statements that the SELECT needs.
    functions: str = ""
    # It cannot be a subquery, or may read the rows that it replaces.
    runs_first: bool = False
    # Where to leave the result, for later steps to read.
    kept: TableRef | None = None
    # With `runs_first`: the select list that gives `fields` from the result.
    columns: str = "*"


@dataclass(frozen=True, kw_only=True)
class ReplicaRows(Rows):
    """Rows of a source database. One whose `_is_whole` is false says only that its key exists."""

    # What becomes of a row whose key the source no longer has: remove, mark or ignore.
    deletes: str


class Gap(Record, frozen=True, kw_only=True):
    """Staged columns that these files lack. A member of an archive is named ARCHIVE/PATH."""

    columns: tuple[str, ...]
    files: tuple[ObjectInfo, ...]


class Rewrite(Record, frozen=True, kw_only=True):
    """What staged rows take the place of. Uploads are named as `upload_name` names them."""

    # Those whose rows leave the table, and those of which every staged row counts.
    withdrawn: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    # The lowest and the highest value that the withdrawn rows have in the partitioning column.
    bounds: tuple[str, str] | None = None
    # In replace: the mark of the files that now fill the table.
    position: str | None = None
    # In replace_partitions: those to replace, by their start. NULL is the empty text.
    partitions: tuple[str, ...] = ()
    # In a merge: the columns that no file has filled, whose values a key keeps.
    kept_columns: tuple[str, ...] = ()
    # Only the ledger changes, since newer files hide the changed ones.
    is_idle: bool = False


@dataclass(frozen=True, kw_only=True)
class FileRows(Rows):
    """Rows of files in a staging table. Each names its upload, its line and its run."""

    staging: TableRef
    count: int
    gaps: Sequence[Gap] = ()
    replaces_earlier_uploads: bool = False
    # Where a window ends is chance, so its files count as if each had come alone.
    files_compete: bool = False
    # `RUN URI SHEET` for each other run that may have appended one of these files. It is asked
    # under the lock, since a duplicate may have been loaded after staging.
    earlier_loads: Callable[[], list[str]] = list
    # Another step of this run loads the table too.
    has_sibling: bool = False
    rewrite: Rewrite | None = None
    # For the table's ledger. It is given the marks under the lock, and may raise Outdated.
    entry: Callable[[Mapping[str, str]], Entry | None] = lambda _: None

    def beside(self, held: Sequence[Field]) -> Self:
        """For a table with these columns: a row must not inherit another's member or fix."""
        wanted = {f.name for f in held} - {f.name for f in self.fields}
        lacking = [f for f in (SOURCE_MEMBER, *FIX_LINEAGE) if f.name in wanted]
        if not lacking:
            return self
        nulls = ", ".join(f"CAST(NULL AS {f.type}) AS {f.name}" for f in lacking)
        sql = f"SELECT * FROM (SELECT *, {nulls} FROM ({self.query.sql}))"
        query = structs.replace(self.query, sql=sql)
        return replace(self, fields=(*self.fields, *lacking), query=query)


@dataclass(frozen=True, kw_only=True)
class Counts:
    # Inserted or updated. None if BigQuery no longer has the script's result.
    written: int | None = 0
    deleted: int = 0
    # The partitions or files that were not written, because the table has a newer upload of them.
    left_out: Sequence[str] = ()
    # Nothing was written, because the table's marks were higher.
    is_superseded: bool = False
    # What the write's checks found, as JSON.
    checks: str | None = None
