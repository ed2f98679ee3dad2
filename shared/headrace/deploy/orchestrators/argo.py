"""A pipeline as a WorkflowTemplate, with a CronWorkflow if it has a schedule."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from headrace.core.ids import digest
from headrace.deploy.orchestrators.common import (
    heading,
    outlives_failure,
    project_name,
    task_source,
)
from headrace.manifest.plan import Manifest, Param, Pipeline, StepPlan

SUFFIX = ".yaml"
IMAGE = "python:3.13-slim"
# No parameter of a pipeline has a dash in its name.
_TIME = "headrace-time"
# The most that a CronWorkflow's name may have.
_LONGEST_NAME = 52

type _Json = dict[str, Any]


def render(manifest: Manifest, pipeline: Pipeline) -> str:
    project = project_name(manifest)
    name = _names(f"{project}-{each}" for each in manifest.pipelines)[f"{project}-{pipeline.name}"]
    documents = [_resource("WorkflowTemplate", name, pipeline, _workflow(project, name, pipeline))]
    if pipeline.triggers.schedule:
        documents.append(_resource("CronWorkflow", name, pipeline, _cron(name, pipeline)))
    if limit := min(pipeline.plan.limits.values(), default=None):
        data = {"max-active-runs": _text(limit)}
        documents.append(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
        )
    yaml, output = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump_all(documents, output)
    return heading(project, pipeline, "argo") + output.getvalue()


def _names(originals: Iterable[str]) -> dict[str, str]:
    """As Kubernetes wants them, with a suffix where two would meet or one is too long."""
    plain = {text: re.sub("[^a-z0-9]+", "-", text.lower()).strip("-") for text in originals}
    plain = {text: name if name[0].isalpha() else f"n{name}" for text, name in plain.items()}
    uses, names = Counter(plain.values()), {}
    for text, name in plain.items():
        if (uses[name] > 1 and name != text) or len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 7].rstrip('-')}-{digest(text, length=6)}"
        names[text] = _text(name)
    return names


def _text(value: object) -> str:
    """In quotes, because Kubernetes reads YAML 1.1, in which a bare `no` is false."""
    quoted: str = DoubleQuotedScalarString(value if isinstance(value, str) else json.dumps(value))
    return quoted


def _pairs(values: Mapping[str, object]) -> list[_Json]:
    return [{"name": name, "value": _text(value)} for name, value in values.items()]


def _resource(kind: str, name: str, pipeline: Pipeline, spec: _Json) -> _Json:
    metadata: _Json = {"name": name}
    if pipeline.description:
        metadata["annotations"] = {"workflows.argoproj.io/description": _text(pipeline.description)}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def _cron(name: str, pipeline: Pipeline) -> _Json:
    return {
        "schedules": [_text(pipeline.triggers.schedule)],
        "timezone": pipeline.plan.timezone,
        # Written all the same, so that applying it stops the schedule of a pipeline that has left.
        "suspend": pipeline.orchestrator != "argo",
        "workflowSpec": {
            "workflowTemplateRef": {"name": name},
            "arguments": {"parameters": _pairs({_TIME: "{{workflow.scheduledTime}}"})},
        },
    }


def _workflow(project: str, name: str, pipeline: Pipeline) -> _Json:
    plan = pipeline.plan
    steps = {step.name: step for step in plan.steps}
    needed = {need for step in plan.steps for need in step.needs}
    names = _names(steps)
    tasks = [_task(step, steps, names, is_last=step.name not in needed) for step in plan.steps]
    params = [_param(key, param) for key, param in plan.params.items()]
    spec: _Json = {
        "entrypoint": "pipeline",
        "arguments": {"parameters": [*params, *_pairs({_TIME: ""})]},
    }
    if plan.limits:
        limit = {"configMapKeyRef": {"name": name, "key": "max-active-runs"}}
        spec["synchronization"] = {"semaphores": [limit]}
    graph = {"name": "pipeline", "dag": {"failFast": False, "tasks": tasks}}
    return spec | {"templates": [graph, _step_template(project, pipeline)]}


def _is_left_to_headrace(param: Param) -> bool:
    """Argo has no null, and would fill in a default that looks like a template."""
    return not param.required and (param.default is None or "{{" in str(param.default))


def _param(name: str, param: Param) -> _Json:
    found: _Json = {"name": _text(name)}
    if not param.required:
        found["value"] = _text("" if _is_left_to_headrace(param) else param.default)
    if param.description:
        found["description"] = _text(param.description.replace("{{", "{ {"))
    return found


def _task(
    step: StepPlan, steps: Mapping[str, StepPlan], names: Mapping[str, str], *, is_last: bool
) -> _Json:
    task: _Json = {"name": names[step.name], "template": "step"}
    if step.needs:
        conditions = (
            _has_ended(names[need]) if outlives_failure(step, steps[need]) else names[need]
            for need in step.needs
        )
        task["depends"] = _text(" && ".join(conditions))
    arguments = {
        "step": step.name,
        "retries": step.retries,
        "retry-delay": f"{math.ceil(step.retry_delay)}s",
        "is-last": is_last,
    }
    return task | {"arguments": {"parameters": _pairs(arguments)}}


def _has_ended(name: str) -> str:
    ends = ("Succeeded", "Failed", "Errored", "Omitted")
    return f"({' || '.join(f'{name}.{end}' for end in ends)})"


def _step_template(project: str, pipeline: Pipeline) -> _Json:
    params = pipeline.plan.params
    # Values reach the script as variables, never as part of its text.
    variables = {
        "PIPELINE": pipeline.name,
        "WORKFLOW": "{{workflow.uid}}",
        "STEP": "{{inputs.parameters.step}}",
        "IS_LAST": "{{inputs.parameters.is-last}}",
        "TIME": f"{{{{workflow.parameters.{_TIME}}}}}",
        "PARAMS": " ".join(key + "?" * _is_left_to_headrace(each) for key, each in params.items()),
        **{f"PARAM_{key}": f"{{{{workflow.parameters.{key}}}}}" for key in params},
    }
    url = {"configMapKeyRef": {"name": "headrace", "key": _text(project)}}
    return {
        "name": "step",
        "inputs": {
            "parameters": [{"name": key} for key in ("step", "retries", "retry-delay", "is-last")]
        },
        "retryStrategy": {
            "limit": "{{inputs.parameters.retries}}",
            "retryPolicy": "Always",
            # The script's status for a cancelled or blocked step.
            "expression": 'lastRetry.exitCode != "3"',
            "backoff": {"duration": "{{inputs.parameters.retry-delay}}"},
        },
        "script": {
            "image": IMAGE,
            "command": ["python"],
            "env": [{"name": "HEADRACE_URL", "valueFrom": url}, *_pairs(variables)],
            "source": LiteralScalarString(task_source("argo_task.py")),
        },
    }
