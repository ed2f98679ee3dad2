"""The functions of `python` steps. A task calls one, and it answers through the job bucket.

Cloud Tasks may deliver a task twice, so whoever first creates a launch's claim has it. Of its
outcomes, too, the first one stands.
"""

import msgspec

from headrace.adapters.tasks import CloudTasks
from headrace.core.errors import BadInput
from headrace.ports.programs import CLAIM, LOG, OUTCOME, Execution, Launch, exchange_prefix
from headrace.ports.services import Services


class CloudFunctions:
    def __init__(self, services: Services) -> None:
        self._objects, self._deployment = services.objects, services.deployment
        self._bucket, self._tasks = self._deployment.job_bucket, CloudTasks(services)

    def run(self, launch: Launch) -> Execution:
        if outcome := self._outcome(launch.id):
            return outcome
        if self._objects.stat(self._bucket, exchange_prefix(launch.id) + CLAIM) is None:
            if (url := self._deployment.python_functions.get(launch.image or "")) is None:
                raise BadInput("A deploy has changed this step's `packages`. Retry the run.")
            self._tasks.post(self._deployment.python_queue, url, launch.id, {"launch": launch.id})
        return Execution(state="running")

    def cancel(self, run_id: str, launch_id: str) -> Execution:
        """The function ends its process when it sees the outcome. Nothing waits for that."""
        cancelled, prefix = Execution(state="cancelled"), exchange_prefix(launch_id)
        self._objects.create(self._bucket, prefix + OUTCOME, msgspec.json.encode(cancelled))
        return self._outcome(launch_id) or cancelled

    def log(self, launch_id: str, start: int, size: int) -> bytes:
        data = self._objects.read(self._bucket, exchange_prefix(launch_id) + LOG) or b""
        return data[start:][:size]

    def _outcome(self, launch_id: str) -> Execution | None:
        data = self._objects.read(self._bucket, exchange_prefix(launch_id) + OUTCOME)
        return None if data is None else msgspec.json.decode(data, type=Execution)
