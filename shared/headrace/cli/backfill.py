"""The command that runs a pipeline for a range of dates."""

from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from headrace.cli.output import progress, say, show_run, state
from headrace.cli.session import Session, deployable, here, reading, running
from headrace.cli.starting import ParamOption, VarOption, pairs, parse_date, variables
from headrace.core.errors import UsageError
from headrace.manifest.params import of_texts
from headrace.state.records import Status
from headrace.state.runs import RunIndex
from headrace.triggers.backfill import DEFAULT_CONCURRENCY, Backfill, is_done
from headrace.triggers.backfill_requests import progress_of, requests_of


@deployable
def backfill(
    pipeline: str,
    first: Annotated[str, typer.Option("--from", metavar="DATE")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="Included.")],
    param: ParamOption = None,
    var: VarOption = None,
    concurrency: Annotated[int, typer.Option(min=1, max=100)] = DEFAULT_CONCURRENCY,
    notify: Annotated[bool, typer.Option("--notify", help="Send mail, posts and alerts.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Repeat dates that are done.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop these dates.")] = False,
) -> None:
    """Run a pipeline once for each date. The same command again resumes it."""
    project = here()
    plan = project.manifest().pipeline(pipeline).plan
    request = Backfill(
        reading(project).services,
        plan,
        parse_date("--from", first),
        parse_date("--to", last),
        of_texts(plan.params, pairs("--param", param)),
        variables(plan, var),
        concurrency,
        notify,
    )
    if cancel:
        run_ids = request.cancel()
        active = set(RunIndex(request.services).active())
        # Those that had not begun have ended already. The others' jobs must be stopped.
        if stopping := sorted(active.intersection(run_ids)):
            with running(project) as session:
                session.wait(stopping)
        for other in () if run_ids else requests_of(request.services, pipeline):
            if (
                not active.isdisjoint(other.run_ids)
                and progress_of(request.services, other).is_active
            ):
                raise UsageError(
                    f"Nothing was stopped. The backfill from {other.first} to {other.last} goes "
                    "on. Give its own dates, --param and --var, or stop it in the console."
                )
        return say(f"Stopped {len(run_ids):,} runs.")
    earlier = request.earlier_runs().values()
    run_ids = request.start(again=again)
    if done := [journal for journal in earlier if is_done(journal) and journal.run.id in run_ids]:
        older = sum(not request.is_current(journal) for journal in done)
        version = f", {older:,} of them by an earlier version of the pipeline" if older else ""
        progress(f"{len(done):,} dates were done before{version}. --again repeats them.")
    with running(project) as session:
        _follow(session, request, run_ids)


def _follow(session: Session, request: Backfill, run_ids: list[str]) -> None:
    bar = track(run_ids, request.plan.pipeline, console=Console(stderr=True))
    runs = [run for run_id in bar for run in session.wait([run_id])]
    for day, run in zip(request.days, runs, strict=True):
        say(f"{day} {run.id} ", state(run.state))
    unfinished = [run for run in runs if run.state in (Status.FAILED, Status.CANCELLED)]
    session.settle(run_ids)
    if unfinished:
        show_run(unfinished[0], session.app.services.deployment)
        progress(f"{len(unfinished):,} dates are not done. The same command resumes them.")
        raise typer.Exit(1)
