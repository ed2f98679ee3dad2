"""What is stored about each file that a table has loaded. Fields may only be added."""

from datetime import UTC, datetime, timedelta
from typing import Any

from headrace.manifest.plan import Record
from headrace.ports.objects import ObjectInfo

# A row of a file: the archive's member or else nothing, and its line.
type Line = tuple[str, int]
# By column, the lowest and the highest value. A column that is missing may have any.
type Spans = dict[str, tuple[float | str, float | str]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def upload_name(version: ObjectInfo) -> str:
    """A text that names an upload, and sorts by its time and its name."""
    return f"{(version.created - _EPOCH) // timedelta(microseconds=1):020d} {version.uri}"


def position_of(version: ObjectInfo) -> str:
    """Where a file that replaces a table stands among the others."""
    return f"{version.created:%Y-%m-%dT%H:%M:%S.%f} {version.uri}"


class Fix(Record, frozen=True, kw_only=True):
    """A file that stands for some rows, or all, of an upload or of the fix before it."""

    file: ObjectInfo
    run_id: str
    is_whole: bool = False
    # The rejected rows that it stands for. Empty until they are known.
    lines: tuple[Line, ...] = ()


class Upload(Record, frozen=True, kw_only=True):
    """What one step has made of one file: enough to read it again with the same result."""

    # Its `created` is its place in the order of uploads.
    file: ObjectInfo
    # If a step produced the file: the upload that triggered the run.
    origin: ObjectInfo | None = None
    pipeline: str
    step: str
    index: int = 0
    # The `_run_id` of its rows.
    run_id: str
    # The text of each column's `value`.
    values: dict[str, str] = {}
    # Another step of its pipeline loads the table too.
    has_sibling: bool = False
    # In an append: what tells a duplicate, and the sheet unless that is the first.
    fingerprint: str = ""
    sheet: str = ""
    # Files that replace as one whole share it. It sorts by their position.
    group: str = ""
    has_rows: bool = True
    # They spare a correction the files that cannot concern it. None means not known.
    spans: Spans = {}
    partitions: tuple[str, ...] | None = None

    fixes: tuple[Fix, ...] = ()
    is_undone: bool = False
    # When each of those was asked for, so that a late run cannot overrule a later wish.
    fixed_at: datetime | None = None
    undone_at: datetime | None = None

    # The step's, which the ledger stores once for all files of a load.
    settings: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return upload_name(self.file)

    @property
    def cause(self) -> ObjectInfo:
        """The file that somebody uploaded."""
        return self.origin or self.file

    @property
    def owner(self) -> tuple[str, str]:
        return self.pipeline, self.step


class Target(Record, frozen=True, kw_only=True):
    """A table, and its uploads as a fix or an undo wants them."""

    table: str
    uploads: tuple[Upload, ...]


class Correction(Record, frozen=True, kw_only=True):
    """What the run of a fix, an undo or a restore is to do."""

    # The run that it corrects.
    of: str
    # By step, one for each item.
    targets: dict[str, tuple[Target, ...]]
