"""The kinds of step. A new one is a module, a line here and a section in the docs."""

import pkgutil

from headrace.core.errors import BadInput
from headrace.engine.step import Step
from headrace.manifest.plan import StepPlan

# Import paths rather than classes, so that a worker loads only what its run uses.
STEPS = {
    "check": "headrace.steps.check:Check",
    "email": "headrace.steps.email.step:Email",
    "export": "headrace.steps.export.step:Export",
    "slack": "headrace.steps.slack:Slack",
    "list": "headrace.steps.list:List",
    "wait": "headrace.steps.wait:WaitForObject",
    "command": "headrace.steps.command.step:Command",
    "composer": "headrace.steps.composer:Composer",
    "dataproc": "headrace.steps.dataproc.step:Dataproc",
    "fetch": "headrace.steps.fetch.step:Fetch",
    "load": "headrace.steps.load.step:Load",
    "publish": "headrace.steps.publish:Publish",
    "python": "headrace.steps.python.step:Python",
    "replicate": "headrace.steps.replicate.step:Replicate",
    "sql": "headrace.steps.sql:Sql",
    "transfer": "headrace.steps.transfer.step:Transfer",
}

# By the `type` that a connection has in headrace.yaml.
CONNECTIONS: dict[str, str] = {
    "airflow": "headrace.steps.composer:AirflowConnection",
    "mysql": "headrace.steps.replicate.connections:MySqlConnection",
    "postgres": "headrace.steps.replicate.connections:PostgresConnection",
    "s3": "headrace.steps.transfer.connections:S3Connection",
    "sftp": "headrace.steps.transfer.connections:SftpConnection",
    "slack": "headrace.steps.slack:SlackConnection",
    "smtp": "headrace.steps.email.connection:SmtpConnection",
}


def make_step(plan: StepPlan) -> Step:
    if plan.kind not in STEPS:
        raise BadInput(f'This Headrace has no step "{plan.kind}". Upgrade it, then retry the run.')
    step: Step = pkgutil.resolve_name(STEPS[plan.kind]).model_validate(plan.settings)
    return step
