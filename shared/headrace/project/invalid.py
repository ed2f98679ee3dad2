"""A project some of whose pipelines have errors, as a laptop runs it."""

from pathlib import Path

from pydantic import ValidationError

from headrace.core.errors import UsageError
from headrace.manifest.patterns import compile_pattern, is_scaffolding
from headrace.manifest.plan import Record, Triggers
from headrace.manifest.renames import Renames
from headrace.spec.document import Document
from headrace.spec.models import PipelineSpec
from headrace.spec.triggers import TriggerSpec


class PipelineHasErrors(UsageError):
    """The pipeline exists, and cannot run until its errors are fixed."""


class InvalidPipeline(Record, frozen=True, kw_only=True):
    name: str
    errors: tuple[str, ...]
    # None if they cannot be read, so that any event may be meant for it.
    triggers: Triggers | None

    def refusal(self) -> PipelineHasErrors:
        heading = f"The pipeline {self.name} cannot run until these errors are fixed:"
        return PipelineHasErrors("\n".join([heading, *self.errors]))

    def may_take(self, bucket: str, name: str) -> bool:
        return takes(self.triggers, bucket, name) if self.triggers else not is_scaffolding(name)

    def may_listen(self, topic: str) -> bool:
        return self.triggers is None or topic in self.triggers.subscriptions

    def may_wait_for(self, table: str, project: str) -> bool:
        if self.triggers is None:
            return True
        return bool(self.triggers.tables and self.triggers.tables.name_of(table, project))


def takes(triggers: Triggers, bucket: str, name: str) -> bool:
    """Whether an object of this name would be a file or a marker of the upload trigger."""
    upload = triggers.upload
    if upload is None or upload.bucket != bucket:
        return False
    is_marker = bool(upload.batch and upload.batch.marker == name.rpartition("/")[2])
    return is_marker or compile_pattern(upload.match).match(name) is not None


def readable_triggers(document: Document) -> Triggers | None:
    data = document.data or {}
    # An unknown key may be a part of the trigger that has lost its indentation.
    if not data.get("trigger") or data.keys() - PipelineSpec.model_fields.keys():
        return None
    try:
        spec = TriggerSpec.model_validate(data["trigger"])
    except ValidationError:
        return None
    return spec.planned(Path(document.name).stem, Renames())
