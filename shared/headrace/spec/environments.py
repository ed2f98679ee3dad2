"""The `environments` block of headrace.yaml."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from headrace.manifest.renames import ANY, Renames
from headrace.spec.base import Mistake, Model, named

# As for a deployment, whose name it gives.
ENVIRONMENT = r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?"
EnvironmentName = Annotated[
    str, named(ENVIRONMENT, "an environment's name has up to 32 lower-case letters, digits and -")
]


def _for_all(names: object) -> object:
    return {ANY: names} if isinstance(names, str) else names


def _real_names(expression: str, rule: str) -> AfterValidator:
    def check(names: dict[str, str]) -> dict[str, str]:
        for name, real in names.items():
            if ANY in name and name != ANY:
                raise Mistake('write a whole name, or "*" alone for all others.', name)
            if name == ANY and real.count(ANY) != 1:
                raise Mistake('put one * where the name goes, as in "*_staging".', name)
            if not re.fullmatch(expression, real.replace(ANY, name.replace(ANY, "name")), re.ASCII):
                raise Mistake(f'"{real}" cannot be used: {rule}.', name)
        return names

    return AfterValidator(check)


_Names = Annotated[
    dict[str, str], BeforeValidator(_for_all, json_schema_input_type=str | dict[str, str])
]
_DATASET = _real_names(
    r"([a-z][a-z0-9-]*\.)?\w{1,1024}", "write DATASET or PROJECT.DATASET, with no - in the dataset"
)
_TOPIC = _real_names(
    r"(?!goog)[A-Za-z][\w.-]{2,254}", "use 3 to 255 letters, digits, -, _ and dots, a letter first"
)
_BUCKET = _real_names(
    r"(?!goog)[a-z0-9][a-z0-9_-]{1,61}[a-z0-9]",
    "use 3 to 63 lower-case letters, digits, - and _, with no gs://",
)
_SECRET = _real_names(r"[\w-]{1,255}", "use up to 255 letters, digits, - and _")


class EnvironmentSpec(Model):
    """A JSON merge patch on the project: maps merge, and null removes."""

    # Each is checked once it has been merged into the setting of its name.
    name: Any = None
    timezone: Any = None
    location: Any = None
    defaults: Any = None
    max_active_runs: Any = None
    keep_runs: Any = None
    vars: Any = None
    connections: Any = None
    alerts: Any = None

    pipelines: dict[str, dict[str, Any] | None] = {}
    """A patch for each pipeline, or null to leave it out."""

    datasets: Annotated[_Names, _DATASET] = {}
    """The real name of each, or a pattern for all, such as "*_staging"."""
    topics: Annotated[_Names, _TOPIC] = {}
    """The name of each in Pub/Sub, or a pattern for all."""
    buckets: Annotated[_Names, _BUCKET] = {}
    """The name of each in Cloud Storage, or a pattern for all."""
    secrets: Annotated[_Names, _SECRET] = {}
    """The name of each in Secret Manager, or a pattern for all."""

    def renames(self) -> Renames:
        return Renames(**{kind: getattr(self, kind) for kind in Renames.__struct_fields__})
