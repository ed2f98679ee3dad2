"""All that the engine knows about a step, and all that a step is given: its context and scope."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO, Protocol
from zoneinfo import ZoneInfo

import msgspec

from headrace.core.ids import digest
from headrace.core.logs import log, redact
from headrace.manifest import templates
from headrace.manifest.plan import Plan, StepPlan
from headrace.manifest.templates import ENVIRONMENT, MACROS, are_alike
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.ports.warehouse import TableRef
from headrace.state import layout
from headrace.state.archive import for_all
from headrace.state.records import Report, Run, SourceFile, Status
from headrace.state.runs import Journal


@dataclass(frozen=True)
class Done:
    # What later steps see as `steps.NAME.output`. Any value that JSON can hold.
    output: object = None
    # There was nothing to do.
    skipped: bool = False


@dataclass(frozen=True)
class Wait:
    """Ask again later: after `seconds`, or else at intervals that grow with the wait."""

    seconds: float | None = None


@dataclass(frozen=True)
class Continue:
    """Store this checkpoint, and only then ask again."""

    checkpoint: object


type Outcome = Done | Wait | Continue


@dataclass(frozen=True)
class StepContext:
    services: Services
    run: Run
    plan: Plan
    step: StepPlan
    # The position in `for_each`, or 0.
    index: int
    attempt: int
    # The names that templates see.
    scope: Mapping[str, Any]
    # The step may change it. It is stored with the next checkpoint, error, sleep or end.
    report: Report
    stored_checkpoint: Any
    # How often it has been asked to run again after it had succeeded.
    repeats: int = 0
    on_write: "WriteListener" = lambda *_: None

    def checkpoint[T](self, kind: type[T]) -> T | None:
        """What this attempt last passed to Continue."""
        stored = self.stored_checkpoint
        return None if stored is None else msgspec.convert(stored, kind, str_keys=True)

    @property
    def effect_id(self) -> str:
        """The same in every attempt: lets a receiver drop what it has had before."""
        on_purpose = [f"repeat {self.repeats}"] if self.repeats else []
        return digest(self.run.unique_id, self.step.name, self.index, *on_purpose)

    @property
    def attempt_id(self) -> str:
        """32 hexadecimal digits that name this attempt, for outside jobs with short ids."""
        return digest(self.run.unique_id, self.step.name, self.index, self.attempt)

    def job_id(self, purpose: str) -> str:
        run = self.run.unique_id
        return f"headrace_{run}_{self.step.name}_{self.index}_{self.attempt}_{purpose}"

    @property
    def scratch(self) -> str:
        """A prefix in the state bucket for this attempt's temporary objects."""
        return f"{layout.SCRATCH}{self.run.id}/{self.attempt_id}/"

    def scratch_name(self) -> str:
        """A new one each time, so that no concurrent worker overwrites what a checkpoint names."""
        return self.scratch + self.services.clock.token()

    def write_scratch(self, data: bytes | BinaryIO, name: str | None = None) -> ObjectInfo:
        stream = io.BytesIO(data) if isinstance(data, bytes) else data
        bucket = self.services.deployment.state_bucket
        return self.services.objects.write(bucket, name or self.scratch_name(), stream)

    def clear_scratch(self, prefix: str | None = None) -> None:
        objects, bucket = self.services.objects, self.services.deployment.state_bucket
        names = [found.name for found in objects.list(bucket, prefix or self.scratch)]
        for_all(partial(objects.delete, bucket), names)

    @property
    def labels(self) -> dict[str, str]:
        """For outside jobs, so that a bill can be split by pipeline and step."""
        values = {
            "deployment": self.services.deployment.name,
            "pipeline": self.plan.pipeline,
            "step": self.step.name,
            "run": self.run.id,
        }
        return {
            f"headrace-{key}": re.sub("[^a-z0-9_-]", "_", value.lower())[:63]
            for key, value in values.items()
        }

    def render(self, template: str) -> str:
        return templates.render(template, self.scope)

    def table(self, template: str) -> TableRef:
        name = templates.table_name(template, self.scope)
        return TableRef.parse(name, self.services.deployment.project)

    def evaluate(self, value: Any) -> Any:
        return templates.evaluate(value, self.scope)

    def wrote(self, table: TableRef) -> None:
        """Tell the pipelines that wait for the table. Call it before each Done that follows."""
        self.on_write(self, table)

    def note(self, text: str) -> None:
        """Tell the user something that is no failure, once."""
        text = redact(text)
        if text not in self.report.notes:
            self.report.notes.append(text)
            log.info(text)


