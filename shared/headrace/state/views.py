"""A run as `headrace runs --json` and the HTTP API show it. These names are public."""

from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from headrace.core.logs import masked_in
from headrace.manifest.plan import StepPlan
from headrace.spec.literals import literal_secrets
from headrace.state.records import CheckResult, Item, Report, Status, status_of
from headrace.state.runs import Journal

_COUNTS = ("rows_read", "rows_loaded", "rows_rejected", "rows_superseded", "bytes_billed")


class StepView(Struct, kw_only=True):
    kind: str
    needs: tuple[str, ...]
    state: Status
    error: str | None
    attempts: int
    earlier_errors: dict[int, str]
    started: datetime | None
    ended: datetime | None
    rows_read: int | None
    rows_loaded: int | None
    rows_rejected: int | None
    rows_superseded: int | None
    bytes_billed: int | None
    sql: str | None
    notes: list[str]
    links: dict[str, str]
    checks: list[CheckResult]
    # With `for_each`, the step is the sum of its items, and each of those names its value.
    item: Any = None
    items: list["StepView"] | None = None


class RunView(Struct, kw_only=True):
    id: str
    pipeline: str
    state: Status
    error: str | None
    trigger: str
    # Of a fix, an undo or a restore: the run whose files it is about.
    corrects: str | None
    created: datetime
    # When its first step began.
    started: datetime | None
    ended: datetime | None
    logical_time: datetime
    # What `ds` is in it.
    date: date
    files: list[str]
    params: dict[str, Any]
    bytes_billed: int | None
    steps: dict[str, StepView]


def view(journal: Journal) -> RunView:
    run, state = journal.run, journal.state
    steps = {step.name: _step_view(journal, step) for step in journal.plan.steps}
    billed = [step.bytes_billed for step in steps.values() if step.bytes_billed is not None]
    return RunView(
        id=run.id,
        pipeline=run.plan.pipeline,
        state=state.status,
        error=state.error,
        trigger=run.trigger,
        corrects=run.correction.of if run.correction else None,
        created=run.created,
        started=min((step.started for step in steps.values() if step.started), default=None),
        ended=state.updated if state.status.ended else None,
        logical_time=run.logical_time,
        date=run.logical_time.astimezone(ZoneInfo(run.plan.timezone)).date(),
        files=[file.version.uri for file in run.files],
        params=_without_credentials(run.params, _defaults(journal)),
        bytes_billed=sum(billed) if billed else None,
        steps=steps,
    )


def _step_view(journal: Journal, step: StepPlan) -> StepView:
    items = list(journal.state.items_of(step.name))
    whole = _summary(journal, step, items)
    if fanout := journal.state.fanouts.get(step.name):
        whole.items = [_summary(journal, step, [item]) for item in items]
        written = [step.for_each, journal.plan.vars, _defaults(journal)]
        values = _without_credentials(journal.value(fanout.values), written)
        for part, value in zip(whole.items, values, strict=True):
            part.item = value
    return whole


def _summary(journal: Journal, step: StepPlan, items: list[Item]) -> StepView:
    reports = [journal.unpack(item.report, Report) for item in items if item.report]
    status = status_of(items)
    counts: dict[str, Any] = {}
    for name in _COUNTS:
        known = [count for report in reports if (count := getattr(report, name)) is not None]
        counts[name] = sum(known) if known else None
    ends = [item.ended for item in items if item.ended]
    return StepView(
        kind=step.kind,
        needs=step.needs,
        state=status,
        error=next((item.error for item in items if item.error), None),
        attempts=max((item.attempt for item in items if item.started), default=0),
        earlier_errors=next((item.earlier_errors for item in items if item.earlier_errors), {}),
        started=min((item.started for item in items if item.started), default=None),
        ended=max(ends) if ends and status.ended else None,
        sql=next((report.sql for report in reports if report.sql), None),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        links={title: url for report in reports[:1] for title, url in report.links.items()},
        checks=[result for report in reports for result in report.checks],
        **counts,
    )


def _defaults(journal: Journal) -> dict[str, Any]:
    return {name: param.default for name, param in journal.plan.params.items()}


def _without_credentials(value: Any, written: Any) -> Any:
    """The value, with those credentials masked that the project has typed out in `written`."""
    secrets = [secret for _, secret in literal_secrets(written)]
    return masked_in(value, secrets) if secrets else value
