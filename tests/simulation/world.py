"""The world of `headrace test`, with the faults that only Headrace's own code has to survive."""

from datetime import UTC, datetime

from greenlet import getcurrent

from headrace.core.errors import TransientError
from headrace.testing import world

START = datetime(2026, 3, 1, 6, tzinfo=UTC)
FAULTS = world.RATES | {
    "lost task": 0.02,
    "lost event": 0.05,
    "failed job": 0.05,
    "cancelled run": 0.1,
}


class World(world.World):
    def __init__(self, seed):
        super().__init__(seed, START, FAULTS)
        self.has_faults = self.random.random() < 0.7
        # For each job that a fault has failed for good, a text that holds its run's id.
        self.failed_for_good, self.lost_jobs = [], []

    def call(self, description, effect):
        try:
            return super().call(description, effect)
        except TransientError:
            # The step begins anew, as another worker would: see Watch.
            getcurrent().unsubmitted = None
            raise
