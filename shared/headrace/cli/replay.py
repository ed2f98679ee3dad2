"""The command that loads files again on purpose."""

import re
from itertools import groupby
from typing import Annotated

import typer

from headrace.cli.output import progress, say
from headrace.cli.session import deployable, here, reading, running
from headrace.cli.starting import parse_date
from headrace.core.errors import UsageError
from headrace.project.folder import invalid_in
from headrace.spec.base import BUCKET
from headrace.state.ledger import Corrections
from headrace.triggers.replay import replay_runs
from headrace.triggers.runs import begin, start_of_day


@deployable
def replay(
    files: Annotated[
        str,
        typer.Argument(
            metavar="BUCKET/PATTERN", help="A file, a folder with its last /, or a quoted pattern."
        ),
    ],
    pipeline: Annotated[str | None, typer.Option(help="Default: every one that matches.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only files uploaded from this day on.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the files.")] = False,
) -> None:
    """Load files that are in a bucket again, or for the first time, and wait."""
    project = here()
    manifest, services = project.manifest(), reading(project).services
    bucket, _, pattern = files.removeprefix("gs://").partition("/")
    if not re.fullmatch(BUCKET, bucket):
        raise UsageError(f'"{files}" does not start with a bucket. Write it like landing/x/*.csv.')
    if not pipeline and (invalid := next(iter(invalid_in(manifest).values()), None)):
        raise UsageError(f"{invalid.refusal()}\nTo replay for another one, give --pipeline.")
    pipelines = [manifest.pipeline(pipeline)] if pipeline else list(manifest.pipelines.values())
    day = parse_date("--since", since) if since else None
    start = start_of_day(day, pipelines[0].plan) if day and pipelines else None
    runs = replay_runs(services, pipelines, bucket, pattern, since=start)
    if dry_run:
        for name, of_pipeline in groupby(runs, lambda run: run.plan.pipeline):
            versions = [file.version for run in of_pipeline for file in run.files]
            corrections = Corrections(services, name, versions)
            for version in versions:
                skipped = "  undone, and would be skipped" * corrections.is_undone(version)
                say(f"{name}  {version.uri}{skipped}")
        return
    with running(project) as session:
        for run in runs:
            begin(session.app.services, run, "a replay")
        progress(f"Started {len(runs):,} run{'s' * (len(runs) != 1)}.")
        session.finish([run.id for run in runs])
