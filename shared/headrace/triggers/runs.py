"""What every trigger makes: a run whose id follows from its event."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from headrace.core.errors import BadInput, UsageError
from headrace.core.ids import run_id
from headrace.core.logs import labelled, log
from headrace.engine.control import start
from headrace.engine.step import file_names
from headrace.manifest import params as parameters
from headrace.manifest.patterns import compile_pattern, is_archive_copy, is_scaffolding
from headrace.manifest.plan import Pipeline, Plan
from headrace.manifest.templates import MACROS, render
from headrace.orchestrated.airflow_event import for_airflow
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state.records import Run, SourceFile


def event_run_id(services: Services, plan: Plan, trigger: str, event_key: str) -> str:
    return run_id(services.deployment.name, plan.pipeline, f"{trigger}:{event_key}")


def new_run(
    services: Services,
    plan: Plan,
    trigger: str,
    event_key: str,
    *,
    logical_time: datetime | None = None,
    files: Sequence[SourceFile] = (),
    params: Mapping[str, object] | None = None,
) -> Run:
    """`event_key` is the same for every delivery of one event. Without `params`, the defaults."""
    now = services.clock.now()
    return Run(
        id=event_run_id(services, plan, trigger, event_key),
        trigger=trigger,
        created=now,
        logical_time=logical_time or now,
        plan=plan,
        files=tuple(files),
        params={} if params is None else parameters.resolve(plan.params, params),
    )


def files_run(
    services: Services,
    pipeline: Pipeline,
    trigger: str,
    event_key: str,
    files: Sequence[SourceFile],
) -> Run:
    """The files are the oldest first, and their names give one date."""
    plan, last = pipeline.plan, files[-1]
    run = new_run(
        services, plan, trigger, event_key, logical_time=last.version.created, files=files
    )
    try:
        day = date_of(pipeline, last)
        return replace(run, logical_time=start_of_day(day, plan)) if day else run
    except (BadInput, UsageError) as error:
        refusal = (
            f"trigger.upload.date finds no date in {last.version.name}. {error} Upload the file "
            "under another name, or mend the setting and use `headrace replay`."
        )
        return replace(run, refusal=refusal)


def date_of(pipeline: Pipeline, file: SourceFile) -> date | None:
    """None if the trigger takes no date from names."""
    upload = pipeline.triggers.upload
    if not (upload and upload.date):
        return None
    scope = {"vars": pipeline.plan.vars, "macros": MACROS, **file_names(file)}
    return as_date(render(upload.date, scope))


def as_date(text: str) -> date:
    text = text.strip()
    try:
        return date.fromisoformat(text if re.fullmatch(r"\d{4}(-?)\d\d\1\d\d", text) else "")
    except ValueError:
        raise BadInput(f'"{text:.80}" is not a date such as 2026-03-01 or 20260301.') from None


def begin(services: Services, run: Run, cause: str) -> bool:
    """Start an event's run. False if an earlier delivery had."""
    with labelled(run=run.id, pipeline=run.plan.pipeline):
        if run.plan.airflow_connection:
            run = for_airflow(run, services.deployment.env)
        is_new = start(services, run)
        if is_new:
            log.info("Queued for %s.", cause)
    return is_new


def start_of_day(day: date, plan: Plan) -> datetime:
    if not 1000 <= day.year < 9999:
        raise UsageError(f"{day} is not a date that a run can have. Check its year.")
    return datetime.combine(day, time(), ZoneInfo(plan.timezone))


def matching(services: Services, pipeline: Pipeline, version: ObjectInfo) -> SourceFile | None:
    """The object as a file of the pipeline's upload trigger, if it is one."""
    trigger = pipeline.triggers.upload
    if not trigger or services.deployment.bucket(trigger.bucket) != version.bucket:
        return None
    if is_scaffolding(version.name) or version.name.rpartition("/")[2] == pipeline.marker:
        return None
    if is_archive_copy(version.bucket, version.name):
        return None
    match = compile_pattern(trigger.match).match(version.name)
    return None if match is None else SourceFile(version=version, match=match)


def identity(version: ObjectInfo) -> str:
    return f"{version.uri}#{version.generation}"
