"""The embedded BigQuery in virtual time, with the failures that the real one has."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from google.cloud import bigquery
from msgspec.structs import replace

from headrace.adapters.access import client_arguments
from headrace.adapters.bigquery import BigQuery
from headrace.ports.services import Deployment, Services
from headrace.ports.warehouse import Job, Query, Result
from headrace.testing.world import World

SCRIPT_FAULT = "script that fails after its last statement"
INJECTED = "This failure was injected by --faults."

_plays = itertools.count()


class VirtualJobs:
    """A job does all its work when it is submitted, so real time never decides an order."""

    def __init__(self, services: Services, world: World) -> None:
        self._real, self._world = BigQuery(services), world
        # The server remembers job ids, and every play of a test has the same ones.
        self._prefix = f"play{next(_plays)}_"
        # How each job ends, and when.
        self._jobs: dict[str, tuple[Job, float]] = {}
        self._failed_scripts: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def start_query(self, job_id: str, query: Query) -> Job:
        return self._start(job_id, lambda real_id: self._real.start_query(real_id, query), query)

    def start_load(self, job_id: str, *arguments: Any) -> Job:
        return self._start(job_id, lambda real_id: self._real.start_load(real_id, *arguments))

    def start_file_load(self, job_id: str, *arguments: Any) -> Job:
        return self._start(job_id, lambda real_id: self._real.start_file_load(real_id, *arguments))

    def fence(self, job_id: str) -> Job:
        self._jobs.setdefault(job_id, (Job(id=job_id, done=True, is_fence=True), 0))
        return self._as_seen_now(job_id)

    def job(self, job_id: str) -> Job | None:
        return self._as_seen_now(job_id) if job_id in self._jobs else None

    def result(self, job_id: str, start: int = 0, count: int | None = None) -> Result:
        return self._real.result(self._prefix + job_id, start, count)

    def cancel(self, job_id: str) -> None:
        """It comes too late, as it may on BigQuery."""

    def _start(self, job_id: str, submit: Callable[[str], Job], query: Query | None = None) -> Job:
        world = self._world
        if job_id not in self._jobs:
            if world.happens("job's internal error"):
                job = Job(id=job_id, done=True, error=INJECTED, may_resubmit=True)
            else:
                job = replace(self._finished(submit(self._prefix + job_id)), id=job_id)
            if query and job.is_script and job.took_effect and self._fails(query):
                job = replace(job, error=INJECTED, may_resubmit=query.is_repeatable)
            seconds = world.random.choice([0, 0.2, 1, 3, 40]) if world.rates else 0
            self._jobs[job_id] = job, world.seconds + seconds
        return self._as_seen_now(job_id)

    def _fails(self, script: Query) -> bool:
        """Once for each step, so that its run can end."""
        step = f"{script.labels.get('headrace-pipeline')}.{script.labels.get('headrace-step')}"
        if step in self._failed_scripts or not self._world.happens(SCRIPT_FAULT):
            return False
        self._failed_scripts.add(step)
        return True

    def _finished(self, job: Job) -> Job:
        pause = 0.005
        while not job.done:
            time.sleep(pause)
            job, pause = self._real.job(job.id) or job, min(pause * 1.5, 0.5)
        return job

    def _as_seen_now(self, job_id: str) -> Job:
        job, end = self._jobs[job_id]
        is_over = self._world.seconds >= end
        return job if is_over else Job(id=job_id, done=False, is_script=job.is_script)


def drop_all_datasets(deployment: Deployment) -> None:
    """Of every project, since SQL may name any."""
    client = bigquery.Client(deployment.project, **client_arguments(deployment, "bigquery"))
    for project in client.list_projects():
        for dataset in list(client.list_datasets(project.project_id)):
            client.delete_dataset(dataset.reference, delete_contents=True)
