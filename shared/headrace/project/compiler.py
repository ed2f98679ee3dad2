"""From one pipeline's file to its plan, reporting everything that is wrong on the way."""

import contextlib
import re
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from headrace.core.logs import masked
from headrace.manifest.params import coerce
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Param, Pipeline, Plan, Requirements, StepPlan, find_all
from headrace.manifest.renames import STEP_ROWS, Renames
from headrace.manifest.templates import MACROS
from headrace.project.event_checks import check_events
from headrace.project.ordering import order_steps
from headrace.project.quotas import check_quotas
from headrace.project.trigger_checks import airflow_connection, check_triggers
from headrace.spec.base import nearest, suggest
from headrace.spec.document import Document
from headrace.spec.fields import Surroundings
from headrace.spec.kinds import ConnectionSettings, StepSettings
from headrace.spec.literals import literal_secrets
from headrace.spec.models import Defaults, ParamSpec, PipelineSpec, ProjectSpec, StepOptions
from headrace.spec.secrets import secrets_in
from headrace.steps.queries import QuerySettings
from headrace.steps.sql import Sql

DEFAULT_RETRY_DELAY = 30.0

type _Names = dict[str, Collection[str] | None]


@dataclass(frozen=True)
class ProjectContext:
    root: Path
    spec: ProjectSpec
    connections: Mapping[str, ConnectionSettings]
    kinds: Mapping[str, type[StepSettings]]
    step_model: type[StepOptions]
    renames: Renames


@dataclass(frozen=True)
class _Step:
    options: StepOptions
    kind: str
    settings: StepSettings
    around: Surroundings


def compile_pipeline(project: ProjectContext, document: Document) -> Pipeline | None:
    if document.data is None:
        return None
    name = Path(document.name).stem
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        document.report((), "the file's name is the pipeline's: use letters, digits, - and _.")
    spec = document.validate(PipelineSpec, document.data)
    # The steps are checked from the raw data, so that one mistake does not hide the others.
    written = _mapping(document.data, "steps")
    names = _template_names(project, document.data)
    steps = {
        step: _check_step(project, document, step, written[step], {**names, "steps": ancestors})
        for step, ancestors in order_steps(document, written).items()
    }
    variables = project.spec.vars | _mapping(document.data, "vars")
    _check_literals(project, document, written, variables)
    if spec is None or document.has_errors:
        return None
    sound = {key: step for key, step in steps.items() if step}
    for key, step in sound.items():
        for doubt in step.settings.warnings(project.root, variables):
            document.report(("steps", key, step.kind, *doubt.location), str(doubt), warn=True)
    kept = _kept_steps(document, sound)
    pipeline = _assemble(project, document, spec, sound, kept)
    check_triggers(document, pipeline)
    check_events(document, spec, pipeline)
    check_quotas(document, pipeline)
    return None if document.has_errors else pipeline


def _mapping(data: Any, *path: str) -> dict[str, Any]:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _template_names(project: ProjectContext, data: dict[str, Any]) -> _Names:
    names: _Names = dict.fromkeys(["ds", "ds_nodash", "ts", "run_id", "bucket", "files"])
    names |= {
        "macros": MACROS,
        "vars": {*project.spec.vars, *_mapping(data, "vars")},
        "params": _mapping(data, "params"),
    }
    if upload := _mapping(data, "trigger", "upload"):
        names |= {"file": ("bucket", "name", "uri"), "match": None}
        # A pattern that is wrong, or under a mistyped key, has its own error.
        with contextlib.suppress(ValueError):
            if "match" in upload or not nearest("match", upload):
                names["match"] = compile_pattern(str(upload.get("match", ""))).names
    return names


def _check_step(
    project: ProjectContext, document: Document, name: str, written: Any, names: _Names
) -> _Step | None:
    keys = _mapping(written)
    kinds = [key for key in keys if key in project.kinds]
    if "for_each" in keys:
        names["item"] = None
    for kind in kinds:
        names |= project.kinds[kind].own_names(_mapping(written, kind))
    types = {key: str(value.get("type")) for key, value in project.spec.connections.items()}
    around = Surroundings(project.root, names, types, project.renames)
    if datasets := project.renames.datasets:
        from headrace.project.sql_renaming import renamed_template  # sqlglot is slow to import

        variables = project.spec.vars | _mapping(document.data, "vars")
        around.renamed_sql = lambda sql: renamed_template(sql, datasets, variables)
    options = document.validate(project.step_model, written, ("steps", name), around)
    if len(kinds) > 1:
        message = f"a step does one thing, and this has {' and '.join(kinds)}. Split it."
        document.report(("steps", name), message)
    elif options and not kinds:
        message = f"say what the step does, with one of: {', '.join(project.kinds)}."
        document.report(("steps", name), message)
    elif options:
        if (options.timeout or 0) > project.kinds[kinds[0]].longest_timeout:
            document.report(("steps", name, "timeout"), project.kinds[kinds[0]].why_no_longer)
        return _Step(options, kinds[0], getattr(options, kinds[0]), around)
    return None


