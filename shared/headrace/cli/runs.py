"""The command that shows runs."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Annotated

import typer
from pydantic import TypeAdapter
from rich import filesize
from rich.text import Text

from headrace.cli.output import counts, progress, show_json, show_run, show_table, state
from headrace.cli.session import deployable, here, reading
from headrace.core.errors import NotFound, UsageError
from headrace.handlers.app import App
from headrace.spec.base import Duration, suggest
from headrace.state.records import Status
from headrace.state.runs import Journal, RunIndex
from headrace.state.views import RunView, view

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its beginning.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_SHOWN = 50
_HEADERS = (
    "run",
    "state",
    "started (UTC)",
    "duration",
    "date",
    "parameters",
    "bytes billed",
    "what",
)


def find_run(app: App, name: str) -> Journal:
    try:
        return Journal(app.services, name)
    except NotFound:
        found = [run_id for run_id in RunIndex(app.services).recent() if run_id.startswith(name)]
        if len(found) > 1:
            raise UsageError(
                f'{len(found)} runs start with "{name}". Give more of the id.'
            ) from None
        if not found:
            raise
        return Journal(app.services, found[0])


@deployable
def runs(
    run: Annotated[str | None, typer.Argument(help="Show this run alone.")] = None,
    as_json: JsonOption = False,
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's runs.")] = None,
    states: Annotated[
        list[Status] | None,
        typer.Option("--state", case_sensitive=False, help="Only runs in this state. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="Only runs created since a date or time, or in 2h or 7d."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Default: {_SHOWN}, or all with --json.")
    ] = None,
) -> None:
    """List runs, newest first, or show one."""
    app = reading(here())
    index, now = RunIndex(app.services), app.services.clock.now()
    if run and (states or since):
        raise UsageError("--state and --since choose from the list. Leave them out, or the run.")
    if run:
        views = [view(find_run(app, run))]
    else:
        most = limit or (None if as_json else _SHOWN)
        earliest = None if since is None else _earliest(since, now)
        run_ids = index.recent(pipeline, None if states else most)
        journals = (Journal(app.services, run_id) for run_id in run_ids)
        recent = takewhile(lambda each: not earliest or each.run.created >= earliest, journals)
        wanted = (each for each in recent if not states or each.state.status in states)
        views = list(map(view, islice(wanted, most)))
    if as_json:
        show_json(views)
    elif run:
        show_run(views[0], app.services.deployment)
    elif views:
        show_table(_HEADERS, (_row(each, now) for each in views))
    elif pipeline and pipeline not in (known := index.pipelines()):
        progress(f'There are no runs of "{pipeline}". {suggest(pipeline, known)}')
    elif states or since:
        progress("No run matches.")
    else:
        progress("There are no runs yet. Start one with `headrace upload` or `headrace run`.")


def _earliest(since: str, now: datetime) -> datetime:
    """Without an offset it is in UTC, as the list is."""
    with suppress(ValueError):
        timestamp = datetime.fromisoformat(since)
        return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    with suppress(ValueError):
        return now - timedelta(seconds=TypeAdapter(Duration).validate_python(since))
    raise UsageError(
        f'--since: "{since:.80}" is no date, time or duration. '
        "Write it like 2026-03-01, 2026-03-01T06:00 or 12h."
    )


def _row(run: RunView, now: datetime) -> list[str | Text]:
    from headrace.console.wording import duration, shown  # slow to import

    # A run that was refused, or cancelled in the queue, has ended without starting a step.
    start = run.started or run.ended
    return [
        run.id,
        state(run.state),
        f"{start:%Y-%m-%d %H:%M:%S}" if start else "",
        duration(max(((run.ended or now) - start).total_seconds(), 0)) if start else "",
        run.date.isoformat(),
        " ".join(f"{name}={shown(value):.40}" for name, value in run.params.items()),
        "" if run.bytes_billed is None else filesize.decimal(run.bytes_billed),
        _gist(run),
    ]


def _gist(run: RunView) -> str:
    facts = [run.files[0] if run.files else run.trigger, *map(counts, run.steps.values())]
    correction = f"{run.trigger} of {run.corrects}" if run.corrects else ""
    return "  ".join(filter(None, [correction, *facts, (run.error or "").partition("\n")[0]]))
