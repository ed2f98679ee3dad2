"""The commands that prepare a deployment and check one."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.output import progress, say
from headrace.cli.session import chosen_environment, here, reading
from headrace.deploy.remote import FOLDER, DeployedProject
from headrace.manifest.renames import in_environment


def build(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: build, or build-ENVIRONMENT.")
    ] = None,
) -> None:
    """Write the function bundles and a Terraform root that is ready for `terraform apply`."""
    from headrace.deploy import build as deploy  # slow to import

    project = here()
    out = out or Path(in_environment("build", project.environment))
    for warning in deploy.build(project, out):
        progress(warning)
    say(str(out))
    terraform = f"terraform -chdir={shlex.quote(str(out))}"
    progress(f"To deploy it:\n  {terraform} init\n  {terraform} apply -var project_id=PROJECT")


def doctor(
    deployment: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: the environment's, or the only one."),
    ] = None,
) -> None:
    """Name each API, role and secret that a deployment lacks, and try its partners' servers."""
    from headrace.adapters.inspection import Inspector  # slow to import
    from headrace.deploy.diagnosis import diagnose, remote_connections, try_connections

    if deployment is None and not any(Path(FOLDER).glob("*.json")):
        # Before the first deploy there are only the connections to try.
        local = here()
        if remote_connections(local.read().manifest):
            return _report_connections(try_connections(reading(local)))
    project = DeployedProject(Path.cwd(), deployment, chosen_environment())
    saved, deployed = project.read().manifest.pipelines, project.manifest().pipelines
    if changed := sorted(
        name for name in saved | deployed if saved.get(name) != deployed.get(name)
    ):
        progress(f"Changed since the last deploy: {', '.join(changed)}.")
    applied = project.applied
    findings = diagnose(applied, Inspector(project.app.services.deployment))
    for finding in findings:
        say(finding)
    tried = try_connections(project.app)
    if findings:
        _say_connections(tried)
        progress(
            "`terraform apply` enables APIs and grants roles again, "
            "except those in `terraform output manual_setup`."
        )
        raise typer.Exit(1)
    say(f"{project.name} has all of its {len(applied.apis)} APIs and {len(applied.grants)} grants.")
    return _report_connections(tried)


def _say_connections(problems: Mapping[str, str | None]) -> None:
    for name, problem in problems.items():
        verdict = f"fails from here. {problem}" if problem else "works from here."
        say(f"The connection {name} {verdict}")


def _report_connections(problems: Mapping[str, str | None]) -> None:
    _say_connections(problems)
    if any(problems.values()):
        raise typer.Exit(1)
