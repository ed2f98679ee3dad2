"""Ids derived from their cause, so that doing a thing twice names the same thing."""

import hashlib
import json


def digest(*parts: object, length: int = 32) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


def run_id(deployment: str, pipeline: str, event_key: str) -> str:
    return f"{pipeline[:30]}-{digest(deployment, pipeline, event_key, length=20)}"


def pipeline_of(run_id: str) -> str:
    """As much of the pipeline's name as a run's id holds."""
    return run_id.rpartition("-")[0]


def newest_first(number: int) -> str:
    """A name under which higher numbers sort earlier: listings only ever ascend."""
    return f"{10**17 - 1 - number:017d}"


def number_of(name: str) -> int:
    """The inverse of `newest_first`."""
    return 10**17 - 1 - int(name)