def _check_literals(
    project: ProjectContext, document: Document, steps: dict[str, Any], variables: dict[str, Any]
) -> None:
    """Warn of credentials that are typed out, and take them out of errors that quote them."""
    secrets, warnings = set(), {}
    for name in steps:
        for kind in _mapping(steps, name).keys() & project.kinds.keys():
            model, written = project.kinds[kind], _mapping(steps, name, kind)
            settings = {key: written.get(key) for key in model.credential_settings}
            found = list(literal_secrets(settings, variables, ("steps", name, kind)))
            if settings:
                # These reach the settings by way of `item` and `params`.
                items = _mapping(steps, name).get("for_each")
                found += literal_secrets(items, variables, ("steps", name, "for_each"))
                for param in _mapping(document.data, "params"):
                    default = _mapping(document.data, "params", param).get("default")
                    found += literal_secrets(default, None, ("params", param))
            for location, secret in found:
                secrets.add(secret)
                warnings[location] = (
                    "this seems to hold a credential, typed here or in `vars`, which every run "
                    f"would store. Move it to `{model.secrets_setting}`, as {{secret: NAME}}."
                )
    document.problems[:] = [
        replace(problem, message=masked(problem.message, secrets)) for problem in document.problems
    ]
    for location, message in warnings.items():
        document.report(location, message, warn=True)


def _kept_steps(document: Document, steps: dict[str, _Step]) -> set[str]:
    """Those whose rows a later step reads."""
    kept = set()
    for name, step in steps.items():
        ancestors = step.around.names["steps"] or ()
        for location, query in find_all(QuerySettings, step.settings):
            for source in query.steps_read(step.around.files):
                earlier = steps[source] if source in ancestors else None
                if earlier is None:
                    why = f"A step sees only those that it `needs`. {suggest(source, ancestors)}"
                elif earlier.options.for_each not in (None, step.options.for_each):
                    why = "That step has `for_each`, so give this one the same."
                else:
                    why = earlier.settings.why_no_rows(earlier.around.files)
                if why:
                    at = ("steps", name, step.kind, *location)
                    document.report(at, f"{STEP_ROWS}.{source} cannot be read. {why}")
                kept.add(source)
    return kept


def _assemble(
    project: ProjectContext,
    document: Document,
    spec: PipelineSpec,
    steps: dict[str, _Step],
    kept: Set[str],
) -> Pipeline:
    airflow = airflow_connection(document, project.spec, spec)
    named = {name for step in steps.values() for name in step.around.used_connections}
    used = sorted(named | {airflow} if airflow else named)
    connections = {name: project.connections[name] for name in used if name in project.connections}
    requirements = Requirements()
    for step in steps.values():
        requirements |= step_requirements(step.settings, step.around.files)
    for connection in connections.values():
        requirements |= connection.requirements() | secrets_in(connection)
    pipeline = Path(document.name).stem
    triggers = spec.trigger.planned(pipeline, project.renames)
    limits = {f"pipeline/{pipeline}": spec.max_active_runs, "project": project.spec.max_active_runs}
    plans = (
        _step_plan(name, step, [step.options, spec.defaults, project.spec.defaults], kept)
        for name, step in steps.items()
    )
    plan = Plan(
        pipeline=pipeline,
        timezone=project.spec.timezone,
        steps=tuple(map(_for_events, plans) if triggers.is_batched else plans),
        params={name: _param(param) for name, param in spec.params.items()},
        vars=project.spec.vars | spec.vars,
        airflow_connection=airflow,
        limits={scope: size for scope, size in limits.items() if size},
        connections={name: connection.frozen() for name, connection in connections.items()},
    )
    return Pipeline(
        name=plan.pipeline,
        path=document.name,
        description=spec.description,
        triggers=triggers,
        orchestrator=spec.orchestrator,
        plan=plan,
        requirements=requirements,
    )


def _for_events(step: StepPlan) -> StepPlan:
    """Unlike a file, a batch is no whole, so by default a bad event holds up no other."""
    if step.kind != "load" or "from" in step.settings:
        return step
    return msgspec.structs.replace(step, settings={"max_rejected": "100%"} | step.settings)


def step_requirements(step: StepSettings, files: Mapping[str, str]) -> Requirements:
    needs = step.requirements(files) | secrets_in(step)
    if isinstance(step, Sql) and step.table is None:
        from headrace.project.sql_names import names_written  # sqlglot is slow to import

        needs |= Requirements(writes_tables=frozenset(names_written(step.sql_text(files))))
    return needs


def _script_writes(step: StepSettings, files: Mapping[str, str]) -> tuple[str, ...]:
    is_script = isinstance(step, Sql) and step.table is None
    return tuple(sorted(step_requirements(step, files).writes_tables)) if is_script else ()


def _param(spec: ParamSpec) -> Param:
    return Param(
        type=spec.type,
        required="default" not in spec.model_fields_set,
        default=None if spec.default is None else coerce(spec.type, spec.default),
        description=spec.description,
    )


def _step_plan(name: str, step: _Step, nearest_first: list[Defaults], kept: Set[str]) -> StepPlan:
    def setting(key: str, default: float) -> Any:
        found = (getattr(level, key) for level in nearest_first)
        return next((value for value in found if value is not None), default)

    options = step.options
    return StepPlan(
        name=name,
        kind=step.kind,
        settings=step.settings.frozen(),
        files=step.around.files,
        needs=tuple(dict.fromkeys(options.needs)),
        retries=setting("retries", 0),
        retry_delay=setting("retry_delay", DEFAULT_RETRY_DELAY),
        timeout=min(
            setting("timeout", step.settings.default_timeout), step.settings.longest_timeout
        ),
        condition=None if options.condition is None else str(options.condition),
        for_each=options.for_each if isinstance(options.for_each, list | str) else None,
        concurrency=options.concurrency,
        always=options.always,
        keeps_rows=name in kept,
        script_writes=_script_writes(step.settings, step.around.files),
    )
