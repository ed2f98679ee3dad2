"""What a command acts on, and how it waits for runs."""

import functools
import inspect
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from headrace.cli.output import progress, show_run
from headrace.deploy.remote import DeployedProject
from headrace.handlers.app import App
from headrace.local.workspace import Workspace
from headrace.orchestrated.gate import awaits_orchestrator
from headrace.project.folder import LiveProject, Project
from headrace.project.invalid import InvalidPipeline
from headrace.state.records import Status
from headrace.state.runs import Journal, RunIndex
from headrace.state.views import RunView, view

_DeploymentOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Act on this deployment, not on this machine.")
]
# Set while a command is at work that acts on runs or tables. None means this machine.
_deployment: ContextVar[str | None] = ContextVar("deployment")
_EnvironmentOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", envvar="HEADRACE_ENV", help="An environment of headrace.yaml."),
]
_environment: ContextVar[str | None] = ContextVar("env", default=None)

type _Command = Callable[..., None]


@dataclass(frozen=True)
class Session:
    app: App
    # Raises if runs can no longer make progress.
    check: Callable[[], None]
    # Whether the command may end without leaving due work undone.
    is_idle: Callable[[], bool]
    poll_seconds: float = 0.05
    began: datetime = field(default_factory=lambda: datetime.now(UTC))

    def wait(self, run_ids: Sequence[str]) -> list[RunView]:
        return [self._wait_for(run_id) for run_id in run_ids]

    def finish(self, run_ids: Sequence[str]) -> None:
        """Wait for the runs and show them. Exits with 1 unless all went well."""
        views = self.wait(run_ids)
        for run in views:
            show_run(run, self.app.services.deployment)
        self.settle(run_ids)
        if any(run.state in (Status.FAILED, Status.CANCELLED) for run in views):
            raise typer.Exit(1)

    def settle(self, shown: Collection[str]) -> None:
        """Let other due work end, such as the runs that outputs triggered, and name what failed."""
        while not self.is_idle():
            self._pause()
        services = self.app.services
        for run_id in RunIndex(services).created_since(self.began):
            if run_id not in shown and (error := Journal(services, run_id).state.error):
                progress(f"Meanwhile, {run_id} failed. {error.splitlines()[0]}")

    def _wait_for(self, run_id: str) -> RunView:
        journal, told = Journal(self.app.services, run_id), None
        while not journal.state.status.ended:
            if journal.state.status is Status.WAITING and awaits_orchestrator(journal):
                progress(f"{run_id} goes on in {str(journal.run.held_by).title()}.")
                break
            if journal.state.status is Status.WAITING and told is None:
                told = journal.state.number
                progress(f"{run_id} is waiting. Ctrl-C stops only this command, not the run.")
            self._pause()
            journal.reload()
        return view(journal)

    def _pause(self) -> None:
        self.check()
        time.sleep(self.poll_seconds)


def deployable(command: _Command) -> _Command:
    """Give a command `--deployment`, which `here`, `reading` and `running` then follow."""
    return _with_option(command, _deployment, _DeploymentOption)


def with_environment(command: _Command) -> _Command:
    """Give a command `--env`, which `here` then follows."""
    return _with_option(command, _environment, _EnvironmentOption)


def _with_option(command: _Command, chosen: ContextVar[str | None], annotation: object) -> _Command:
    @functools.wraps(command)
    def with_option(**arguments: Any) -> None:
        token = chosen.set(arguments.pop(chosen.name))
        try:
            command(**arguments)
        finally:
            chosen.reset(token)

    option = inspect.Parameter(
        chosen.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
    signature = inspect.signature(command)
    with_option.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[*signature.parameters.values(), option]
    )
    return with_option


def chosen_environment() -> str | None:
    return _environment.get()


def here() -> Project:
    """A command that acts on runs makes do with the valid pipelines. `build` needs them all."""
    root, environment = Path.cwd(), chosen_environment()
    try:
        name = _deployment.get()
    except LookupError:
        return Project(root, environment)
    if name is None:
        return LiveProject(root, environment)
    return DeployedProject(root, name, environment)


def require_dev(project: Project, waiting: Sequence[InvalidPipeline]) -> None:
    """For an event that only these pipelines could take. A script must not take it for done."""
    if waiting and not Workspace(project).running_dev_urls():
        raise waiting[0].refusal()


def report_held(what: str, pipelines: Sequence[InvalidPipeline]) -> None:
    for pipeline in pipelines:
        progress(
            f"{what} is held for {pipeline.name} until its errors are fixed. "
            "`headrace validate` lists them."
        )


def reading(project: Project) -> App:
    """For a command that only looks at records or adds to them. It starts nothing."""
    return project.app if isinstance(project, DeployedProject) else Workspace(project).app()


@contextmanager
def running(project: Project) -> Iterator[Session]:
    """For a command that waits for runs."""
    if isinstance(project, DeployedProject):
        yield Session(project.app, check=lambda: None, is_idle=lambda: True, poll_seconds=1)
        return
    from headrace.local.sharing import Seat  # slow to import

    with ExitStack() as stack:
        seat = Seat(Workspace(project), stack)
        yield Session(seat.take(), seat.check, seat.is_idle)


@contextmanager
def querying(project: Project) -> Iterator[App]:
    """For a command that needs only BigQuery."""
    if isinstance(project, DeployedProject):
        yield project.app
        return
    from headrace.local.sharing import any_bigquery  # slow to import

    with any_bigquery(Workspace(project)) as app:
        yield app
