"""Copy the inputs, run the program, relay what it says, and deliver its outputs."""

import json
from contextlib import suppress
from typing import Any, ClassVar

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, BadInput, HeadraceError, PermanentError
from headrace.core.logs import conceal_in_step
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.manifest import templates
from headrace.ports.programs import MARKER, NEEDS_IMAGE, Launch, Programs, SecretVariable
from headrace.spec.kinds import Repeat
from headrace.spec.literals import literal_secrets
from headrace.steps.atomic_output import AtomicOutput, deliver, has_arrived
from headrace.steps.base import BaseStep
from headrace.steps.command.exchange import Exchange
from headrace.steps.command.output import Output, Relayed
from headrace.steps.command.settings import CommandSettings

# Cloud Run's limit on the value of a variable.
_MAX_VARIABLE_BYTES = 32_768


class CommandCheckpoint(Relayed, frozen=True, kw_only=True):
    # The place of each input in the exchange.
    inputs: dict[str, str] = {}
    # Set once the program has succeeded. Empty once its outputs are in place.
    deliveries: list[AtomicOutput] | None = None
    value: Any = None


class Command(CommandSettings, BaseStep):
    """Run a program: in a Cloud Run job on GCP, and in the project's folder locally."""

    repeat: ClassVar[Repeat] = Repeat.ACTS_AGAIN

    def advance(self, context: StepContext) -> Outcome:
        checkpoint, exchange = context.checkpoint(CommandCheckpoint), Exchange(context)
        if checkpoint is None:
            # A deployment has none if no step names an image.
            if not context.services.deployment.job_bucket:
                raise BadInput(NEEDS_IMAGE)
            for name in self.datasets:
                project, _, dataset = name.rpartition(".")
                project = project or context.services.deployment.project
                context.services.warehouse.ensure_dataset(project, dataset)
            inputs = exchange.copy_in(self.inputs)
            return Continue(CommandCheckpoint(began=context.services.clock.now(), inputs=inputs))
        if checkpoint.deliveries is None:
            return self._follow(context, checkpoint)
        if checkpoint.deliveries:
            try:
                for output in checkpoint.deliveries:
                    deliver(context, output)
            except AttemptLost as error:
                # The program has run, so only `retries` may run it again.
                raise PermanentError(str(error)) from None
            return Continue(replace(checkpoint, deliveries=[]))
        exchange.clear()
        return Done(checkpoint.value)

    def stop(self, context: StepContext) -> Outcome | None:
        checkpoint = context.checkpoint(CommandCheckpoint)
        if checkpoint is None:
            if context.services.deployment.job_bucket:
                Exchange(context).clear()
            return None
        if checkpoint.deliveries is not None:
            Exchange(context).clear()
            is_whole = all(has_arrived(context, each) for each in checkpoint.deliveries)
            return Done(checkpoint.value) if is_whole else None
        execution = context.services.use(Programs).cancel(context.run.id, context.attempt_id)
        if execution.state == "running":
            return Wait()
        if execution.state == "succeeded" and not self.outputs:
            try:
                return Continue(self._collected(context, checkpoint))
            except PermanentError:
                pass  # which is why it is being stopped
        # Preparing a launch reads the secrets, which keeps them out of the log.
        with suppress(HeadraceError):
            self._launch(context, checkpoint)
        _output(context).relay(checkpoint, execution)
        Exchange(context).clear()
        return None

    def _follow(self, context: StepContext, checkpoint: CommandCheckpoint) -> Outcome:
        launch = self._launch(context, checkpoint)
        execution = context.services.use(Programs).run(launch)
        if execution.log_url:
            context.report.links["Output"] = execution.log_url
        if (further := _output(context).relay(checkpoint, execution)) != checkpoint:
            return Continue(further)
        if execution.state == "running":
            return Wait()
        if execution.state == "succeeded":
            return Continue(self._collected(context, checkpoint))
        if execution.state == "unstarted":
            raise AttemptLost("Cloud Run never started the program.")
        ending = "failed" if execution.state == "failed" else "was cancelled outside Headrace"
        message = f"{launch.arguments[0]} {ending}. {execution.reason}"
        raise PermanentError(_output(context).failure(message))

    def _collected(self, context: StepContext, checkpoint: CommandCheckpoint) -> CommandCheckpoint:
        exchange = Exchange(context)
        secrets = [secret.value for secret in self._secrets(context).values()]
        value = exchange.value(secrets, "$HEADRACE_OUTPUT", "Write that under `outputs`.")
        deliveries = exchange.deliveries(self.outputs)
        _output(context).note_tail()
        return replace(checkpoint, value=value, deliveries=deliveries)

    def _launch(self, context: StepContext, checkpoint: CommandCheckpoint) -> Launch:
        exchange = Exchange(context)
        local_paths = {"inputs": checkpoint.inputs, "outputs": exchange.output_paths(self.outputs)}
        paths = {
            key: {name: exchange.path(local_path) for name, local_path in each.items()}
            for key, each in local_paths.items()
        }
        scope = {**context.scope, **paths}
        # Before anything is rendered, since a template's error quotes the template.
        literals = _concealed(self._typed_credentials(context))
        arguments = [templates.render(argument, scope) for argument in self.run]
        environment = _context_variables(context)
        own = {name: templates.render(text, scope) for name, text in self.env.items()}
        literals |= _concealed({secret for _, secret in literal_secrets([arguments, own])})
        environment |= own
        _check_passable(arguments, environment)
        files = [environment["HEADRACE_OUTPUT"], *paths["inputs"].values()]
        return Launch(
            id=context.attempt_id,
            run_id=context.run.id,
            image=self.image,
            arguments=arguments,
            environment=environment,
            secrets=self._secrets(context),
            masked=sorted(literals),
            folders=[path.rpartition("/")[0] for path in (*files, *paths["outputs"].values())],
            timeout=context.step.timeout,
        )

    def _typed_credentials(self, context: StepContext) -> set[str]:
        """Its own, and those in HEADRACE_VARS that any step of the pipeline uses as one."""
        variables = context.scope["vars"]
        passed = json.dumps(variables, default=str, ensure_ascii=False)
        used = literal_secrets([step.settings for step in context.plan.steps], variables)
        own = literal_secrets([self.run, self.env], variables)
        return {secret for _, secret in own} | {secret for _, secret in used if secret in passed}

    def _secrets(self, context: StepContext) -> dict[str, SecretVariable]:
        return {
            name: SecretVariable(
                source=secret.variable,
                value=secret.reveal(context.services),
            )
            for name, secret in self.secrets.items()
        }


