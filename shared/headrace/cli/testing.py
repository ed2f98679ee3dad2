"""The command that runs a project's tests."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from headrace.cli.output import say
from headrace.cli.session import here
from headrace.core.errors import UsageError


def test(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: all in tests/.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    faults: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Also run each test under N schedules of faults."),
    ] = 0,
) -> None:
    """Run the project's tests in a scratch state. They need no secret and send nothing."""
    project = here()
    manifest = project.manifest()
    # Slow to import, which no other command should wait for.
    from headrace.testing.cases import chosen_files, read_cases
    from headrace.testing.junit import junit_xml
    from headrace.testing.runner import run_tests

    cases, problems = read_cases(project.root, manifest, chosen_files(project.root, names or ()))
    if errors := [problem for problem in problems if not problem.is_warning]:
        raise UsageError("\n".join(map(str, errors)))
    results = []
    for result in run_tests(project, cases, faults):
        results.append(result)
        verdict = Text("failed", "red") if result.report else Text("passed", "green")
        say(f"{result.case.name} ", verdict, f" with seed {result.seed}" if result.seed else "")
        for line in result.report:
            say(f"  {line}")
    failed = sum(bool(result.report) for result in results)
    seeds = f", with {faults:,} schedule{'s' * (faults != 1)} of faults" if faults else ""
    say(f"{len(results) - failed} passed, {failed} failed{seeds}.")
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(junit_xml(manifest.name, results))
        except OSError as error:
            raise UsageError(f"{junit} cannot be written: {error.strerror}.") from None
    if failed:
        raise typer.Exit(1)
