"""List the files, let them settle, and copy them a chunk at a time, in as many turns as needed."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import msgspec

from headrace.core.errors import AttemptLost, PermanentError
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.ports.remotes import ConnectionBroken, RemoteStore
from headrace.steps.base import BaseStep
from headrace.steps.transfer.connections import RemoteConnection, remote_connection
from headrace.steps.transfer.inbound import Inbound
from headrace.steps.transfer.journey import Item, Journey, Progress
from headrace.steps.transfer.outbound import Outbound
from headrace.steps.transfer.settings import TransferSettings

# A checkpoint is stored this often.
TURN = timedelta(seconds=20)
# Connections in a row that may break without any progress.
_TRIES = 4


class Transfer(TransferSettings, BaseStep):
    """Copy each new file from an SFTP server or S3 into a bucket, or the other way."""

    def advance(self, context: StepContext) -> Outcome:
        at, clock = context.checkpoint(Progress) or Progress(), context.services.clock
        journey = (Inbound if self.is_inbound else Outbound)(context, self, at)
        if at.listed is None:
            if not (items := self._connected(journey, journey.survey)):
                return self._done(context, at)
            at.listing = context.write_scratch(msgspec.json.encode(items)).name
            at.listed = clock.now()
            return Continue(at)
        may_grow = self.is_inbound and self._connection(context).has_growing_files
        if may_grow and (rest := self.settle - (clock.now() - at.listed).total_seconds()) > 0:
            return Wait(rest)
        if at.is_over:
            return self._done(context, at)
        items, until = self._listing(context, at), clock.now() + TURN

        def copying(remote: RemoteStore) -> None:
            while at.position < len(items):
                journey.step(remote, items[at.position])
                if clock.now() > until:
                    break

        self._connected(journey, copying)
        at.is_over = at.position == len(items)
        return Continue(at)

    def stop(self, context: StepContext) -> Outcome | None:
        at = context.checkpoint(Progress) or Progress()
        if at.is_over:
            return self._done(context, at)
        if at.draft:
            with suppress(ConnectionBroken, PermanentError, AttemptLost):
                self._discard(Outbound(context, self, at), self._listing(context, at)[at.position])
        context.clear_scratch()
        return None

    def _discard(self, journey: Outbound, item: Item) -> None:
        claims = journey.claims(item)
        claim = claims.newest()
        # This tells a late worker not to claim the draft.
        is_unclaimed = claim is None or claim.is_void
        if is_unclaimed and claims.append(claim, is_void=True, draft=journey.at.draft):
            with self._connection(journey.context).connect(journey.context.services) as remote:
                journey.discard(remote)

    def _connection(self, context: StepContext) -> RemoteConnection:
        return remote_connection(context.plan.connections[self.remote[0]])

    def _connected[T](self, journey: Journey, work: Callable[[RemoteStore], T]) -> T:
        """`work` goes on where the last connection broke."""
        context, at, failures = journey.context, journey.at, 0
        while True:
            before = at.position, at.offset
            try:
                with self._connection(context).connect(context.services) as remote:
                    return work(remote)
            except ConnectionBroken as error:
                failures = failures + 1 if before == (at.position, at.offset) else 1
                if failures == _TRIES:
                    raise PermanentError(f"{error} It was tried {_TRIES} times.") from None
                context.services.clock.sleep(2 ** (failures - 1))

    def _listing(self, context: StepContext, at: Progress) -> list[Item]:
        services = context.services
        if (data := services.objects.read(services.deployment.state_bucket, at.listing)) is None:
            raise AttemptLost("The list of the files to copy has gone.")
        return msgspec.json.decode(data, type=list[Item])

    def _done(self, context: StepContext, at: Progress) -> Done:
        if at.listing:
            context.clear_scratch()
        copied = f"Copied {at.files:,} file{'s' * (at.files != 1)} of {at.bytes:,} bytes."
        context.note(copied if at.files else "No new file was ready.")
        return Done({"files": at.files, "bytes": at.bytes, "left": at.left})
