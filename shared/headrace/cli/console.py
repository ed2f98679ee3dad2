"""The command that serves the console."""

import contextlib
import signal
import threading

from headrace.cli.dev import PortOption, dev
from headrace.cli.output import progress
from headrace.cli.session import deployable, here
from headrace.deploy.remote import DeployedProject
from headrace.local.workspace import Workspace


@deployable
def console(port: PortOption = 0) -> None:
    """Serve a deployment's console on loopback. For this machine, find or start `dev`."""
    project = here()
    if isinstance(project, DeployedProject):
        return _serve(project, port)
    if urls := Workspace(project).running_dev_urls():
        print(urls["console"])
    else:
        dev(port)


def _serve(project: DeployedProject, port: int) -> None:
    # Slow to import.
    from headrace.console.renewal import RenewingConsole
    from headrace.local.web import serving

    deployment = project.app.services.deployment
    home = project.root / ".headrace" / "consoles" / f"{deployment.project}.{deployment.name}"
    site = RenewingConsole(
        project.app, lambda: DeployedProject(project.root, project.name).app, home
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), serving(site, port, home / "port") as url:
        print(url, flush=True)
        progress(f"This is the console of {project.name}, under your credentials. Ctrl-C stops.")
        threading.Event().wait()
