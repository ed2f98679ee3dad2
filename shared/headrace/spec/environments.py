"""The `environments` block of headrace.yaml."""

from typing import Annotated, Any

from headrace.spec.base import Model, named

# As for a deployment, whose name it gives.
ENVIRONMENT = r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?"
EnvironmentName = Annotated[
    str, named(ENVIRONMENT, "an environment's name has up to 32 lower-case letters, digits and -")
]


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
