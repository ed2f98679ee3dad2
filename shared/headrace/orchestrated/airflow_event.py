"""An event's run for a pipeline that Airflow orchestrates.

The run's first step triggers the DAG, which then begins the others. So an entry function still only
records a run, and the DAG is triggered once, with the `composer` step's care.
"""

from msgspec.structs import replace

from headrace.manifest.plan import StepPlan
from headrace.manifest.renames import in_environment
from headrace.orchestrated.gate import TRIGGER_DAG
from headrace.state.records import Run

_TIMEOUT_SECONDS = 6 * 3600


def dag_id(pipeline: str, environment: str | None) -> str:
    return in_environment(pipeline, environment, "__")


def for_airflow(run: Run, environment: str) -> Run:
    plan = run.plan
    # A DAG asks for its own run over HTTP, and must not be triggered again by that.
    if run.trigger == "http" or run.refusal:
        return run
    # Templates rather than values, because a file's name may itself look like a template.
    conf = {"file": "{{ file }}", "match": "{{ match }}"} if run.files else {}
    given = (
        name for name, param in plan.params.items() if name in run.params or not param.required
    )
    conf |= {name: f"{{{{ params[{name!r}] }}}}" for name in given}
    first = StepPlan(
        name=TRIGGER_DAG,
        kind="composer",
        settings={
            "connection": plan.airflow_connection,
            "dag": dag_id(plan.pipeline, environment),
            "conf": conf | {"headrace_run": run.id},
            "if_paused": "queue",
        },
        retry_delay=0,
        timeout=_TIMEOUT_SECONDS,
    )
    steps = (step if step.needs else replace(step, needs=(TRIGGER_DAG,)) for step in plan.steps)
    return replace(run, held_by="airflow", plan=replace(plan, steps=(first, *steps)))
