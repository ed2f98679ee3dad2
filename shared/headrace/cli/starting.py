"""The commands that start, resume and stop runs."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from headrace.cli.output import progress, show_run
from headrace.cli.runs import RunArgument, find_run
from headrace.cli.session import (
    Session,
    deployable,
    here,
    reading,
    report_held,
    require_dev,
    running,
)
from headrace.core.errors import BadInput, UsageError
from headrace.corrections.again import repeated, retry_from
from headrace.engine import control
from headrace.engine.retry import retry_run
from headrace.manifest import params as parameters
from headrace.manifest.patterns import is_scaffolding
from headrace.manifest.plan import Manifest, Plan
from headrace.project.folder import invalid_in
from headrace.project.invalid import InvalidPipeline, takes
from headrace.spec.base import BUCKET
from headrace.spec.kinds import Repeat
from headrace.triggers.manual import manual_run
from headrace.triggers.upload import accept, concerned, flush

ParamOption = Annotated[
    list[str] | None, typer.Option("--param", metavar="K=V", help="A parameter of the pipeline.")
]
VarOption = Annotated[
    list[str] | None, typer.Option("--var", metavar="K=V", help="Override a variable.")
]


@deployable
def upload(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    destination: Annotated[str, typer.Argument(metavar="BUCKET/PREFIX/")],
) -> None:
    """Upload files, or a folder's tree, and wait for the runs that they cause."""
    project = here()
    manifest = project.manifest()
    bucket, _, prefix = destination.removeprefix("gs://").partition("/")
    if not re.fullmatch(BUCKET, bucket):
        raise UsageError(f'"{destination}" does not start with a bucket. Write it like landing/x/.')
    files = _named(paths, prefix)
    for name in files:
        if not any(takes(each.triggers, bucket, name) for each in manifest.pipelines.values()):
            require_dev(project, _waiting_for(manifest, bucket, name))
    with running(project) as session:
        session.finish(put(session, bucket, files))


def put(session: Session, bucket: str, files: dict[str, Path]) -> list[str]:
    """Upload each file under its name, and return the ids of the runs that they cause."""
    services, manifest = session.app.services, session.app.manifest()
    markers = {pipeline.marker for pipeline in manifest.pipelines.values()}
    run_ids, versions = [], []
    # A marker says that the files before it are complete.
    for name in sorted(files, key=lambda n: is_scaffolding(n) or n.rpartition("/")[2] in markers):
        try:
            with files[name].open("rb") as file:
                version = services.objects.write(services.deployment.bucket(bucket), name, file)
        except OSError as error:
            raise UsageError(f"{files[name]} cannot be uploaded: {error.strerror}.") from None
        except BadInput as error:
            raise UsageError(f"{error} Choose another name.") from None
        # The event is on its way too. Whichever comes first starts the same runs.
        run_ids += accept(services, manifest, version)
        versions.append(version)
        waiting = _waiting_for(manifest, bucket, name)
        is_wanted = waiting or concerned(services, manifest, version)
        progress(f"Uploaded {version.uri}{'' if is_wanted else ', which no pipeline matches'}.")
        report_held("It", waiting)
    run_ids += flush(services, manifest, versions)
    awaited = {p.marker for p in concerned(services, manifest, versions[0]) if p.marker}
    if awaited and not run_ids:
        progress(f"No run has begun: one needs new files and a {min(awaited)} in their folder.")
    return list(dict.fromkeys(run_ids))


def _waiting_for(manifest: Manifest, bucket: str, name: str) -> list[InvalidPipeline]:
    return [each for each in invalid_in(manifest).values() if each.may_take(bucket, name)]


def _named(paths: Sequence[Path], prefix: str) -> dict[str, Path]:
    """Each file under its object name. As with `cp`, one file may be given a new name."""
    if len(paths) == 1 and paths[0].is_file() and Path(prefix).suffix and prefix[-1] != "/":
        return {prefix: paths[0]}
    folder = f"{prefix.rstrip('/')}/".lstrip("/")
    files: dict[str, Path] = {}
    for path in paths:
        for name, file in _tree(path):
            check_text(name)
            if files.setdefault(folder + name, file) != file:
                raise UsageError(f"{file} and {files[folder + name]} would get the same name.")
    return files


