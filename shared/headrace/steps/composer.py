"""The `composer` step, and the `airflow` connection that it uses.

Airflow cannot spend a run id on a no-op, so a request that seemed to fail may still land. A DAG
run's id is therefore kept across attempts, and changes only once that DAG run was seen to fail.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.manifest.plan import Requirements
from headrace.manifest.templates import dotted_name, without_templates
from headrace.ports.airflow import Airflow, DagRun, Server, is_composer
from headrace.ports.services import Services
from headrace.spec.base import Mistake, named
from headrace.spec.fields import Template, TemplatedValue, connection_of
from headrace.spec.kinds import ConnectionSettings, Repeat
from headrace.spec.secrets import Secret
from headrace.steps.base import BaseStep

_DAG_ID = re.compile(r"(?!\.+$)[\w.-]{1,250}")
_DAG_ID_RULE = "is not a DAG's id, which has up to 250 letters, digits, -, _ and dots."
_ProjectId = Annotated[
    str, named(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", "write the project's id, such as acme-data")
]


def _address(url: str) -> str:
    # The message does not repeat the URL, which may hold a password.
    if not re.fullmatch(r"https?://[^\s/@?#\\]+(/[^\s?#]*)?", url):
        raise ValueError("write the address of Airflow's UI, with no user and no query.")
    return re.sub(r"(/api/v[12]|/home)?/*$", "", url, count=1)


def _dag_id(dag: str) -> str:
    if not _DAG_ID.fullmatch(without_templates(dag)):
        raise ValueError(f'"{dag}" {_DAG_ID_RULE}')
    return dag


class AirflowConnection(ConnectionSettings):
    """Composer, or any other Airflow 2 or 3."""

    type: Literal["airflow"]
    url: Annotated[str, AfterValidator(_address)]
    """The address of its UI. Composer needs nothing else."""
    project: _ProjectId | None = None
    """The Google project of a Composer environment. Default: the deployment's."""
    version: Literal[2, 3] | None = None
    """Airflow's major version. Default: the server is asked."""
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    """A bearer token, in place of a username and password."""

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together. Give both, or neither.")
        if self.token and self.password:
            raise Mistake("give a token or a password, not both.", "token")
        if self.project and not is_composer(self.url):
            raise Mistake("it has no effect unless `url` is Composer's. Remove it.", "project")
        return self

    def requirements(self) -> Requirements:
        if not is_composer(self.url):
            return Requirements()
        if self.project:
            return Requirements(composer_projects=frozenset({self.project}))
        return Requirements(
            apis=frozenset({"composer.googleapis.com"}), roles=frozenset({"roles/composer.user"})
        )

    def server(self, services: Services) -> Server:
        password = self.password.reveal(services) if self.password else None
        token = self.token.reveal(services) if self.token else None
        return Server(self.url, self.version, self.username, password, token)


class Composer(BaseStep):
    """Trigger a DAG on Composer, or on any other Airflow."""

    repeat: ClassVar[Repeat] = Repeat.ACTS_AGAIN

    connection: Annotated[str, connection_of("airflow")]
    dag: Annotated[Template, AfterValidator(_dag_id)]
    conf: dict[str, TemplatedValue] = {}
    """What the DAG's tasks see as `dag_run.conf`."""
    wait: bool = False
    """Wait for the DAG run to end, and fail if it does."""
    logical_date: Template | None = None
    """A date, or a time with its offset. Default: the time of the trigger."""
    if_paused: Literal["fail", "queue"] = "fail"
    """`queue` leaves the DAG run to wait in Airflow until the DAG is unpaused."""

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return Requirements(packages=frozenset({"requests"}))

    def advance(self, context: StepContext) -> Outcome:
        airflow, server, dag = self._target(context)
        run_id = context.checkpoint(str)
        if run_id is None:
            return Continue(self._choose_run_id(context))
        found = airflow.find(server, dag, run_id)
        if found is None:
            if context.report.links:
                raise PermanentError(f"Run {run_id} of the DAG {dag} was deleted in Airflow.")
            conf = context.evaluate(self.conf)
            found = airflow.trigger(server, dag, run_id, conf, self._logical_date(context))
        is_recorded = bool(context.report.links)
        context.report.links["DAG run"] = found.url
        if not self.wait or found.state == "success":
            return _done(dag, run_id, found)
        if found.state == "failed":
            raise PermanentError(f"The DAG {dag} failed. Its tasks' logs are at {found.url}")
        # Once the link is stored, a DAG run that is missing has been deleted.
        return Wait() if is_recorded else Continue(run_id)

    def stop(self, context: StepContext) -> Outcome | None:
        run_id = context.checkpoint(str)
        if run_id is None:
            return None
        airflow, server, dag = self._target(context)
        found = airflow.find(server, dag, run_id)
        if found and (not self.wait or found.state == "success"):
            return _done(dag, run_id, found)
        if found and found.state != "failed":
            airflow.fail(server, dag, run_id)
        return None

    def _target(self, context: StepContext) -> tuple[Airflow, Server, str]:
        dag = dotted_name(self.dag, context.scope)
        if not _DAG_ID.fullmatch(dag):
            raise BadInput(f"{dag!r:.80} {_DAG_ID_RULE}")
        server = AirflowConnection.named(self.connection, context.plan).server(context.services)
        return context.services.use(Airflow), server, dag

    def _choose_run_id(self, context: StepContext) -> str:
        airflow, server, dag = self._target(context)
        # A paused DAG accepts a trigger and then does nothing.
        if airflow.is_paused(server, dag):
            if self.if_paused == "fail":
                retry = context.services.deployment.command(f"retry {context.run.id}")
                raise PermanentError(
                    f"The DAG {dag} is paused, so it was not triggered. Unpause it, then: {retry}"
                )
            context.note(f"The DAG {dag} is paused. Its run begins once it is unpaused.")
        stem = f"headrace__{context.run.unique_id}__{context.step.name}_{context.index}"
        stem += f"_again_{context.repeats}" if context.repeats else ""
        for number in range(1, context.attempt if self.wait else 1):
            earlier = airflow.find(server, dag, f"{stem}_{number}")
            if earlier is None or earlier.state != "failed":
                return f"{stem}_{number}"
        return f"{stem}_{context.attempt if self.wait else 1}"

    def _logical_date(self, context: StepContext) -> datetime | None:
        if self.logical_date is None:
            return None
        text, zone = context.render(self.logical_date), ZoneInfo(context.plan.timezone)
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            raise BadInput(f"logical_date {text!r:.80} is not like 2026-03-01.") from None
        return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)


def _done(dag: str, run_id: str, found: DagRun) -> Done:
    return Done({"dag": dag, "dag_run_id": run_id, "url": found.url})
