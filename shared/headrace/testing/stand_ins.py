"""What takes the place of the steps that would leave the machine."""

import mimetypes
import time
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

import msgspec

from headrace.core.errors import BadInput, PermanentError
from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.ports.web import Reply, WebRequest
from headrace.project.pipeline_tests import StandIn
from headrace.steps import atomic_output, make_step
from headrace.steps.atomic_output import AtomicOutput
from headrace.testing.cases import Case, as_json

_PROGRAM = "{run: true} to run its program on this machine, or {output: ..., files: {...}}"
# The kinds of step that never do their own work unasked, and what a test can give them.
OUTSIDE = {
    "fetch": "{records: [...]}, or {responses: [FILE, ...]}",
    "replicate": "{}, and put the copies under given.tables",
    "transfer": "{}, and upload its files under `when`",
    "command": _PROGRAM,
    "dataproc": _PROGRAM,
}
JSON = msgspec.json.Encoder(decimal_format="number")
_POLL_SECONDS = 0.1


class StandIns:
    """It is every step of a test, and its WebClient."""

    def __init__(self, case: Case) -> None:
        self._root, self._given = case.root, case.spec.given.steps
        # What to add to the test, for each step that it should have given.
        self.missing: list[str] = []
        # For each item of a run, the requests that it has made, in order.
        self._requests: dict[str, list[tuple[str, bytes | None]]] = {}
        self._current: ContextVar[tuple[StepContext, StandIn]] = ContextVar("current")

    def advance(self, context: StepContext) -> Outcome:
        given = self._find(context)
        if given is None and context.step.kind in OUTSIDE:
            raise BadInput(self._note_as_missing(context))
        if given is None:
            outcome = make_step(context.step).advance(context)
            return _in_real_time(outcome) if context.step.kind == "python" else outcome
        if given.error:
            raise PermanentError(given.error)
        if given.responses:
            self._current.set((context, given))
            return make_step(context.step).advance(context)
        if given.run:
            return _in_real_time(make_step(context.step).advance(context))
        return self._write(context, given)

    def explained(self, context: StepContext, error: Exception) -> Exception:
        return make_step(context.step).explained(context, error)

    def stop(self, context: StepContext) -> Outcome | None:
        given = self._find(context)
        if given.run if given else context.step.kind == "python":
            return _in_real_time(make_step(context.step).stop(context))
        is_real = given.responses if given else context.step.kind not in OUTSIDE
        return make_step(context.step).stop(context) if is_real else None

    def send(self, request: WebRequest, *, seconds: float, max_bytes: int) -> Reply:
        context, given = self._current.get()
        has_oauth = (context.step.settings.get("auth") or {}).get("oauth")
        if has_oauth and (request.body or b"").startswith(b"grant_type="):
            return _reply(b'{"access_token": "made-up-access-token"}', "token.json")
        # A page that is asked for again, as after a crash, is the same page.
        asked, pages = self._requests.setdefault(context.effect_id, []), given.responses or []
        if (request.url, request.body) not in asked:
            asked.append((request.url, request.body))
        number = asked.index((request.url, request.body))
        if number >= len(pages):
            raise BadInput(f"the test gives no page {number + 1}. Add it to `responses`.")
        if isinstance(page := pages[number], str):
            return _reply((self._root / page).read_bytes(), page)
        return _reply(JSON.encode(page), "page.json")

    def _find(self, context: StepContext) -> StandIn | None:
        name = context.step.name
        given = self._given.get(f"{context.plan.pipeline}.{name}") or self._given.get(name)
        if given and given.items:
            default = given if given.model_fields_set != {"items"} else None
            return given.items.get(str(context.scope.get("item")), default)
        return given

    def _note_as_missing(self, context: StepContext) -> str:
        step = context.step
        item = f" for the item {context.scope['item']!s:.80}" if "item" in context.scope else ""
        message = (
            f"{step.name} is a {step.kind} step, which would reach outside the test{item}. "
            f"Under given.steps, add {context.plan.pipeline}.{step.name}: {OUTSIDE[step.kind]}."
        )
        self.missing.append(message)
        return message

    def _write(self, context: StepContext, given: StandIn) -> Outcome:
        """As a real step does, so that each file arrives once under faults."""
        files = context.checkpoint(list[AtomicOutput])
        if files is None:
            contents = {to: (self._root / path).read_bytes() for to, path in given.files.items()}
            if given.records is not None:
                contents = {
                    context.step.settings["to"]: JSON.encode_lines(given.records)
                } | contents
            prepared = [
                atomic_output.prepare(
                    context, [context.write_scratch(data)], *atomic_output.locate(context, to)
                )
                for to, data in contents.items()
            ]
            return Continue(prepared)
        for file in files:
            atomic_output.deliver(context, file)
        if given.records is not None and given.output is None:
            return Done({"uri": files[0].uri, "records": len(given.records), "pages": 1})
        return Done(as_json(given.output))


def _in_real_time[T: Outcome | None](outcome: T) -> T:
    """A program takes real time, in which virtual time must not race to the step's timeout."""
    if isinstance(outcome, Wait) and outcome.seconds is None:
        time.sleep(_POLL_SECONDS)
        return replace(outcome, seconds=_POLL_SECONDS)
    return outcome


def _reply(body: bytes, name: str) -> Reply:
    kind = mimetypes.guess_file_type(Path(name))[0] or atomic_output.media_type(name)
    return Reply(200, {"Content-Type": kind}, body, next_link=None, is_transient=False)
