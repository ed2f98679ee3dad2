"""Results on standard output and progress on standard error, with users' text as text."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from headrace.core.logs import printable
from headrace.files.reports.values import plain as plain
from headrace.ports.services import Deployment
from headrace.state.records import Status
from headrace.state.views import RunView, StepView

_COLOURS = {Status.SUCCEEDED: "green", Status.FAILED: "red", Status.CANCELLED: "yellow"}


def _console() -> Console:
    # A pipe has no width, and a line folded for it would be cut in two for `grep`.
    return Console(width=None if sys.stdout.isatty() else 100_000)


def progress(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def say(*parts: str | Text) -> None:
    line = Text.assemble(*(printable(part) if isinstance(part, str) else part for part in parts))
    _console().print(line, soft_wrap=True)


def show_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def state(status: Status) -> Text:
    return Text(status, _COLOURS.get(status, ""))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    _console().print(table)


def counts(step: StepView) -> str:
    if step.rows_read is None:
        return "" if step.rows_loaded is None else f"{step.rows_loaded:,} written"
    return (
        f"{step.rows_read:,} read = {step.rows_loaded or 0:,} loaded + "
        f"{step.rows_rejected or 0:,} rejected + {step.rows_superseded or 0:,} superseded"
    )


def show_run(run: RunView, deployment: Deployment) -> None:
    others = f" and {len(run.files) - 1:,} more" if len(run.files) > 1 else ""
    what = f"{run.trigger} of {run.corrects}  " if run.corrects else ""
    say(f"{run.id} ", state(run.state), f"  {what}{run.files[0]}{others}" if run.files else "")
    for name, step in run.steps.items():
        facts = filter(None, [_item_states(step), counts(step)])
        say(f"  {name} ", state(step.state), *(f"  {fact}" for fact in facts))
        for note in step.notes:
            say(f"    {note}".replace("\n", "\n    "))
        for part in step.items or [step]:
            label = f"{part.item}: " if step.items else ""
            for line in (f"{label}{part.error}" if part.error else "").splitlines():
                say(f"    {line}")
    if run.state is Status.FAILED and run.trigger != "fix":
        say(f"  After fixing the cause, resume with: {deployment.command(f'retry {run.id}')}")


def _item_states(step: StepView) -> str:
    if step.items is None:
        return ""
    found = Counter(item.state for item in step.items)
    return f"items: {', '.join(f'{n:,} {status}' for status, n in found.items()) or 'none'}"
