"""What the steps that reach people share."""

import ipaddress
from abc import abstractmethod
from typing import ClassVar

from headrace.engine.step import Done, Outcome, StepContext, Wait
from headrace.spec.kinds import Repeat
from headrace.state import layout
from headrace.state.once import Once
from headrace.steps.base import BaseStep


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def message_id(context: StepContext) -> str:
    # `retry` runs a clean-up again, and its new message must not be dropped as a repeat.
    return context.attempt_id if context.step.always else context.effect_id


class SendingStep(BaseStep):
    repeat: ClassVar[Repeat] = Repeat.ACTS_AGAIN

    @abstractmethod
    def send(self, context: StepContext, once: Once) -> Outcome | None:
        """Get the message ready as `advance` would. Return None after offering it to `once`."""

    def clean_up(self, context: StepContext) -> None:
        pass

    def advance(self, context: StepContext) -> Outcome:
        if context.run.quiet:
            context.note("Nothing was sent: the run is a quiet backfill.")
            # Not skipped, which would skip the steps that need it too.
            return Done({"sent": False})
        once = _once(context)
        if once.is_free() and (outcome := self.send(context, once)):
            return outcome
        if not once.is_sent():
            return Wait()
        self.clean_up(context)
        return _sent(context)

    def stop(self, context: StepContext) -> Outcome | None:
        once = _once(context)
        if not once.close():
            return Wait()
        self.clean_up(context)
        return _sent(context) if once.is_sent() else None


def _once(context: StepContext) -> Once:
    return Once(
        context.services, layout.SENDS.format(run=context.run.id, attempt=context.attempt_id)
    )


def _sent(context: StepContext) -> Done:
    return Done({"sent": True, "id": message_id(context)})
