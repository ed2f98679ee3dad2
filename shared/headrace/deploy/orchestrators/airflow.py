"""A pipeline as one DAG file that stands alone, for Airflow 2 and 3."""

import json
import re
from collections.abc import Iterator, Mapping

from headrace.deploy.orchestrators.common import (
    heading,
    outlives_failure,
    project_name,
    task_source,
)
from headrace.manifest.plan import Manifest, Param, Pipeline, StepPlan
from headrace.orchestrated.airflow_event import dag_id

SUFFIX = ".py"

_IMPORTS = """\
try:
    from airflow.sdk import DAG, Param
except ImportError:  # Airflow 2
    from airflow.models import DAG, Param
"""
_TIMETABLE_IMPORT = """\
try:
    from airflow.sdk import CronTriggerTimetable
except ImportError:  # Airflow 2, and early releases of 3
    from airflow.timetables.trigger import CronTriggerTimetable
"""
_FORMATS = {"date": "date", "timestamp": "date-time"}


def render(manifest: Manifest, pipeline: Pipeline) -> str:
    project = project_name(manifest)
    steps = {step.name: step for step in pipeline.plan.steps}
    variable = f"headrace_{re.sub('[^a-z0-9]', '_', project.lower())}_url"
    lines = [
        heading(project, pipeline, "airflow"),
        task_source("airflow_task.py", "from datetime import datetime, timedelta"),
        "",
        _IMPORTS + (_TIMETABLE_IMPORT if _schedule(pipeline) else ""),
        "with DAG(",
        f"    {_literal(dag_id(pipeline.name, manifest.environment))},",
        *(f"    {line}" for line in _dag_arguments(project, pipeline, variable)),
        ") as dag:",
        "    step = {}",
        *(line for step in steps.values() for line in _task(step, steps)),
    ]
    return "\n".join(lines) + "\n"


def _literal(value: object) -> str:
    # A JSON string is a Python string too, in the quotes that formatters prefer.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _schedule(pipeline: Pipeline) -> str | None:
    return pipeline.triggers.schedule if pipeline.orchestrator == "airflow" else None


def _dag_arguments(project: str, pipeline: Pipeline, variable: str) -> Iterator[str]:
    plan = pipeline.plan
    if pipeline.description:
        yield f"description={_literal(pipeline.description[:2000])},"
    if line := _schedule(pipeline):
        # With a plain cron line, Airflow 2 would date each run by the tick before its own.
        zone = _literal(plan.timezone)
        yield f"schedule=CronTriggerTimetable({_literal(line)}, timezone={zone}),"
    else:
        yield "schedule=None,"
    # A run that is dated before the start would succeed without running a task.
    yield "start_date=datetime(1970, 1, 2),"
    yield "catchup=False,"
    if limit := min(plan.limits.values(), default=None):
        yield f"max_active_runs={limit},"
    yield f'tags=["headrace", {_literal(project)}],'
    if plan.params:
        yield "params={"
        yield from (f"    {_literal(name)}: {_param(each)}," for name, each in plan.params.items())
        yield "},"
    # Headrace decides what is skipped, so every task has to ask it.
    shared = {"pipeline": pipeline.name, "url_variable": variable, "trigger_rule": "none_failed"}
    yield f"default_args={json.dumps(shared)},"


def _param(param: Param) -> str:
    kind = _literal("string" if param.type in _FORMATS else param.type)
    arguments = [] if param.required else [_literal(param.default)]
    is_nullable = not param.required and param.default is None
    if param.type != "json":
        arguments.append(f'type=[{kind}, "null"]' if is_nullable else f"type={kind}")
    if param.type in _FORMATS:
        arguments.append(f"format={_literal(_FORMATS[param.type])}")
    if param.description:
        arguments.append(f"description={_literal(param.description)}")
    return f"Param({', '.join(arguments)})"


def _task(step: StepPlan, steps: Mapping[str, StepPlan]) -> Iterator[str]:
    name = _literal(step.name)
    arguments = [f"task_id={name}", f"retries={step.retries}"]
    if step.retries:
        arguments.append(f"retry_delay=timedelta(seconds={step.retry_delay:.15g})")
    if any(outlives_failure(step, steps[need]) for need in step.needs):
        arguments.append('trigger_rule="all_done"')
    yield f"    step[{name}] = HeadraceStep({', '.join(arguments)})"
    for need in step.needs:
        yield f"    step[{_literal(need)}] >> step[{name}]"
