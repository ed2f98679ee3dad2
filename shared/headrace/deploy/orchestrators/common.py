"""What the output for Airflow and for Argo share."""

import re
from importlib.resources import files
from pathlib import Path

from headrace.engine.step import have_same_items
from headrace.manifest.plan import Manifest, Pipeline, StepPlan
from headrace.manifest.renames import in_environment

_PLAIN_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)


def project_name(manifest: Manifest) -> str:
    """With its environment, so that several can share one Airflow or one cluster."""
    return in_environment(manifest.name, manifest.environment)


def heading(project: str, pipeline: Pipeline, target: str) -> str:
    lines = [f"Compiled by Headrace from {pipeline.path} of {project}. Edit that file, not this."]
    if pipeline.orchestrator != target:
        lines.append(f"It is neither scheduled nor run from here without `orchestrator: {target}`.")
    return "".join(f"# {line}\n" for line in lines)


def source_of(path: Path, project: str) -> str | None:
    """The pipeline's file that a heading names, if this project's compilation wrote it."""
    with path.open(errors="replace") as file:
        found = re.match(rf"# Compiled by Headrace from (\S+) of {project}\. ", file.readline(500))
    return found[1] if found else None


def task_source(name: str, *imports: str) -> str:
    """A file of tasks/ with the client inside it: the output must need nothing installed."""
    folder = files(__package__) / "tasks"
    client, task = (
        (folder / file).read_text().partition('"""\n')[2] for file in ("client.py", name)
    )
    found = {*_PLAIN_IMPORT.findall(client + task), *(f"{line}\n" for line in imports)}
    wanted = sorted(
        (line for line in found if not line.startswith("from client ")),
        key=lambda line: (line.startswith("from"), line),
    )
    bodies = (_PLAIN_IMPORT.sub("", text).strip() for text in (client, task))
    return "".join(wanted) + "\n\n" + "\n\n\n".join(bodies) + "\n"


def outlives_failure(step: StepPlan, need: StepPlan) -> bool:
    """Whether the step may have work although that need has failed."""
    return step.always or have_same_items(step, need)
