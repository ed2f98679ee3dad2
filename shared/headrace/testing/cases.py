"""Finding a project's tests, and checking each against the project before anything runs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from ruamel.yaml import Node

from headrace.core.errors import NotFound, UsageError
from headrace.manifest import params
from headrace.manifest.plan import Location, Manifest, StepPlan, find_all
from headrace.project.pipeline_tests import ExpectedRun, GivenStep, PipelineTest, Rows, Run, StandIn
from headrace.spec.base import suggest
from headrace.spec.document import Document, Problem
from headrace.triggers.message import topics

FOLDER = "tests"
_KINDS_THAT_TAKE = {"records": ["fetch"], "responses": ["fetch"], "run": ["command", "dataproc"]}

type _Mistakes = Iterator[tuple[Location, str]]


class _ExactDocument(Document):
    """A number keeps the digits with which it was written, until a column says what it is."""

    def _scalar(self, node: Node, location: Location) -> Any:
        if not str(node.tag).endswith(":float"):
            return super()._scalar(node, location)
        return Decimal(node.value) if re.fullmatch(r"-?\d+\.\d+", node.value) else node.value


@dataclass(frozen=True)
class Case:
    name: str
    root: Path
    document: Document
    spec: PipelineTest


def test_files(root: Path) -> dict[str, str]:
    """From each test's name to its path. Other YAML in the folder, such as a fixture, is none."""
    found: dict[str, str] = {}
    for path in sorted((root / FOLDER).rglob("[!.]*.[yY]*[mM][lL]")):
        if path.suffix.lower() in (".yaml", ".yml") and _has_a_section(path):
            relative = path.relative_to(root / FOLDER)
            name = relative.with_suffix("").as_posix()
            # Of x.yaml and x.yml, neither may hide the other.
            found[relative.as_posix() if name in found else name] = f"{FOLDER}/{relative}"
    return found


def _has_a_section(path: Path) -> bool:
    """Told without parsing, so that a test with an error is reported and not passed over."""
    try:
        # Without the zero bytes of UTF-16, which then gets its own message.
        text = path.read_bytes().replace(b"\0", b"")
    except OSError:
        return not path.is_dir()
    return bool(re.search(rb"(?im)^\W*(given|when|then)[\"' ]*:", text))


def chosen_files(root: Path, names: Sequence[str]) -> dict[str, str]:
    """A name is that of a test or of a folder of tests, or its path."""
    files = test_files(root)
    if not files:
        raise UsageError(f"There are no tests. Write one as {FOLDER}/NAME.yaml, with `when:`.")
    chosen = {} if names else files
    for name in names:
        paths = (Path(name), Path(FOLDER, name))
        found = {
            test: path
            for test, path in files.items()
            if test == name or any(Path(path).is_relative_to(each) for each in paths)
        }
        if not found:
            raise NotFound(f'There is no test "{name}". {suggest(name, files)}')
        chosen |= found
    return chosen


def read_cases(
    root: Path, manifest: Manifest, files: dict[str, str]
) -> tuple[list[Case], list[Problem]]:
    cases, problems = [], []
    for name, path in files.items():
        document = _ExactDocument(root, path)
        if document.data is not None and (spec := document.validate(PipelineTest, document.data)):
            for location, message in (*_missing_files(root, spec), *_unknown_names(manifest, spec)):
                document.report(location, message)
            cases.append(Case(name, root, document, spec))
        problems += sorted(document.problems)
    return cases, problems


def as_json(value: Any) -> Any:
    """As a pipeline's own YAML is read: a number that a float cannot hold stays text."""
    match value:
        case dict():
            return {key: as_json(inner) for key, inner in value.items()}
        case list():
            return [as_json(inner) for inner in value]
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value


def parameters_of(run: Run) -> dict[str, Any]:
    """A decimal goes as text, as on the command line, so that its parameter's type decides."""
    return {k: str(v) if isinstance(v, Decimal) else v for k, v in run.params.items()}


def _missing_files(root: Path, spec: PipelineTest) -> _Mistakes:
    named: dict[Location, str | None] = {
        ("given", "files", name): path for name, path in spec.given.files.items()
    }
    named |= {(*at, "file"): rows.file for at, rows in find_all(Rows, spec)}
    for at, stand_in in find_all(StandIn, spec):
        named |= {(*at, "files", name): path for name, path in stand_in.files.items()}
        pages = enumerate(stand_in.responses or ())
        named |= {(*at, "responses", n): page for n, page in pages if isinstance(page, str)}
    for number, event in enumerate(spec.when):
        if event.upload and (path := event.upload.file) and not files_under(root / path):
            named["when", number, "upload", "file"] = path
    for location, path in named.items():
        if path and not (root / path).is_file():
            beside = f' Write "{FOLDER}/{path}".' if (root / FOLDER / path).exists() else ""
            yield location, f'"{path}" is no file. A path starts at the project\'s folder.{beside}'


