"""The command that writes pipelines for another orchestrator."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.output import progress, say
from headrace.cli.session import here
from headrace.core.errors import UsageError
from headrace.deploy.orchestrators import airflow, argo
from headrace.deploy.orchestrators.common import project_name, source_of
from headrace.manifest.renames import in_environment
from headrace.project.folder import PROJECT_FILE


class Target(StrEnum):
    AIRFLOW = "airflow"
    ARGO = "argo"


def compile(
    target: Target,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: compiled/airflow or compiled/argo.")
    ] = None,
) -> None:
    """Write the pipelines as Airflow DAGs or as Argo Workflows, one file each."""
    project = here()
    reading = project.read()
    manifest, folder = (
        reading.manifest,
        out or Path("compiled", in_environment(target, project.environment)),
    )
    for problem in reading.problems:
        progress(str(problem))
    if not reading.has_valid_settings:
        raise UsageError(f"Nothing was written, because {PROJECT_FILE} has errors.")
    writer = airflow if target is Target.AIRFLOW else argo
    texts = {
        folder / f"{name}{writer.SUFFIX}": writer.render(manifest, pipeline)
        for name, pipeline in manifest.pipelines.items()
    }
    try:
        _write(folder, texts, project_name(manifest), list(reading.written))
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None
    if others := [name for name, each in manifest.pipelines.items() if each.orchestrator != target]:
        progress(
            f"{target.title()} will neither schedule nor run {', '.join(others)} "
            f"without `orchestrator: {target}` in the pipeline's file."
        )
    if broken := [file for file in reading.written if Path(file).stem in reading.invalid]:
        raise UsageError(f"Left out for their errors: {', '.join(broken)}.")


def _write(folder: Path, texts: dict[Path, str], project: str, sources: list[str]) -> None:
    """The folder may hold other people's files, so only this project's own are touched."""
    folder.mkdir(parents=True, exist_ok=True)
    found = {path: source_of(path, project) for path in folder.iterdir() if path.is_file()}
    for path in texts:
        if path in found and found[path] is None:
            raise UsageError(f"{path} was not compiled from this project. Choose another --out.")
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
        say(str(path))
    for path, source in found.items():
        # A pipeline that is merely broken keeps its last good file.
        if source and source not in sources and path not in texts:
            path.unlink()
            progress(f"Removed {path}, because {source} has gone.")
