"""A pipeline as a run would see it, as far as that is known before the run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import reduce
from operator import getitem
from typing import Any

import msgspec
from jinja2.meta import find_undeclared_variables

from headrace.core.errors import BadInput, UsageError
from headrace.engine.control import only
from headrace.engine.step import date_names
from headrace.manifest import params as parameters
from headrace.manifest.plan import Manifest, Pipeline, Plan, StepPlan, find_all
from headrace.manifest.templates import ENVIRONMENT, evaluate, parse, render
from headrace.steps import make_step
from headrace.steps.queries import QuerySettings, parameter_names
from headrace.triggers.runs import start_of_day

type _Scope = Mapping[str, Any]


class _Known(dict[str, Any]):
    """Parameters, of which one without a value is not undefined, and so gets no `| default`."""

    def __missing__(self, name: str) -> Any:
        raise BadInput(f"Only a run has the parameter {name}.")


def scope_for(
    plan: Plan,
    *,
    day: date | None,
    params: Mapping[str, object],
    variables: Mapping[str, object],
    bucket: Callable[[str], str],
) -> _Scope:
    """The names that templates see, without those that only a run has."""
    known = {
        name: each for name, each in plan.params.items() if name in params or not each.required
    }
    return date_names(start_of_day(day, plan) if day else datetime.now(UTC), plan.timezone) | {
        "vars": plan.vars | dict(variables),
        "params": _Known(parameters.resolve(known, params)),
        "bucket": lambda name: f"gs://{bucket(name)}",
    }


def rendered(
    manifest: Manifest, pipeline: Pipeline, scope: _Scope, step: str | None = None
) -> dict[str, Any]:
    """In the shape of a pipeline's file."""
    plan = pipeline.plan
    if step is not None:
        only(plan, step)  # refuses a name that no step has
    around = {
        "environment": manifest.environment,
        "date": scope["ds"],
        "trigger": msgspec.to_builtins(pipeline.triggers),
        "orchestrator": pipeline.orchestrator != "functions" and pipeline.orchestrator,
        "params": dict(scope["params"]),
        "vars": scope["vars"],
        "connections": plan.connections,
    }
    steps = {each.name: _step(each, scope) for each in plan.steps if step in (None, each.name)}
    return {key: value for key, value in around.items() if value} | {"steps": steps}


def _step(step: StepPlan, scope: _Scope) -> dict[str, Any]:
    options = {
        "needs": list(step.needs) or None,
        "if": _filled(step.condition, scope),
        "for_each": _filled(step.for_each, scope),
        "concurrency": None if step.for_each is None else step.concurrency,
        "always": step.always or None,
        "retries": step.retries,
        "retry_delay": f"{step.retry_delay:.15g}s" if step.retries else None,
        "timeout": f"{step.timeout:.15g}s",
    }
    settings = _filled(step.settings, scope)
    for location, query in find_all(QuerySettings, make_step(step)):
        if template := query.sql_text(step.files):
            try:
                sql = render(template, scope)
            except BadInput as error:
                raise UsageError(f"Step {step.name}: {error}") from None
            shown: Any = reduce(getitem, location, settings)
            shown["query"] = sql.rstrip()
            if bound := _parameters(sql, shown.get("parameters", {}), scope):
                shown["parameters"] = bound
    given = {key: value for key, value in options.items() if value is not None}
    return given | {step.kind: settings}


def _parameters(sql: str, own: Mapping[str, Any], scope: _Scope) -> dict[str, Any]:
    values = {"ds": scope["ds"], "ts": scope["ts"], **scope["params"], **own}
    return {name: values[name] for name in parameter_names(sql) if name in values}


def _filled(value: Any, scope: _Scope) -> Any:
    """A template that needs a run's file, item or outputs stays as it is written."""
    if isinstance(value, dict):
        return {key: _filled(inner, scope) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, scope) for inner in value]
    if isinstance(value, str) and _names_used(value) - scope.keys():
        return value
    with suppress(BadInput):
        return evaluate(value, scope)
    return value


def _names_used(template: str) -> set[str]:
    tree = parse(template)
    tree.set_environment(ENVIRONMENT)
    return find_undeclared_variables(tree)
