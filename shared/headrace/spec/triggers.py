"""The `trigger` block of a pipeline."""

from typing import Annotated, Self

import msgspec
from pydantic import AfterValidator, BeforeValidator, PlainSerializer, model_validator

from headrace.manifest import cron
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import EVENTS_BUCKET, Triggers
from headrace.manifest.renames import Renames, renamed_path
from headrace.manifest.templates import is_template
from headrace.spec.base import ONE_OR_MORE, BucketName, Duration, Model, TopicName, named
from headrace.spec.fields import TableName
from headrace.spec.webhooks import VerifySpec


def _pattern(pattern: str) -> str:
    if pattern.startswith("gs://"):
        raise ValueError("write only the part of the name after the bucket, like orders/*.csv.")
    if pattern.endswith("/") or not pattern:
        raise ValueError(f'"{pattern}" is a folder. For every file in it, write "{pattern}**".')
    compile_pattern(pattern)
    return pattern


def _present(settings: object) -> object:
    """A bare `http:` or `upload:` is YAML's null. It means `{}`, not that there is no trigger."""
    return {} if settings is None else settings


def _cron_line(line: str | None) -> str:
    return cron.check(line or "")


def _window(seconds: float) -> int:
    if seconds % 1 or not 1 <= seconds <= 86_400:
        raise ValueError("a window is a whole number of seconds, from 1s to 1d.")
    return int(seconds)


class BatchSpec(Model):
    window: Annotated[Duration, AfterValidator(_window), PlainSerializer(int)] | None = None
    """One run for the files that are uploaded in each such stretch of time."""
    marker: Annotated[str, named(r"[^/*{}]+", "a marker is a plain file name")] | None = None
    """One run for the files in and below a folder, once it has a file of this name."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.window is None) == (self.marker is None):
            raise ValueError("give either `window`, such as 2m, or `marker`, such as _SUCCESS.")
        return self


class UploadSpec(Model):
    bucket: BucketName
    match: Annotated[str, AfterValidator(_pattern)] = "**"
    """`*` and `{name}` stay inside one folder; `**` crosses folders."""
    batch: Annotated[BatchSpec | None, BeforeValidator(_present)] = None
    date: str | None = None
    """A template that gives the run's `ds` from the file's name. Default: the day of the upload."""


def _exact(name: str) -> str:
    if is_template(name):
        raise ValueError("name the table in full. A trigger has no run whose values it could use.")
    return name


_Tables = Annotated[list[Annotated[TableName, AfterValidator(_exact)]], ONE_OR_MORE]


class TablesSpec(Model):
    all: _Tables = []
    """Start for a date once runs of that date have written each of these."""
    any: _Tables = []
    """Start whenever a run has written one of these."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if bool(self.all) == bool(self.any):
            raise ValueError("give either `all` or `any`, with a list of tables.")
        return self


def _event_window(seconds: float) -> int:
    if seconds % 1 or not 60 <= seconds <= 600:
        raise ValueError("Pub/Sub allows a window from 1m to 10m, in whole seconds.")
    return int(seconds)


class EventBatchSpec(Model):
    window: Annotated[Duration, AfterValidator(_event_window), PlainSerializer(int)]
    """One run for the events of each such stretch of time, from 1m to 10m."""


_EventBatch = Annotated[EventBatchSpec | None, BeforeValidator(_present)]


class MessageSpec(Model):
    topic: TopicName
    batch: _EventBatch = None


class WebhookSpec(Model):
    verify: VerifySpec
    batch: _EventBatch = None


class HttpSpec(Model):
    pass


class TriggerSpec(Model):
    """Its fields are those of `plan.Triggers`, to which `planned` converts it by name."""

    upload: Annotated[UploadSpec | None, BeforeValidator(_present)] = None
    schedule: Annotated[str | None, AfterValidator(_cron_line)] = None
    """Five cron fields, in the project's time zone."""
    message: Annotated[MessageSpec | None, BeforeValidator(_present)] = None
    http: Annotated[HttpSpec | None, BeforeValidator(_present)] = None
    tables: Annotated[TablesSpec | None, BeforeValidator(_present)] = None
    webhook: Annotated[WebhookSpec | None, BeforeValidator(_present)] = None

    def planned(self, pipeline: str, renames: Renames) -> Triggers:
        given = self.model_dump(mode="json")
        for names in (given["tables"] or {}).values():
            names[:] = dict.fromkeys(
                renamed_path(name, renames.datasets).replace("`", "") for name in names
            )
        if self.webhook:
            signature = msgspec.to_builtins(self.webhook.verify.signature(renames))
            given["webhook"] |= {"topic": f"headrace-webhook-{pipeline}", "signature": signature}
        batches = [each.batch for each in (self.message, self.webhook) if each and each.batch]
        if batches:
            # One window can give several files.
            batch = {"window": min(each.window for each in batches)}
            given["upload"] = {
                "bucket": EVENTS_BUCKET,
                "match": f"{pipeline}/*.avro",
                "batch": batch,
            }
        return msgspec.convert(given, Triggers)
