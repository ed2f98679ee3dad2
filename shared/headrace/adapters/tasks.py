"""Cloud Tasks by its one REST call.

The generated client loads gRPC and protobuf, which would be a quarter of a cold start.
"""

import base64
import json
from collections.abc import Mapping
from datetime import UTC, datetime

from google.api_core.exceptions import Conflict

from headrace.adapters.access import RestApi
from headrace.adapters.failures import classified, is_aborted
from headrace.ports.services import Services

# The longest that Cloud Tasks waits for a response, and the worker's own timeout.
DISPATCH_DEADLINE = "1800s"


class CloudTasks:
    def __init__(self, services: Services) -> None:
        self._deployment = deployment = services.deployment
        self._api = RestApi(deployment, "tasks")
        region = deployment.tasks_region or deployment.region
        self._queues = f"projects/{deployment.project}/locations/{region}/queues"

    def enqueue(self, name: str, body: Mapping[str, object], at: datetime | None = None) -> bool:
        return self.post(self._deployment.queue, self._deployment.worker_url, name, body, at)

    def post(
        self,
        queue_id: str,
        url: str,
        name: str,
        body: Mapping[str, object],
        at: datetime | None = None,
    ) -> bool:
        queue = f"{self._queues}/{queue_id}"
        task = {
            "name": f"{queue}/tasks/{name}",
            "dispatchDeadline": DISPATCH_DEADLINE,
            "httpRequest": {
                "httpMethod": "POST",
                "url": url,
                "headers": {"Content-Type": "application/json"},
                "body": base64.b64encode(json.dumps(body).encode()).decode(),
                "oidcToken": {"serviceAccountEmail": self._deployment.invoker, "audience": url},
            },
        }
        if at:
            task["scheduleTime"] = f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        with classified(f"enqueue a task in {queue}"):
            try:
                self._api.call("POST", f"/v2/{queue}/tasks", {"task": task})
            except Conflict as error:
                if is_aborted(error):
                    raise
                return False
        return True
