"""A run that someone asks for by name."""

from collections.abc import Mapping
from datetime import date

from msgspec.structs import replace

from headrace.core.errors import UsageError
from headrace.engine.control import only
from headrace.manifest.plan import Plan
from headrace.ports.services import Services
from headrace.state.records import Run
from headrace.triggers.runs import new_run, start_of_day


def manual_run(
    services: Services,
    plan: Plan,
    *,
    day: date | None = None,
    params: Mapping[str, object] | None = None,
    variables: Mapping[str, object] | None = None,
    step: str | None = None,
) -> Run:
    check_variables(plan, variables or {})
    run = new_run(
        services,
        only(plan, step) if step else plan,
        "manual",
        services.clock.token(),
        logical_time=start_of_day(day, plan) if day else None,
        params=params or {},
    )
    return replace(run, vars=dict(variables or {}), only_step=step)


def check_variables(plan: Plan, variables: Mapping[str, object]) -> None:
    if unknown := sorted(variables.keys() - plan.vars.keys()):
        known = ", ".join(plan.vars) or "none"
        raise UsageError(f'There is no variable "{unknown[0]}". The pipeline has: {known}.')
