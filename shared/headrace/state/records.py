"""What is stored about a run. A field may be added with a default, but never changed."""

import functools
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, field

from headrace.manifest.plan import Plan, Record
from headrace.ports.objects import ObjectInfo
from headrace.state.store import Versioned
from headrace.state.uploads import Correction


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING, Status.WAITING)


class SourceFile(Record, frozen=True, kw_only=True):
    version: ObjectInfo
    # The parts of the name that the pattern captured.
    match: dict[str, str] = {}
    # If a step produced it: the upload that triggered the run, whose time `version` then has.
    origin: ObjectInfo | None = None


class Run(Versioned, frozen=True, kw_only=True):
    """What an event asked for. Written once, and never changed."""

    id: str
    # What started it: upload, manual, ...
    trigger: str
    created: datetime
    # The tick's or the event's time, from which `ds` and `ts` come.
    logical_time: datetime
    plan: Plan
    files: tuple[SourceFile, ...] = ()
    params: dict[str, Any] = {}
    # Overrides of the plan's variables, for this run alone.
    vars: dict[str, Any] = {}
    only_step: str | None = None
    # What gathered its files, if the trigger is batched.
    batch: Literal["window", "marker"] | None = None
    # The other files under the same marker, which earlier runs have had.
    earlier_files: tuple[SourceFile, ...] = ()
    # It sends no mail, post or alert: a backfill's default.
    quiet: bool = False
    # Limits on active runs, beside the plan's.
    limits: dict[str, int] = {}
    # A digest of the HTTP request, which tells a repeat from another use of its key.
    request: str | None = None
    # Why its event cannot be acted on. The run exists to fail with this.
    refusal: str | None = None
    # The body of a message that was refused, for `retry` to read again.
    body: bytes | None = None
    correction: Correction | None = None
    # The orchestrator that releases its steps, if Headrace does not begin them by itself.
    held_by: str | None = None
    # Tells this run from an expired one with the same id, whose jobs and tasks are remembered.
    incarnation: str = ""
    # How many stops its own limit had when it was asked for.
    stops_seen: int = 0

    @property
    def unique_id(self) -> str:
        """What the ids of its outside jobs and of its tasks are made from."""
        return f"{self.id}-{self.incarnation}" if self.incarnation else self.id

    @property
    def is_replay(self) -> bool:
        return self.trigger == "replay"


class Stored(Record, frozen=True, kw_only=True):
    """A JSON value, held here if it is small and otherwise by reference."""

    value: Any = None
    ref: str | None = None


class CheckResult(Struct, frozen=True, kw_only=True):
    """Its fields are public, as part of `runs --json`."""

    check: str
    table: str
    state: Literal["passed", "warned", "failed"]
    # Those that break the check. For a check of their number, all.
    rows: int
    examples: tuple[str, ...]


class Report(Struct, kw_only=True, omit_defaults=True):
    """What a step tells the user about its attempt."""

    rows_read: int | None = None
    rows_loaded: int | None = None
    rows_rejected: int | None = None
    rows_superseded: int | None = None
    bytes_billed: int | None = None
    # The jobs that `bytes_billed` counts, by a digest of their ids.
    billed_jobs: list[str] = []
    sql: str | None = None
    notes: list[str] = []
    # What has not come yet, for the message of a time-out.
    awaited: str | None = None
    # From a title to the URL of an outside job.
    links: dict[str, str] = {}
    # The records in the state bucket that hold the rows that it rejected.
    rejects: list[str] = []
    checks: list[CheckResult] = []


class Stop(StrEnum):
    """Why an attempt is being ended, which decides what follows once its jobs are terminal."""

    FAILED = "failed"
    BAD_INPUT = "bad_input"
    LOST = "lost"
    CANCELLED = "cancelled"


