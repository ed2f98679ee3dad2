"""A DAG's task. `headrace compile` copies it into each DAG file."""

import os
import time
from urllib.parse import quote

from client import Busy, final_failure, post

try:
    from airflow.sdk import BaseSensorOperator, Variable
except ImportError:  # Airflow 2
    from airflow.models import Variable
    from airflow.sensors.base import BaseSensorOperator
try:
    from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
except ImportError:  # Airflow 2, and early releases of 3
    from airflow.exceptions import AirflowFailException, AirflowSkipException


def google_identity(audience):
    from google.auth.transport.requests import Request
    from google.oauth2.id_token import fetch_id_token

    return fetch_id_token(Request(), audience)


class HeadraceStep(BaseSensorOperator):
    """Has Headrace run one step, and waits for it without taking a worker slot."""

    def __init__(self, *, pipeline, url_variable, **options):
        # Headrace enforces the step's own timeout.
        super().__init__(mode="reschedule", poke_interval=30, timeout=90 * 86400, **options)
        self.pipeline, self.url_variable = pipeline, url_variable

    def poke(self, context):
        url = Variable.get(self.url_variable, None) or os.environ.get("HEADRACE_URL")
        if not url:
            raise AirflowFailException(f"Set the Variable {self.url_variable} to Headrace's URL.")
        try:
            path = f"/runs/{self.headrace_run(url, context)}/steps/{self.task_id}"
            # Most steps end sooner than Airflow can schedule a second look.
            for pause in (0, 0.5, 1, 2, 3, 4):
                time.sleep(pause)
                step = post(url, path, str(context["ti"].try_number), {}, google_identity)
                if step["state"] not in ("queued", "running", "waiting"):
                    break
        except Busy as error:
            self.log.warning("%s", error)
            return False
        self.log.info("Step %s of run %s: %s", step["step"], step["run"], step["state"])
        if cause := final_failure(step, is_last=not self.downstream_task_ids):
            raise AirflowFailException(cause)
        if step["state"] == "failed":
            raise RuntimeError(step["error"])
        if step["state"] == "skipped":
            raise AirflowSkipException("Headrace has skipped the step.")
        return step["state"] == "succeeded"

    def headrace_run(self, url, context):
        """The run that an upload or a message began, or else the one of this DAG run."""
        dag_run = context["dag_run"]
        conf = dag_run.conf or {}
        if "headrace_run" in conf:
            return quote(conf["headrace_run"], safe="")
        body = {
            "orchestrator": "airflow",
            "time": (dag_run.logical_date or dag_run.run_after).isoformat(),
            "params": {name: conf[name] for name in self.dag.params if name in conf},
        }
        key = quote(dag_run.run_id, safe=":+")
        return post(url, f"/pipelines/{self.pipeline}/runs", key, body, google_identity)["id"]
