"""How far a staging has come. Plain data, so that another process can go on from it."""

from dataclasses import dataclass, field

from headrace.files.columns import Binding, Guess
from headrace.files.input_file import Choices
from headrace.files.parts import Written
from headrace.files.readers.base import Place
from headrace.files.rejects import Fault, Form, Rejects
from headrace.files.trailer import ControlTotals
from headrace.files.typed import Conventions
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field


@dataclass
class Staging:
    fields: tuple[Field, ...] = ()
    # The names that `keep` and `quarantine` gave to what is to be used. They may have had more.
    parts: tuple[str, ...] = ()
    rejects: list[str] = field(default_factory=list)
    rows: int = 0
    # With the rows of refused files.
    rejected: int = 0
    # The files of which nothing is staged, and why.
    refused: dict[ObjectInfo, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The new columns that may have become STRING by accident, and why.
    text_by_default: dict[str, str] = field(default_factory=dict)
    # Of an archive, that of its first member.
    forms: dict[ObjectInfo, Form] = field(default_factory=dict)
    # The columns that each file with good rows has.
    filled: dict[ObjectInfo, set[str]] = field(default_factory=dict)
    # The uploads that have good rows.
    with_rows: set[ObjectInfo] = field(default_factory=set)
    # Of the last upload, by member.
    choices: dict[str, Choices] = field(default_factory=dict)


@dataclass
class Learnt:
    """What one pass over the files leaves for the next."""

    found: dict[str, Guess | None] = field(default_factory=dict)
    conventions: dict[ObjectInfo, Conventions] = field(default_factory=dict)
    # For each refused file: why, how many rows it has, and those of them that are kept.
    refused: dict[ObjectInfo, tuple[str, int, list[Rejects]]] = field(default_factory=dict)
    has_members: bool = False
    has_events: bool = False


@dataclass
class FileProgress:
    """Within a file, or a member of an archive."""

    # The columns, and the upload's good rows, before it.
    found: dict[str, Guess | None]
    good_before: int
    blocks: int = 0
    # Of the next block.
    place: Place | None = None
    binding: Binding = field(default_factory=Binding)
    totals: ControlTotals = field(default_factory=ControlTotals)


@dataclass
class Tally:
    """Of one upload. The members of an archive load together, or not at all."""

    version: ObjectInfo
    # To leave no trace if it fails: the columns before it, and the count of stored rejects.
    found: dict[str, Guess | None]
    stored: int
    members_done: int = 0
    file: FileProgress | None = None
    read: int = 0
    # Of `read`, the rows outside an excerpt.
    elsewhere: int = 0
    rejected: int = 0
    # Of those, the events whose bodies are no records. They never fail their batch.
    excused: int = 0
    faults: list[Fault] = field(default_factory=list)
    first_rejects: list[Rejects] = field(default_factory=list)
    is_misread: bool = False
    # The columns of each file in it that has good rows.
    filled: dict[ObjectInfo, set[str]] = field(default_factory=dict)


@dataclass
class Progress:
    learnt: Learnt = field(default_factory=Learnt)
    # The rest is of the present pass.
    written: Written = field(default_factory=Written)
    result: Staging = field(default_factory=Staging)
    uploads_done: int = 0
    tally: Tally | None = None


class Paused(Exception):
    """All that has been read is stored. `progress` says where to go on."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
