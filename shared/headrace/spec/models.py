"""headrace.yaml and pipelines/*.yaml, apart from the settings of each kind of step."""

import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, ValidationInfo, create_model, field_validator

from headrace.manifest.params import LosesDigits, coerce
from headrace.manifest.plan import DEFAULT_KEEP, SHORTEST_KEEP
from headrace.manifest.templates import is_expression
from headrace.spec.base import (
    Duration,
    Identifier,
    Mistake,
    Model,
    Names,
    Slug,
    TimeZone,
    named,
)
from headrace.spec.environments import EnvironmentName
from headrace.spec.fields import TemplatedValue
from headrace.spec.kinds import StepSettings
from headrace.spec.triggers import TriggerSpec

ActiveRuns = Annotated[int, Field(ge=1, le=100)]


class Defaults(Model):
    retries: Annotated[int, Field(ge=0, le=100)] | None = None
    """How often a failed step is tried again. Default: 0."""
    retry_delay: Duration | None = None
    """The wait before each of those tries. Default: 30s."""
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    """How long one attempt may take."""


def _long_enough(seconds: float) -> float:
    if seconds < SHORTEST_KEEP.total_seconds():
        raise ValueError(
            f"keep runs for {SHORTEST_KEEP.days}d or more: an event can come again for 31 days."
        )
    return seconds


class ProjectSpec(Model):
    name: Slug
    timezone: TimeZone = "UTC"
    """Of schedules and of `ds`."""
    location: Annotated[str, named(r"[A-Za-z0-9-]+", "write it like US, EU or asia-east1")] = "US"
    """Of every dataset and job."""
    defaults: Defaults = Defaults()
    max_active_runs: ActiveRuns | None = None
    """Of all pipelines together. Further runs wait their turn."""
    keep_runs: Annotated[Duration, AfterValidator(_long_enough)] = DEFAULT_KEEP.total_seconds()
    """How long after its end a run's records are kept. Default: 90d."""
    vars: dict[Identifier, JsonValue] = {}
    connections: dict[Slug, dict[str, Any]] = {}
    # Checked by `spec.alerts_compiler`, once the connections are known.
    alerts: Any = None
    # Each is checked only when it is used, so that its errors stop no other.
    environments: dict[EnvironmentName, Any] = {}


class ParamSpec(Model):
    type: Literal["string", "integer", "number", "boolean", "date", "timestamp", "json"] = "string"
    default: JsonValue = None
    """Without one, the parameter is required."""
    description: str | None = None

    @field_validator("default")
    @classmethod
    def _default_fits(cls, default: JsonValue, info: ValidationInfo) -> JsonValue:
        try:
            if default is not None and "type" in info.data:
                coerce(info.data["type"], default)
        except LosesDigits as error:
            if isinstance(default, int):
                raise
            # A constant such as pi, typed in full, is worth a warning and no more.
            return error.nearest
        return default


def _list_or_template(value: Any) -> Any:
    if not (isinstance(value, list) or (isinstance(value, str) and is_expression(value))):
        raise ValueError('write a list, or a single template that gives one: "{{ vars.regions }}".')
    return value


def _condition(value: Any) -> Any:
    # "{{ n }} > 0" would become the text "0 > 0", which is true.
    is_question = isinstance(value, str) and (is_expression(value) or "{%" in value)
    if not (isinstance(value, bool) or is_question):
        raise ValueError(
            'write true, false or the whole condition in one template: "{{ params.n > 0 }}".'
        )
    return value


class StepOptions(Defaults):
    description: str | None = None
    needs: Names = []
    """Steps that must have ended first."""
    condition: Annotated[TemplatedValue, AfterValidator(_condition)] = Field(None, alias="if")
    """The step is skipped unless this is true."""
    for_each: Annotated[TemplatedValue, AfterValidator(_list_or_template)] = None
    """Run the step once for each `item` of this list."""
    concurrency: Annotated[int, Field(ge=1, le=100)] = 4
    """How many items are in flight at once."""
    always: bool = False
    """Run even if what it needs has failed or the run is cancelled."""


class PipelineSpec(Model):
    description: str | None = None
    trigger: TriggerSpec = TriggerSpec()
    """What starts it. `headrace run` starts any pipeline."""
    orchestrator: Literal["functions", "airflow", "argo"] = "functions"
    """What schedules it and releases its steps."""
    params: dict[Identifier, ParamSpec] = {}
    vars: dict[Identifier, JsonValue] = {}
    """Added to the project's, or in their place."""
    defaults: Defaults = Defaults()
    max_active_runs: ActiveRuns | None = None
    """Further runs wait their turn."""
    steps: Annotated[dict[Slug, Any], Field(min_length=1)]

    def changed_values(self, written: Any) -> Iterator[Mistake]:
        for name, param in self.params.items():
            if param.default is not None and param.default != written["params"][name]["default"]:
                message = (
                    f"as a {param.type}, it would lose digits and become {param.default}. "
                    "Write that, or make the parameter a string."
                )
                yield Mistake(message, "params", name, "default")


def step_model(kinds: Mapping[str, type[StepSettings]]) -> type[StepOptions]:
    """A step as it is written: its options, beside one key that names its kind."""
    return _step_model(tuple(kinds.items()))


# Building its validator takes longer than reading a project does.
@functools.cache
def _step_model(kinds: tuple[tuple[str, type[StepSettings]], ...]) -> type[StepOptions]:
    fields: dict[str, Any] = {
        name: (kind, Field(None, description=kind.__doc__)) for name, kind in kinds
    }
    return create_model("Step", __base__=StepOptions, **fields)
