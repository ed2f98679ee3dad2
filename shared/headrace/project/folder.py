"""A user's project on disk: reading all of it, and reading it again after an edit."""

import math
import pkgutil
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from headrace.core.errors import UsageError
from headrace.manifest.plan import Manifest, Pipeline, find_all
from headrace.manifest.renames import Renames
from headrace.project.alerts_compiler import with_alerts
from headrace.project.compiler import ProjectContext, compile_pipeline
from headrace.project.cycles import check_awaited_tables, check_cycles
from headrace.project.environments import Patch, check_exists, environments_in
from headrace.project.invalid import InvalidPipeline, readable_triggers
from headrace.spec.base import suggest
from headrace.spec.document import Document, Problem
from headrace.spec.fields import Surroundings
from headrace.spec.kinds import ConnectionSettings
from headrace.spec.models import ProjectSpec, step_model
from headrace.steps import CONNECTIONS, STEPS

PROJECT_FILE = "headrace.yaml"
_RECHECK_SECONDS = 30
_CLOCK_GRAIN_NS = 20_000_000

type _Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class Reading:
    # Holds the pipelines that have no error. It stands in for a project file that has one.
    manifest: Manifest
    problems: list[Problem]
    # Also those that no pipeline uses yet.
    connections: Mapping[str, ConnectionSettings]
    # The pipelines that cannot run, for an error of their own or of the project file.
    invalid: dict[str, InvalidPipeline]
    # Other files on which the result depends, or may.
    named_files: set[str]
    # Whether all errors are those of single pipelines.
    has_valid_settings: bool
    spec: ProjectSpec
    # The YAML of each file with the environment's patch applied, whether or not it is valid.
    written: Mapping[str, dict[str, Any] | None]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]


def pipeline_files(root: Path) -> list[str]:
    found = (root / "pipelines").glob("*")
    return sorted(
        f"pipelines/{path.name}"
        for path in found
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    )


def read_project(
    root: Path, drafts: Mapping[str, str], environment: str | None = None, *, renaming: bool = True
) -> Reading:
    """`drafts` are pipeline files, by relative path, to read as if they had been saved.

    Without `renaming`, the environment's patch applies, and datasets and secrets keep their names.
    """
    settings = Document(root, PROJECT_FILE)
    # Drafts come last, so that one is to blame if it takes the name of a pipeline.
    files = {name: Path(name).stem for name in [*pipeline_files(root), *drafts]}
    patch = Patch(settings, environment, files.values()) if environment else None
    spec = _project_spec(settings)
    steps = _imported(STEPS)
    renames = patch.spec.renames() if patch and renaming else Renames()
    connections = _connections(settings, spec, Surroundings(root, {}, {}, renames))
    context = ProjectContext(root, spec, connections, steps, step_model(steps), renames)
    documents = [settings]
    pipelines: dict[str, Pipeline] = {}
    for file, name in files.items():
        if patch and patch.removes(name):
            continue
        document = Document(root, file, drafts.get(file))
        documents.append(document)
        if patch:
            patch.apply(document)
        if other := pipelines.get(name):
            document.report((), f"{other.path} has the same name. Rename one.")
        elif pipeline := compile_pipeline(context, document):
            pipelines[pipeline.name] = pipeline
    by_path = {document.name: document for document in documents}
    check_cycles(pipelines, by_path)
    if not any(document.has_errors for document in documents):
        check_awaited_tables(pipelines, by_path)
    manifest = Manifest(
        name=spec.name,
        timezone=spec.timezone,
        location=spec.location,
        pipelines=pipelines,
        keep_runs=spec.keep_runs,
        environment=environment,
        renames=renames,
    )
    if "alerts" in (settings.data or {}):
        manifest = with_alerts(manifest, context, settings)
    if patch and any(document.problems for document in documents):
        unpatched = set(read_project(root, drafts).problems)
        for document in documents:
            document.problems = [p if p in unpatched else patch.blame(p) for p in document.problems]
    problems = [problem for document in documents for problem in sorted(document.problems)]
    problems += _passed_over(root)
    named = {name for each in pipelines.values() for step in each.plan.steps for name in step.files}
    # In a file with errors, any value may be a file's name.
    texts = find_all(str, [each.data for each in documents if each.has_errors])
    named.update(text for _, text in texts if Path(text).suffix and "\n" not in text)
    return Reading(
        manifest,
        problems,
        context.connections,
        _invalid(documents),
        named,
        has_valid_settings=not settings.has_errors,
        spec=spec,
        written={document.name: document.data for document in documents},
    )


def _invalid(documents: Sequence[Document]) -> dict[str, InvalidPipeline]:
    settings, *pipelines = documents
    invalid = {}
    for document in pipelines:
        problems = [*sorted(settings.problems), *sorted(document.problems)]
        if errors := tuple(str(problem) for problem in problems if not problem.is_warning):
            name, triggers = Path(document.name).stem, readable_triggers(document)
            invalid[name] = InvalidPipeline(name=name, errors=errors, triggers=triggers)
    return invalid


def _passed_over(root: Path) -> list[Problem]:
    nested = (path.relative_to(root).as_posix() for path in root.glob("pipelines/[!.]*/*.y*ml"))
    message = "only files directly in pipelines/ are read. Move it there, or out of that folder."
    return [Problem(name, 1, message, is_warning=True) for name in sorted(nested)]