def _output(context: StepContext) -> Output:
    return Output(context, context.services.use(Programs))


def _concealed(secrets: set[str]) -> set[str]:
    for secret in secrets:
        conceal_in_step(secret)
    return secrets


def _context_variables(context: StepContext) -> dict[str, str]:
    scope, deployment = context.scope, context.services.deployment
    values = {
        "RUN_ID": context.run.id,
        "PIPELINE": context.plan.pipeline,
        "STEP": context.step.name,
        "ATTEMPT": context.attempt,
        "EFFECT_ID": context.effect_id,
        "OUTPUT": Exchange(context).path("output.json"),
        "LOCATION": deployment.location,
        "REGION": deployment.region,
        "JOB_BUCKET": deployment.job_bucket,
        "JOB_ACCOUNT": deployment.job_account,
        "FILE": scope["file"]["uri"] if "file" in scope else "",
        **{key.upper(): scope[key] for key in ("ds", "ts", "params", "vars")},
        **{key.upper(): scope[key] for key in ("match", "item") if key in scope},
    }
    return {
        MARKER: context.attempt_id,
        "GOOGLE_CLOUD_PROJECT": deployment.project,
        "PYTHONUNBUFFERED": "1",
        **{
            f"HEADRACE_{name}": value if isinstance(value, str) else json.dumps(value, default=str)
            for name, value in values.items()
        },
    }


def _check_passable(arguments: list[str], environment: dict[str, str]) -> None:
    numbered = {f"Item {number} of `run`": text for number, text in enumerate(arguments, 1)}
    for name, text in (numbered | environment).items():
        if "\0" in text or len(text.encode()) > _MAX_VARIABLE_BYTES:
            raise BadInput(f"{name} holds a NUL or over 32 KiB. Pass it in a file, under `inputs`.")