def _tree(path: Path) -> Iterator[tuple[str, Path]]:
    if path.is_file():
        yield path.name, path
    elif found := sorted(file for file in path.rglob("*") if file.is_file()):
        yield from ((file.relative_to(path).as_posix(), file) for file in found)
    else:
        raise UsageError(f"{path} {'holds no files' if path.is_dir() else 'does not exist'}.")


@deployable
def run(
    pipeline: str,
    day: Annotated[str | None, typer.Option("--date", help="What `ds` is: YYYY-MM-DD.")] = None,
    param: ParamOption = None,
    var: VarOption = None,
    step: Annotated[str | None, typer.Option(help="Run this step alone.")] = None,
) -> None:
    """Run a pipeline, or one of its steps, and wait."""
    project = here()
    plan = project.manifest().pipeline(pipeline).plan
    request = manual_run(
        reading(project).services,
        plan,
        day=parse_date("--date", day) if day else None,
        params=parameters.of_texts(plan.params, pairs("--param", param)),
        variables=variables(plan, var),
        step=step,
    )
    with running(project) as session:
        control.start(session.app.services, request)
        progress(f"Started {request.id}.")
        session.finish([request.id])


@deployable
def retry(
    run: RunArgument,
    first_step: Annotated[
        str | None,
        typer.Option("--from", metavar="STEP", help="Run this step and those after it again."),
    ] = None,
    repeat_sql: Annotated[
        bool, typer.Option("--repeat-sql", help="With --from: repeat a sql append or script too.")
    ] = False,
) -> None:
    """Resume a failed or cancelled run at its unfinished steps, as the project now has them."""
    if repeat_sql and not first_step:
        raise UsageError("--repeat-sql has no effect without --from.")
    project = here()
    journal = find_run(reading(project), run)
    plan = project.manifest().pipeline(journal.plan.pipeline).plan
    with running(project) as session:
        services = session.app.services
        if first_step:
            retry_from(services, journal.run.id, plan, first_step, repeats_sql=repeat_sql)
            if names := repeated(journal, plan, first_step, Repeat.ACTS_AGAIN):
                progress(f"These steps send or start something again: {', '.join(names)}.")
        else:
            retry_run(services, journal.run.id, plan)
        session.finish([journal.run.id])


@deployable
def cancel(run: RunArgument) -> None:
    """Stop a run and its outside jobs, and wait until they have stopped."""
    project = here()
    app = reading(project)
    run_id = find_run(app, run).run.id
    # Before a host starts, which would carry the run on.
    control.cancel(app.services, run_id)
    with running(project) as session:
        show_run(session.wait([run_id])[0], app.services.deployment)


def check_text(text: str) -> None:
    """Python lets the bytes of an argument or a file's name through, and no record holds them."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{text:.200} is not UTF-8. Write it in that encoding.") from None


def parse_date(flag: str, text: str) -> date:
    try:
        return date.fromisoformat(parameters.coerce("date", text))
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def pairs(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise UsageError(f'{flag} takes NAME=VALUE, and was given "{pair}".')
    return dict(pair.split("=", 1) for pair in given or ())


def variables(plan: Plan, given: Sequence[str] | None) -> dict[str, Any]:
    """A variable that the project has as text stays text. Any other is read as JSON."""
    values: dict[str, Any] = pairs("--var", given)
    for name, text in values.items():
        if not isinstance(plan.vars.get(name, ""), str):
            try:
                values[name] = json.loads(text, parse_float=partial(_exact, name))
            except ValueError:
                if plan.vars[name] is not None:
                    example = json.dumps(plan.vars[name])
                    raise UsageError(f'--var {name}: "{text}" is not like {example}.') from None
    return values


def _exact(name: str, number: str) -> Any:
    try:
        return parameters.coerce("number", number)
    except ValueError:
        raise UsageError(
            f"--var {name}: {number} would lose digits as a number. "
            "Make the variable text, by putting quotes around it in the project."
        ) from None
