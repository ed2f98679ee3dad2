from abc import abstractmethod

from headrace.engine.step import Outcome, StepContext
from headrace.manifest.plan import Requirements
from headrace.spec.kinds import StepSettings

BIGQUERY = Requirements(
    apis=frozenset({"bigquery.googleapis.com"}),
    roles=frozenset({"roles/bigquery.jobUser"}),
    packages=frozenset({"google-cloud-bigquery"}),
)


class BaseStep(StepSettings):
    """A step's settings as fields, and its behaviour as the methods of `engine.step.Step`."""

    @abstractmethod
    def advance(self, context: StepContext) -> Outcome: ...

    def stop(self, context: StepContext) -> Outcome | None:
        """Right for a step that leaves nothing running between two calls."""
        return None

    def explained(self, context: StepContext, error: Exception) -> Exception:
        return error
