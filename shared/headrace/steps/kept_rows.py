"""The result of a step, kept for the later steps that read it as `_steps.NAME`."""

from headrace.core.errors import BadInput
from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.ports.warehouse import TableRef


def kept_table(context: StepContext) -> TableRef | None:
    """Where this step is to leave its rows, if any step reads them."""
    return _table(context, context.step.name, context.index) if context.step.keeps_rows else None


def rows_of(context: StepContext, name: str) -> TableRef:
    step = next((step for step in context.plan.steps if step.name == name), None)
    if step is None:
        raise BadInput(f"{name} is not in this run, so it has no rows to read. Leave out --step.")
    table = _table(context, name, 0 if step.for_each is None else context.index)
    if context.services.warehouse.table(table) is None:
        command = context.services.deployment.command(f"retry {context.run.id} --from {name}")
        raise BadInput(
            f"The rows of {name} are not there: it kept none, or they expired after three days. "
            f"To run it again: {command}"
        )
    return table


def _table(context: StepContext, step: str, index: int) -> TableRef:
    deployment, name = context.services.deployment, digest(context.run.unique_id, step, index)
    return TableRef(
        project=deployment.project, dataset=deployment.staging_dataset, table=f"rows_{name}"
    )
