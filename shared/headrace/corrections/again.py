"""Running a step and those after it again, once it is clear what that repeats."""

from headrace.core.errors import UsageError
from headrace.engine.retry import plan_for, retry_run, steps_from
from headrace.manifest.plan import Plan, StepPlan
from headrace.ports.services import Services
from headrace.spec.kinds import Repeat, StepSettings
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.steps import make_step


def retry_from(
    services: Services, run_id: str, current: Plan, name: str, *, repeats_sql: bool = False
) -> None:
    def check(journal: Journal) -> None:
        if journal.run.correction:
            raise UsageError(f"Run {run_id} is a correction. Retry {journal.run.correction.of}.")
        if not repeats_sql and (names := repeated(journal, current, name, Repeat.MAY_DOUBLE)):
            raise UsageError(
                f"Nothing was run. What {', '.join(names)} wrote cannot be taken back: a `sql` "
                "append or script would write it a second time. Add --repeat-sql if that is "
                "meant, or start from a later step."
            )

    retry_run(services, run_id, current, first_step=name, check=check)


def repeated(journal: Journal, current: Plan, name: str, kind: Repeat) -> list[str]:
    """The steps from this one on that have succeeded, and would now repeat in this way."""
    return [
        step.name
        for step in steps_from(plan_for(journal, current), name)
        if any(item.status is Status.SUCCEEDED for item in journal.state.items_of(step.name))
        and _repeat(step) is kind
    ]


def _repeat(plan: StepPlan) -> Repeat:
    step = make_step(plan)
    assert isinstance(step, StepSettings)
    return step.on_repeat(plan.files)
