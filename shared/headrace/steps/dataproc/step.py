"""The life of a batch: submitted, looked at on each wake-up, its outcome stored, then deleted."""

import re
from datetime import datetime, timedelta
from typing import ClassVar

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.manifest.plan import Record
from headrace.ports.batches import Batch, Batches
from headrace.spec.kinds import Repeat
from headrace.steps.base import BaseStep
from headrace.steps.dataproc.gate import Gate
from headrace.steps.dataproc.settings import DataprocSettings

# For this long after its submission, a batch that is not found may only be not visible yet.
_APPEARS_WITHIN = timedelta(minutes=2)


class DataprocCheckpoint(Record, frozen=True, kw_only=True):
    # When the batch was submitted or, with an outcome, when that was seen.
    since: datetime
    outcome: Batch | None = None


class Dataproc(DataprocSettings, BaseStep):
    """Run a PySpark job as a Dataproc Serverless batch."""

    repeat: ClassVar[Repeat] = Repeat.ACTS_AGAIN

    def advance(self, context: StepContext) -> Outcome:
        batches, batch_id = context.services.use(Batches), _batch_id(context)
        checkpoint = context.checkpoint(DataprocCheckpoint)
        if checkpoint is None:
            return self._submit(context)
        if checkpoint.outcome is None:
            if batch := batches.get(batch_id):
                return _recorded(context, batch) if batch.has_ended else Wait()
            if _may_yet_appear(context, checkpoint):
                return Wait()
            # Not an error that `retries` apply to: the job may have done all its work.
            raise BadInput(
                f"Batch {batch_id} was deleted before its outcome was seen. Check its log, and "
                f"retry the run if the work was not done: {batches.log_url(batch_id)}"
            )
        if checkpoint.outcome.state != "SUCCEEDED":
            ending = "failed" if checkpoint.outcome.state == "FAILED" else "was cancelled"
            cause = checkpoint.outcome.message.strip() or "Dataproc gave no reason."
            raise PermanentError(
                f"Batch {batch_id} {ending}: {cause[:3000]}\nIts log: {batches.log_url(batch_id)}"
            )
        return self._clear_away(context, checkpoint) or _done(context)

    def stop(self, context: StepContext) -> Outcome | None:
        batches, batch_id = context.services.use(Batches), _batch_id(context)
        checkpoint = context.checkpoint(DataprocCheckpoint)
        if checkpoint and checkpoint.outcome:
            has_succeeded = checkpoint.outcome.state == "SUCCEEDED"
            waiting = self._clear_away(context, checkpoint)
            return waiting or (_done(context) if has_succeeded else None)
        # In this order, so that a batch that is not found afterwards can never come.
        none_can_start = Gate(context).close()
        batch = batches.get(batch_id)
        if batch is None:
            return None if none_can_start and not _may_yet_appear(context, checkpoint) else Wait()
        if batch.has_ended:
            return _recorded(context, batch)
        batches.cancel(batch_id)
        return Wait()

    def _submit(self, context: StepContext) -> Continue:
        batches, batch_id = context.services.use(Batches), _batch_id(context)
        request, gate = self.request(context), Gate(context)
        gate.admit(lambda: batches.create(batch_id, context.attempt_id, request))
        if gate.is_closed():
            # This worker is late. Had it outlived even its claim, it may have started a batch.
            batches.cancel(batch_id)
        if page := batches.page_url(batch_id):
            context.report.links["Dataproc batch"] = page
        context.report.links["Log"] = batches.log_url(batch_id)
        return Continue(DataprocCheckpoint(since=context.services.clock.now()))

    def _clear_away(self, context: StepContext, checkpoint: DataprocCheckpoint) -> Wait | None:
        """Delete a batch whose outcome is stored, once nothing can reuse its id."""
        if not self.delete:
            return None
        batches = context.services.use(Batches)
        early = checkpoint.since + batches.request_life - context.services.clock.now()
        if early > timedelta():
            return Wait(early.total_seconds())
        if not Gate(context).close():
            return Wait()
        try:
            batches.delete(_batch_id(context))
            context.report.links.pop("Dataproc batch", None)
        except PermanentError as error:
            # The job's outcome stands, and a batch that has ended costs nothing.
            context.note(str(error))
        return None


def _batch_id(context: StepContext) -> str:
    """At most 63 of a-z, 0-9 and -, with a start that people can read in Dataproc's list."""
    words = re.sub("[^a-z0-9]+", "-", f"{context.plan.pipeline}-{context.step.name}".lower())
    return f"hr-{words[:35].strip('-')}-{context.attempt_id[:24]}"


def _may_yet_appear(context: StepContext, checkpoint: DataprocCheckpoint | None) -> bool:
    return (
        checkpoint is not None and context.services.clock.now() < checkpoint.since + _APPEARS_WITHIN
    )


def _recorded(context: StepContext, outcome: Batch) -> Continue:
    return Continue(DataprocCheckpoint(since=context.services.clock.now(), outcome=outcome))


def _done(context: StepContext) -> Done:
    return Done({"batch": _batch_id(context)})
