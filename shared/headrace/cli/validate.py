"""The command that checks a project, in each of its environments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.output import progress, say
from headrace.cli.session import here
from headrace.core.errors import UsageError
from headrace.manifest.plan import Manifest
from headrace.project.folder import Project, Reading
from headrace.spec.document import Problem

if TYPE_CHECKING:
    from headrace.analysis.analyzer import Analyzer

_NOT_CHECKED = (
    "SQL was not checked, because the extra `analyzer` is not installed. In Headrace's checkout, "
    "run `make setup` or `pip install '.[analyzer]'`."
)


def validate(
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if the SQL has a finding, or was not checked.")
    ] = False,
) -> None:
    """Check the project and its SQL in every environment, and report each error with its line."""
    chosen = here()
    others = [] if chosen.environment else chosen.environments()
    projects = [chosen, *(Project(chosen.root, name) for name in others)]
    readings = [project.read() for project in projects]
    sql, shown = _SqlCheck(Project(chosen.root), is_strict=strict), set[Problem]()
    for project, reading in zip(projects, readings, strict=True):
        for problem in _problems(project, reading, sql):
            # One that is not an environment's own is found in each of them.
            if problem not in shown:
                shown.add(problem)
                say(str(problem))
    if errors := sum(not problem.is_warning for problem in shown):
        raise UsageError(f"The project has {errors} error{'s' * (errors != 1)}.")
    for manifest in (reading.manifest for reading in readings):
        count, place = len(manifest.pipelines), manifest.environment
        verdict = f"is valid in {place}" if place else "is valid"
        say(f"{manifest.name} {verdict}: {count} pipeline{'s' * (count != 1)}.")


def _problems(project: Project, reading: Reading, sql: "_SqlCheck") -> Iterator[Problem]:
    yield from reading.problems
    # A pipeline with an error is not in the manifest, and neither are the columns that it writes.
    if reading.errors:
        return
    if project.environment is None:
        yield from sql.problems(reading.manifest)
        return
    from headrace.deploy.renaming import renaming_problems  # slow to import

    yield from renaming_problems(project, reading.manifest)
    # With the names as they are written, so that a finding is in the user's words and lines.
    for problem in sql.problems(project.read(renaming=False).manifest):
        yield problem if problem in sql.unpatched else project.blame(problem)


class _SqlCheck:
    def __init__(self, project: Project, *, is_strict: bool) -> None:
        self._project, self._is_strict = project, is_strict

    @cached_property
    def unpatched(self) -> list[Problem]:
        return self.problems(self._project.read().manifest)

    def problems(self, manifest: Manifest) -> list[Problem]:
        from headrace.analysis.queries import sql_of

        if not sql_of(manifest) or self._analyzer is None:
            return []
        from headrace.analysis.validation import sql_problems

        found = sql_problems(self._analyzer, self._project.root, manifest)
        return [replace(each, is_warning=False) for each in found] if self._is_strict else found

    @cached_property
    def _analyzer(self) -> "Analyzer | None":
        if not all(map(find_spec, ("zetasql", "wasmtime"))):
            if self._is_strict:
                raise UsageError(_NOT_CHECKED)
            say(_NOT_CHECKED)
            return None
        from headrace.analysis.analyzer import Analyzer

        return Analyzer(progress)
