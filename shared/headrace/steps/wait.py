"""The `wait` step."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated

from pydantic import Field

from headrace.engine.step import Continue, Done, Outcome, StepContext, Wait
from headrace.manifest.patterns import is_archive_copy, is_scaffolding, shown
from headrace.manifest.plan import Requirements
from headrace.manifest.templates import object_pattern
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.spec.base import Duration
from headrace.spec.fields import ObjectPattern
from headrace.steps.base import BaseStep

# Over the worker's patience, so that no function is paid to wait.
SOONEST_SECONDS = 20
LATEST_SECONDS = 300


def matching(services: Services, path: str) -> Iterator[ObjectInfo]:
    """The live objects that BUCKET/NAME or BUCKET/PATTERN names."""
    logical, _, name = path.partition("/")
    if not set(name) & set("*{}"):
        # Named in full, even a marker such as _SUCCESS counts.
        found = services.objects.stat(services.deployment.bucket(logical), shown(name))
        return filter(None, [found])
    return (
        version
        for version, _ in services.find(path)
        if not is_scaffolding(version.name) and not is_archive_copy(version.bucket, version.name)
    )


class WaitForObject(BaseStep):
    """Wait until an object exists. Nothing runs between two looks."""

    path: ObjectPattern = Field(alias="object")
    """BUCKET/NAME, or BUCKET/PATTERN for any file that matches."""
    every: Annotated[Duration, Field(ge=1)] | None = None
    """The time between two looks. Default: from 20s, growing to 5m."""

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return Requirements(reads_objects=frozenset({self.path}))

    def advance(self, context: StepContext) -> Outcome:
        if done := self._look(context):
            return done
        now, began = context.services.clock.now(), context.checkpoint(datetime)
        if began is None:
            context.report.awaited = context.render(self.path)
            context.note(f"Waiting for {context.report.awaited}.")
            return Continue(now)
        growing = min(max((now - began).total_seconds() / 10, SOONEST_SECONDS), LATEST_SECONDS)
        return Wait(self.every or growing)

    def stop(self, context: StepContext) -> Outcome | None:
        # An object that came after the last look, but before the time-out, came in time.
        return self._look(context) if context.report.awaited else None

    def _look(self, context: StepContext) -> Done | None:
        found = next(matching(context.services, object_pattern(self.path, context.scope)), None)
        if found is None:
            return None
        context.report.notes.clear()
        return Done({"bucket": found.bucket, "name": found.name, "uri": found.uri})
