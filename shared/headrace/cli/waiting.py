"""The command that shows which dates wait for which tables."""

from typing import Annotated

import typer

from headrace.cli.output import progress, show_json, show_table
from headrace.cli.runs import JsonOption
from headrace.cli.session import deployable, here, reading
from headrace.core.errors import UsageError
from headrace.triggers.tables import waiting_dates


@deployable
def waiting(
    pipeline: Annotated[str | None, typer.Argument(help="Only this pipeline's dates.")] = None,
    as_json: JsonOption = False,
    dates: Annotated[
        int, typer.Option(min=1, help="How many of each pipeline's latest dates to look at.")
    ] = 100,
) -> None:
    """List the dates for which a pipeline has some of its tables, and waits for others."""
    app = reading(here())
    manifest = app.manifest()
    chosen = [manifest.pipeline(pipeline)] if pipeline else manifest.pipelines.values()
    if pipeline and not manifest.pipeline(pipeline).triggers.tables:
        raise UsageError(f"{pipeline} has no `tables` trigger, so it waits for no table.")
    found = [day for each in chosen for day in waiting_dates(app.services, each, dates)]
    if as_json:
        show_json(found)
    elif found:
        rows = (
            [d.pipeline, str(d.date), ", ".join(d.missing), ", ".join(d.written)] for d in found
        )
        show_table(("pipeline", "date", "waits for", "has"), rows)
    else:
        progress("No date waits for a table.")