class Item(Record, frozen=True, kw_only=True):
    """The progress of a step, or of one item of a step with `for_each`."""

    status: Status = Status.QUEUED
    # Part of every outside job's id. It rises only once the last attempt's jobs are terminal.
    attempt: int = 1
    # Attempts that counted against `retries`, and attempts that did not.
    failures: int = 0
    losses: int = 0
    # How often `retry --from` has queued it again after it had succeeded.
    repeats: int = 0
    # How many in a row, which sets the backoff.
    transient_failures: int = field(default=0, name="setbacks")
    started: datetime | None = None
    ended: datetime | None = None
    deadline: datetime | None = None
    progressed: datetime | None = None
    due: datetime | None = None
    stopping: Stop | None = None
    # Skipped because something that it needs failed, rather than by choice.
    blocked: bool = False
    # On the first item of an orchestrated run's step: the try of its task that last released it.
    release: str | None = None
    checkpoint: Stored | None = None
    output: Stored | None = None
    report: Stored | None = None
    error: str | None = None
    # Why the last few attempts before this one ended, by their number.
    earlier_errors: dict[int, str] = {}

    def errors_so_far(self) -> dict[int, str]:
        """The next attempt's `earlier_errors`. Every state holds them, so they are kept small."""
        own = {self.attempt: self.error[:1000]} if self.error else {}
        return dict(sorted((self.earlier_errors | own).items())[-5:])


class Fanout(Record, frozen=True, kw_only=True):
    count: int
    values: Stored


_NOT_BEGUN = Item()


class State(Struct, kw_only=True, omit_defaults=True, dict=True):
    """How far a run has come. Each change is a new record with the next number."""

    format: int
    number: int = 0
    # Tells a writer its own record from a concurrent writer's with the same content.
    writer: str = ""
    # If set, the stored record holds only the items that have changed since that state.
    base: int | None = None
    status: Status = Status.QUEUED
    error: str | None = None
    updated: datetime | None = None
    # When the next wake-up is due. None while a worker is at work.
    wake_at: datetime | None = None
    cancelling: bool = False
    # It has a slot under each of its limits.
    admitted: bool = False
    # How often it was queued again after it had ended, and how many stops its own limit had then.
    retries: int = 0
    stops_seen: int = 0
    # How many of an orchestrated run's states were written by releases rather than by workers.
    releases: int = 0
    # `retry` has taken an orchestrated run from its orchestrator.
    taken_over: bool = False
    # The plan that `retry` put in place of the run's own.
    plan: Stored | None = None
    # The parameters that `retry` read from the body of a refused message.
    params: dict[str, Any] | None = None
    fanouts: dict[str, Fanout] = {}
    items: dict[str, Item] = {}

    @functools.cached_property
    def unsaved(self) -> dict[str, Item]:
        """The items that `put` has changed since the last save, as they were then."""
        return {}

    def item(self, step: str, index: int) -> Item:
        return self.items.get(f"{step}/{index}", _NOT_BEGUN)

    def put(self, step: str, index: int, item: Item) -> None:
        key = f"{step}/{index}"
        self.unsaved.setdefault(key, self.item(step, index))
        self.items[key] = item

    def saved_item(self, step: str, index: int) -> Item:
        return self.unsaved.get(f"{step}/{index}", self.item(step, index))

    def items_of(self, step: str) -> Iterator[Item]:
        count = self.fanouts[step].count if step in self.fanouts else 1
        return (self.item(step, index) for index in range(count))


def status_of(items: Iterable[Item]) -> Status:
    """The status of a step from its items, or of a run from all of them."""
    found = {item.status for item in items}
    if not all(status.ended for status in found):
        if found == {Status.QUEUED}:
            return Status.QUEUED
        is_waiting = Status.WAITING in found and Status.RUNNING not in found
        return Status.WAITING if is_waiting else Status.RUNNING
    for status in (Status.CANCELLED, Status.FAILED):
        if status in found:
            return status
    return Status.SKIPPED if found == {Status.SKIPPED} else Status.SUCCEEDED
