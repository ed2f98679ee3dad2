"""Leaving a long staging at a checkpoint, from which the next turn goes on."""

from dataclasses import dataclass, field
from datetime import timedelta

import msgspec

from headrace.core.errors import AttemptLost
from headrace.engine.step import StepContext
from headrace.files.progress import Progress
from headrace.steps.load.extents import Extent

# About 150 MB of CSV. Later the intervals grow, since each checkpoint lists all parts so far.
EVERY_PARTS = 48
# A turn may begin after four of the function's 30 minutes, and may have to unpack its way back.
LONGEST_TURN = timedelta(minutes=8)


@dataclass
class SoFar:
    progress: Progress = field(default_factory=Progress)
    # By part, and then by upload.
    extents: dict[str, dict[str, Extent]] = field(default_factory=dict)


class Turn:
    def __init__(self, context: StepContext, stored: str | None) -> None:
        self._context, self._clock = context, context.services.clock
        self.so_far = self._read(stored) if stored else SoFar()
        self._parts, self._ends = (
            len(self.so_far.progress.written.names),
            self._clock.now() + LONGEST_TURN,
        )

    def should_pause(self, parts: int, is_cheap: bool) -> bool:
        # A new pass counts its parts from nothing.
        self._parts = min(self._parts, parts)
        is_due = parts - self._parts >= max(EVERY_PARTS, self._parts // 8)
        return (is_cheap and is_due) or self._clock.now() >= self._ends

    def store(self, progress: Progress) -> str:
        data = msgspec.msgpack.encode(SoFar(progress, self.so_far.extents))
        return self._context.write_scratch(data).name

    def _read(self, name: str) -> SoFar:
        services = self._context.services
        data = services.objects.read(services.deployment.state_bucket, name)
        try:
            return msgspec.msgpack.decode(data or b"", type=SoFar)
        except msgspec.DecodeError:
            # It has expired, or another release wrote it. Only work is lost.
            raise AttemptLost(
                "The checkpoint cannot be read, so the files are read anew."
            ) from None
