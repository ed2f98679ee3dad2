"""What a program prints: relayed to the run's log as it comes, and quoted when it ends."""

from datetime import datetime

from msgspec.structs import replace

from headrace.core.logs import log, redact
from headrace.engine.step import StepContext
from headrace.manifest.plan import Record
from headrace.ports.programs import Execution, Functions

MAX_RELAYED_BYTES = 1_000_000
_ERROR_TAIL_BYTES = 3000
_NOTE_TAIL_BYTES = 500


class Relayed(Record, frozen=True, kw_only=True):
    """The base of a checkpoint."""

    began: datetime
    # How much of the program's output is in the run's log, and since when.
    relayed: int = 0
    relayed_at: datetime | None = None


class Output:
    def __init__(self, context: StepContext, programs: Functions) -> None:
        self._context, self._programs = context, programs

    def relay[C: Relayed](self, checkpoint: C, execution: Execution) -> C:
        """Copy the program's new lines into the run's log."""
        context = self._context
        now, is_running = context.services.clock.now(), execution.state == "running"
        # Each relay stores a checkpoint, so they thin out as the program goes on.
        pause = (now - checkpoint.began) / 10
        if is_running and checkpoint.relayed_at and now < checkpoint.relayed_at + pause:
            return checkpoint
        if (room := MAX_RELAYED_BYTES - checkpoint.relayed) <= 0:
            return checkpoint
        data = self._programs.log(context.attempt_id, checkpoint.relayed, room)
        if is_running and len(data) < room:
            data = data[: data.rfind(b"\n") + 1]
        for line in data.decode(errors="replace").splitlines():
            log.info(line)
        if len(data) == room:
            whole = f" All of it: {execution.log_url}" if execution.log_url else ""
            context.note(f"The run's log has the first 1 MB of output.{whole}")
        if not data:
            return checkpoint
        return replace(checkpoint, relayed=checkpoint.relayed + len(data), relayed_at=now)

    def failure(self, message: str) -> str:
        tail = self._tail(_ERROR_TAIL_BYTES)
        return f"{message.rstrip()} Its output ends:\n{tail}" if tail else message.rstrip()

    def note_tail(self) -> None:
        if tail := self._tail(_NOTE_TAIL_BYTES):
            self._context.report.notes.append(tail)

    def _tail(self, size: int) -> str:
        data = self._programs.log(self._context.attempt_id, -size, size)
        text = data.decode(errors="replace").rstrip()
        return redact(text.split("\n", 1)[-1] if len(data) == size else text)