def _project_spec(document: Document) -> ProjectSpec:
    if document.data is not None and (spec := document.validate(ProjectSpec, document.data)):
        return spec
    # Keep what pipelines refer to, so that they can be checked in spite of the error.
    usable: dict[str, Any] = {}
    for key in ("vars", "connections"):
        if isinstance(block := (document.data or {}).get(key), dict):
            usable[key] = {k: v for k, v in block.items() if key == "vars" or isinstance(v, dict)}
    return ProjectSpec.model_construct(name="unnamed", **usable)


def _connections(
    document: Document, spec: ProjectSpec, around: Surroundings
) -> dict[str, ConnectionSettings]:
    connections, types = {}, _imported(CONNECTIONS)
    for name, written in spec.connections.items():
        kind = str(written.get("type", ""))
        if kind not in types:
            message = f'"{kind}" is not a type of connection. {suggest(kind, types)}'
            document.report(("connections", name, "type"), message)
        elif connection := document.validate(types[kind], written, ("connections", name), around):
            connections[name] = connection
    return connections


def _imported(registry: Mapping[str, str]) -> dict[str, Any]:
    return {name: pkgutil.resolve_name(path) for name, path in registry.items()}


def schemas() -> dict[str, dict[str, Any]]:
    from headrace.project.json_schema import json_schemas  # slow to import

    return json_schemas(_imported(STEPS), _imported(CONNECTIONS))


class Project:
    def __init__(self, root: Path, environment: str | None = None) -> None:
        if not (root / PROJECT_FILE).is_file():
            raise UsageError(
                f"There is no {PROJECT_FILE} in {root}. "
                "Go to a project's folder, or start one with `headrace init DIR`."
            )
        if environment is not None:
            check_exists(Document(root, PROJECT_FILE), environment)
        self.root = root.resolve()
        self.environment = environment
        self._manifest: Manifest | None = None
        self._problems: list[Problem] = []
        self._read_at: dict[str, _Stamp] = {}
        self._stale_at = math.inf
        self._reading = threading.Lock()

    def read(self, drafts: Mapping[str, str] | None = None, *, renaming: bool = True) -> Reading:
        return read_project(self.root, drafts or {}, self.environment, renaming=renaming)

    def blame(self, problem: Problem) -> Problem:
        """For a problem that was found later, and that only this environment has."""
        names = [Path(file).stem for file in pipeline_files(self.root)]
        return Patch(Document(self.root, PROJECT_FILE), str(self.environment), names).blame(problem)

    def environments(self) -> list[str]:
        return environments_in(Document(self.root, PROJECT_FILE))

    def manifest(self) -> Manifest:
        """The project as it is now. It is read again only after an edit."""
        with self._reading:
            names = (PROJECT_FILE, *pipeline_files(self.root), *self._read_at)
            stamps = {name: _stamp(self.root / name) for name in names}
            if self._manifest and stamps == self._read_at and time.monotonic() < self._stale_at:
                return self._manifest
            began, reading = time.time_ns(), self.read()
            self._manifest, self._problems = self._runnable(reading), reading.problems
            for name in reading.named_files - stamps.keys():
                stamp = _stamp(self.root / name)
                # One that changed during the reading gets no stamp, and so is read again.
                stamps[name] = stamp if stamp and stamp[0] < began - _CLOCK_GRAIN_NS else None
            self._read_at = stamps
            # The fix may be in a file that no setting names, such as one inside a folder.
            self._stale_at = time.monotonic() + _RECHECK_SECONDS if reading.errors else math.inf
            return self._manifest

    def problems(self) -> list[Problem]:
        """Of the project as it is now, without reading it again if nothing has changed."""
        self.manifest()
        return self._problems

    def _runnable(self, reading: Reading) -> Manifest:
        if reading.errors:
            raise UsageError("\n".join(map(str, reading.errors)))
        return reading.manifest


class LiveProject(Project):
    """A project as it runs on this machine, where a pipeline's error stops that pipeline alone."""

    def _runnable(self, reading: Reading) -> Manifest:
        if not reading.errors:
            return reading.manifest
        settings = reading.manifest
        if not reading.has_valid_settings:
            if self._manifest is None:
                return super()._runnable(reading)
            # No pipeline is valid. Runs in flight still need their alerts, and records their life.
            settings = self._manifest
        valid = {k: v for k, v in reading.manifest.pipelines.items() if k not in reading.invalid}
        return PartialManifest(
            **asdict(replace(settings, pipelines=valid)), invalid=reading.invalid
        )


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    # Not the time of modification, which a copy or a move can carry over.
    return found.st_ctime_ns, found.st_size


class PartialManifest(Manifest, frozen=True, kw_only=True):
    """Its `pipelines` are the valid ones. It is never deployed."""

    invalid: dict[str, InvalidPipeline]

    def pipeline(self, name: str) -> Pipeline:
        if name in self.invalid:
            raise self.invalid[name].refusal()
        return super().pipeline(name)

    def waiting_for(self, table: str, project: str) -> list[str]:
        held = (name for name, each in self.invalid.items() if each.may_wait_for(table, project))
        return [*super().waiting_for(table, project), *held]


def invalid_in(manifest: Manifest) -> Mapping[str, InvalidPipeline]:
    return manifest.invalid if isinstance(manifest, PartialManifest) else {}