def files_under(path: Path) -> list[Path]:
    return [file for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else []


def _unknown_names(manifest: Manifest, spec: PipelineTest) -> _Mistakes:
    for name, given in spec.given.steps.items():
        for location, message in _unfit_stand_in(manifest, name, given):
            yield ("given", "steps", name, *location), message
    secrets = secret_names(manifest)
    for name in spec.given.secrets.keys() - secrets:
        yield ("given", "secrets", name), f"no setting uses this secret. {suggest(name, secrets)}"
    for number, event in enumerate(spec.when):
        for location, message in _unfit_run(manifest, event.run) if event.run else ():
            yield ("when", number, "run", *location), message
        if event.publish and (topic := event.publish.topic) not in topics(manifest):
            message = f'no pipeline listens to "{topic}". {suggest(topic, topics(manifest))}'
            yield ("when", number, "publish", "topic"), message
        hooked = [name for name, each in manifest.pipelines.items() if each.triggers.webhook]
        if event.webhook and (name := event.webhook.pipeline) not in hooked:
            message = f'no pipeline "{name}" has a webhook. {suggest(name, hooked)}'
            yield ("when", number, "webhook", "pipeline"), message
    for number, expected in enumerate(spec.then.runs or ()):
        for location, message in _unfit_expectation(manifest, expected):
            yield ("then", "runs", number, *location), message


def secret_names(manifest: Manifest) -> set[str]:
    users = filter(None, [*manifest.pipelines.values(), manifest.alerts])
    return {name for u in users for name in u.requirements.secrets | u.requirements.environment}


def _steps(manifest: Manifest, pipeline: str | None = None) -> dict[str, list[StepPlan]]:
    """By STEP, and without a pipeline also by PIPELINE.STEP."""
    steps: dict[str, list[StepPlan]] = {}
    for each in manifest.pipelines.values():
        for step in each.plan.steps if pipeline in (None, each.name) else ():
            for name in (step.name,) if pipeline else (step.name, f"{each.name}.{step.name}"):
                steps.setdefault(name, []).append(step)
    return steps


def _no_such(what: str, name: str, known: Any) -> str:
    return f'there is no {what} "{name}". {suggest(name, known)}'


def _unfit_stand_in(manifest: Manifest, name: str, given: GivenStep) -> _Mistakes:
    steps = _steps(manifest)
    if name not in steps:
        yield (), _no_such("step", name, steps)
        return
    if given.items and all(step.for_each is None for step in steps[name]):
        yield ("items",), "the step has no `for_each`."
    for location, stand_in in find_all(StandIn, given):
        for key, kinds in _KINDS_THAT_TAKE.items():
            other = next((step.kind for step in steps[name] if step.kind not in kinds), None)
            if other and getattr(stand_in, key) is not None:
                yield (*location, key), f"it is for {' and '.join(kinds)}, and this is a {other}."


def _unfit_run(manifest: Manifest, run: Run) -> _Mistakes:
    if run.pipeline not in manifest.pipelines:
        yield ("pipeline",), _no_such("pipeline", run.pipeline, manifest.pipelines)
        return
    plan = manifest.pipelines[run.pipeline].plan
    if run.step and run.step not in (steps := _steps(manifest, run.pipeline)):
        yield ("step",), _no_such("step", run.step, steps)
    for name in run.vars.keys() - plan.vars.keys():
        yield ("vars", name), _no_such("variable", name, plan.vars)
    try:
        params.resolve(plan.params, parameters_of(run))
    except UsageError as error:
        yield ("params",), str(error)


def _unfit_expectation(manifest: Manifest, expected: ExpectedRun) -> _Mistakes:
    if expected.pipeline and expected.pipeline not in manifest.pipelines:
        yield ("pipeline",), _no_such("pipeline", expected.pipeline, manifest.pipelines)
        return
    steps = [name for name in _steps(manifest, expected.pipeline) if "." not in name]
    for name in expected.steps.keys() - set(steps):
        yield ("steps", name), _no_such("step", name, steps)
