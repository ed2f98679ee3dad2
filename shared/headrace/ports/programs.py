from pathlib import PurePath
from typing import Literal, Protocol

from headrace.manifest.plan import Record

# The variable by which an execution is recognised. It holds the id of the launch.
MARKER = "HEADRACE_ATTEMPT_ID"
NEEDS_IMAGE = "On GCP a command runs in a container. Give the step an `image`, and deploy."

# In the folder of a function's launch: who has begun it, what it prints, and how it has ended.
CLAIM, LOG, OUTCOME = "claim", "log", "outcome.json"


def exchange_prefix(launch_id: str) -> str:
    """Where in the deployment's `job_bucket` a program finds and leaves its files."""
    return f"commands/{launch_id}/"


class SecretVariable(Record, frozen=True, kw_only=True):
    # The variable in which the deployment gives a job this secret, so that no request carries it.
    source: str
    value: str


class Launch(Record, frozen=True, kw_only=True):
    id: str
    run_id: str
    image: str | None
    arguments: list[str]
    environment: dict[str, str]
    secrets: dict[str, SecretVariable] = {}
    # Credentials in the arguments or the environment, to take out of the output as well.
    masked: list[str] = []
    # To create before the program starts, as it sees them.
    folders: list[str] = []
    timeout: float


class Execution(Record, frozen=True, kw_only=True):
    # "unstarted" is final too: the program did not start under this id, and never will.
    state: Literal["running", "succeeded", "failed", "cancelled", "unstarted"]
    # Why it failed, as a sentence.
    reason: str = ""
    log_url: str = ""


class Functions(Protocol):
    """Those of `python` steps. A launch's `image` is a function's id, its `arguments` packages."""

    def run(self, launch: Launch) -> Execution:
        """Start the program unless its id is spent, and say how it stands."""

    def cancel(self, run_id: str, launch_id: str) -> Execution:
        """Ask the program to end, without waiting. An unused id is spent."""

    def log(self, launch_id: str, start: int, size: int) -> bytes:
        """Part of its output, or with a negative start the end. It is whole once it has ended."""


class Programs(Functions, Protocol):
    """Cloud Run jobs."""

    # The folder as which a program sees the deployment's `job_bucket`.
    mount: PurePath
