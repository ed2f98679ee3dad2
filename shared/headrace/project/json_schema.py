"""JSON Schemas for editors."""

from collections.abc import Mapping
from typing import Any, Union

from pydantic import create_model

from headrace.project.pipeline_tests import PipelineTest
from headrace.spec.alerts import AlertsSpec
from headrace.spec.environments import EnvironmentSpec
from headrace.spec.kinds import ConnectionSettings, StepSettings
from headrace.spec.models import PipelineSpec, ProjectSpec, step_model

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def json_schemas(
    steps: Mapping[str, type[StepSettings]], connections: Mapping[str, type[ConnectionSettings]]
) -> dict[str, dict[str, Any]]:
    """From a file's name to its schema."""
    step: Any = step_model(steps)
    connection: Any = Union[*connections.values()] if connections else Any
    pipeline = create_model("Pipeline", __base__=PipelineSpec, steps=dict[str, step])
    project = create_model(
        "Project",
        __base__=ProjectSpec,
        connections=(dict[str, connection], {}),
        alerts=(AlertsSpec | None, None),
        environments=(dict[str, EnvironmentSpec | None], {}),
    )
    return {
        "pipeline.json": _DIALECT | pipeline.model_json_schema(),
        "project.json": _DIALECT | project.model_json_schema(),
        "test.json": _DIALECT | PipelineTest.model_json_schema(),
    }
