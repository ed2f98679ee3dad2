"""A trigger in view of the rest of its pipeline: what can be wrong, and which Airflow it tells."""

from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from headrace.manifest.cron import clock_changes
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Pipeline
from headrace.manifest.templates import MACROS, is_template
from headrace.spec.document import Document
from headrace.spec.fields import Surroundings
from headrace.spec.models import PipelineSpec, ProjectSpec


def check_triggers(document: Document, pipeline: Pipeline) -> None:
    triggers, plan = pipeline.triggers, pipeline.plan
    matched = compile_pattern(triggers.upload.match).names if triggers.upload else ()
    for name, param in plan.params.items():
        if param.required and triggers.schedule:
            document.report(("params", name), "a schedule has no value for it. Give it a default.")
        elif param.required and triggers.tables:
            message = "a write to a table has no value for it. Give it a default."
            document.report(("params", name), message)
        elif param.required and triggers.upload and not triggers.is_batched and name not in matched:
            message = "an upload has no value for it. Give it a default."
            document.report(("params", name), message, warn=True)
    if triggers.upload and triggers.upload.date is not None:
        _check_date(document, triggers.upload.date, matched, plan.vars)
    if triggers.tables and pipeline.orchestrator != "functions":
        document.report(
            ("trigger", "tables"),
            f"only Headrace can start a pipeline by its tables, not {pipeline.orchestrator}. "
            "Leave `orchestrator` out, or use a schedule.",
        )
    if triggers.schedule:
        for change in clock_changes(triggers.schedule, plan.timezone, datetime.now(UTC).date()):
            message = f"{change}, when daylight saving changes. Choose another hour."
            document.report(("trigger", "schedule"), message, warn=True)
    if triggers.message and triggers.message.topic in pipeline.requirements.topics:
        message = "the pipeline publishes to this topic too, so each run may start another."
        document.report(("trigger", "message"), message, warn=True)


def _check_date(
    document: Document, template: str, matched: Collection[str], variables: Collection[str]
) -> None:
    names = {
        "match": matched,
        "file": ("bucket", "name", "uri"),
        "vars": variables,
        "macros": MACROS,
    }
    try:
        if not is_template(template):
            raise ValueError('write a template on the file\'s name, such as "{{ match.day }}".')
        Surroundings(Path(), names, {}).check_template(template)
    except ValueError as error:
        document.report(("trigger", "upload", "date"), str(error))


def airflow_connection(document: Document, project: ProjectSpec, spec: PipelineSpec) -> str | None:
    if spec.orchestrator != "airflow" or not (spec.trigger.upload or spec.trigger.message):
        return None
    names = [name for name, each in project.connections.items() if each.get("type") == "airflow"]
    if len(names) == 1:
        return names[0]
    if "airflow" in names:
        return "airflow"
    if names:
        message = f'{" and ".join(names)} could each hold its DAG. Name the right one "airflow".'
        document.report(("orchestrator",), message)
    else:
        message = (
            "headrace.yaml has no airflow connection, so Headrace runs this pipeline's events "
            "itself. Add one to have them trigger its DAG."
        )
        document.report(("orchestrator",), message, warn=True)
    return None