class Step(Protocol):
    """Both methods may be called again at any point, also by two workers at once."""

    def advance(self, context: StepContext) -> Outcome:
        """Start the work or look at it, without waiting for an outside job."""

    def stop(self, context: StepContext) -> Outcome | None:
        """End the attempt after a failure, a time-out or a cancellation.

        Return None once nothing of it runs or can still start, and Done if it succeeded anyway.
        """

    def explained(self, context: StepContext, error: Exception) -> Exception:
        """An error of its own, in the terms of the user's files."""


type StepFactory = Callable[[StepPlan], Step]
type WriteListener = Callable[[StepContext, TableRef], None]


def file_names(file: SourceFile) -> dict[str, Any]:
    version = file.version
    return {
        "file": {"bucket": version.bucket, "name": version.name, "uri": version.uri},
        "match": file.match,
    }


def date_names(time: datetime, timezone: str) -> dict[str, Any]:
    timestamp = time.astimezone(ZoneInfo(timezone))
    return {
        "ds": timestamp.date().isoformat(),
        "ds_nodash": timestamp.strftime("%Y%m%d"),
        "ts": timestamp.isoformat(timespec="seconds"),
        "macros": MACROS,
    }


def scope_of(journal: Journal, step: StepPlan, index: int) -> dict[str, Any]:
    run, plan, deployment = journal.run, journal.plan, journal.services.deployment
    defaults = {name: param.default for name, param in plan.params.items() if not param.required}
    scope: dict[str, Any] = {
        **date_names(run.logical_time, plan.timezone),
        "vars": plan.vars | run.vars,
        "params": defaults | run.params,
        "run_id": run.id,
        "bucket": lambda name: f"gs://{deployment.bucket(name)}",
        "steps": _Outputs(journal, step, index),
        "files": [file_names(file)["file"] for file in run.files],
    }
    if run.files:
        scope |= file_names(run.files[0])
    if fanout := journal.state.fanouts.get(step.name):
        scope["item"] = journal.value(fanout.values)[index]
    return scope


def context_of(journal: Journal, step: StepPlan, index: int) -> StepContext:
    item = journal.state.item(step.name, index)
    return StepContext(
        services=journal.services,
        run=journal.run,
        plan=journal.plan,
        step=step,
        index=index,
        attempt=item.attempt,
        scope=scope_of(journal, step, index),
        report=journal.unpack(item.report, Report) if item.report else Report(),
        stored_checkpoint=journal.value(item.checkpoint),
        repeats=item.repeats,
    )


def have_same_items(step: StepPlan, other: StepPlan) -> bool:
    return step.for_each is not None and are_alike(step.for_each, other.for_each)


def are_paired(journal: Journal, step: StepPlan, other: StepPlan) -> bool:
    """Whether each item of `step` follows only the item of `other` in the same position."""
    fanouts = journal.state.fanouts
    return (
        have_same_items(step, other)
        and other.name in fanouts
        and fanouts.get(step.name, fanouts[other.name]) == fanouts[other.name]
    )


class _Outputs(Mapping[str, Any]):
    """`steps`, which fetches a large output only if a template asks for it."""

    def __init__(self, journal: Journal, reader: StepPlan, index: int) -> None:
        self._journal, self._reader, self._index = journal, reader, index

    def __getitem__(self, name: str) -> Any:
        journal = self._journal
        step = next((step for step in journal.plan.steps if step.name == name), None)
        if step is None and journal.run.only_step:
            return ENVIRONMENT.undefined(f"{name} is not in this run. Leave out --step")
        if step is None:
            raise KeyError(name)
        if are_paired(journal, self._reader, step):
            return {"output": journal.value(journal.state.item(name, self._index).output)}
        if step.for_each is None:
            return {"output": journal.value(journal.state.item(name, 0).output)}
        done = (item for item in journal.state.items_of(name) if item.status is Status.SUCCEEDED)
        return {"output": [journal.value(item.output) for item in done]}

    def __iter__(self) -> Iterator[str]:
        return (step.name for step in self._journal.plan.steps)

    def __len__(self) -> int:
        return len(self._journal.plan.steps)
