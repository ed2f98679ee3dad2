"""What a user writes in tests/NAME.yaml."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from headrace.core.errors import BadInput
from headrace.files.settings import ReadSettings
from headrace.manifest.params import coerce
from headrace.ports.warehouse import TableRef
from headrace.spec.base import BUCKET, Duration, Mistake, Model, Names, TopicName, named, short_for

type Row = dict[str, Any]
_State = Literal["succeeded", "failed", "skipped", "cancelled"]
_Count = Annotated[int, Field(ge=0, strict=True)]
_Path = Annotated[str, Field(min_length=1)]


def _table(name: str) -> str:
    try:
        TableRef.parse(name, "")
    except BadInput as error:
        raise ValueError(str(error)) from None
    return name


_Table = Annotated[str, AfterValidator(_table)]
_Object = Annotated[str, named(f"{BUCKET}/.*[^/]", "write BUCKET/NAME, like landing/orders/1.csv")]


def _one_of(model: Model, *keys: str) -> None:
    given = [key for key in keys if getattr(model, key) is not None]
    if len(given) > 1:
        raise Mistake(f"it cannot go together with `{given[0]}`.", given[1])
    if not given:
        raise ValueError(f"give one of: {', '.join(keys)}.")


class Rows(Model):
    rows: list[Row] | None = None
    file: _Path | None = None
    """A project file that holds the rows, in any format that `load` reads."""


class GivenRows(Rows):
    columns: dict[str, str] = {}
    """BigQuery types, for the columns whose values do not tell."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        _one_of(self, "rows", "file")
        return self


class ExpectedRows(Rows):
    count: _Count | None = None
    """How many rows there are, whatever they hold."""
    ignore: Names = []
    """Columns that are not compared."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        _one_of(self, "rows", "file", "count")
        return self


class ExpectedFile(ExpectedRows):
    read: ReadSettings = ReadSettings()
    """How to read the file that the pipeline wrote, as in `load`."""


def _rows_or_file(model: type[Model]) -> BeforeValidator:
    def expanded(value: object) -> object:
        if isinstance(value, list | str):
            return {"rows" if isinstance(value, list) else "file": value}
        return value

    return BeforeValidator(expanded, json_schema_input_type=list[dict[str, Any]] | str | model)


_ExpectedFile = Annotated[ExpectedFile, _rows_or_file(ExpectedFile)]


class StandIn(Model):
    """What a step does in this test, in place of its own work."""

    output: Any = None
    """What later steps see as `steps.NAME.output`."""
    files: dict[_Object, _Path] = {}
    """The objects that it writes, each with the project file that is its content."""
    records: list[Row] | None = None
    """The records that a `fetch` writes to its file."""
    responses: Annotated[list[_Path | Row | list[Any]], Field(min_length=1)] | None = None
    """The pages that a `fetch` receives, in order. Each is a project file, or JSON."""
    error: Annotated[str, Field(min_length=1)] | None = None
    """It fails with this message."""
    run: Literal[True] | None = None
    """A `command` or `dataproc` step runs its program on this machine."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        given = sorted(self.model_fields_set - {"items"})
        for key in {"responses", "error", "run"}.intersection(given):
            if others := [other for other in given if other != key]:
                raise Mistake(f"it cannot go together with `{key}`.", others[0])
        return self


class GivenStep(StandIn):
    items: dict[str, StandIn] = {}
    """Under `for_each`: what it does for each of these items."""


class Given(Model):
    now: Annotated[str, AfterValidator(lambda text: _time(text))] = "2026-01-01T12:00:00"
    """When the test begins. Without an offset, it is in the project's time zone."""
    tables: dict[_Table, Annotated[GivenRows, _rows_or_file(GivenRows)]] = {}
    files: dict[_Object, _Path] = {}
    """Objects that are there already and start no run, each with the project file that it is."""
    steps: dict[str, GivenStep] = {}
    """By STEP or PIPELINE.STEP."""
    secrets: dict[str, str] = {}
    """Values for secrets on which a result depends. Any other gets a made-up one."""


def _time(text: str) -> str:
    try:
        if 1970 < datetime.datetime.fromisoformat(text).year < 2200:
            return text
    except ValueError:
        pass
    raise ValueError(f"{text!r:.60} is no time from 1971 to 2199. Write it like 2026-03-01T06:00.")


class Upload(Model):
    file: _Path | None = None
    """A project file, or a folder with everything below it."""
    content: str | None = None
    """The file's text, in place of `file`."""
    to: Annotated[str, named(f"{BUCKET}/.*", "write BUCKET/NAME, or BUCKET/PREFIX/")]

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        _one_of(self, "file", "content")
        if self.content is not None and self.to.endswith("/"):
            raise Mistake("add the file's name, like landing/orders/1.csv.", "to")
        return self


class Run(Model):
    pipeline: str
    date: Annotated[str, AfterValidator(lambda text: coerce("date", text))] | None = None
    """What `ds` is. Default: the date of `given.now`."""
    params: dict[str, Any] = {}
    vars: dict[str, Any] = {}
    step: str | None = None
    """Run this step alone."""


class _Sent(Model):
    data: Any = {}
    """The body, sent as JSON."""
    attributes: dict[str, str] = {}


class Publish(_Sent):
    topic: TopicName


class Webhook(_Sent):
    """A delivery that has passed its signature's check."""

    pipeline: str


class Event(Model):
    upload: Upload | None = None
    run: Annotated[Run, short_for("pipeline", Run)] | None = None
    publish: Annotated[Publish, short_for("topic", Publish)] | None = None
    webhook: Annotated[Webhook, short_for("pipeline", Webhook)] | None = None
    wait: Duration | None = None
    """Let this much time pass."""

    @model_validator(mode="after")
    def _is_one_event(self) -> Self:
        _one_of(self, "upload", "run", "publish", "webhook", "wait")
        return self


class Contains(Model):
    contains: Names
    """Texts that must all be in it."""


_Text = str | Contains | None


class ExpectedReject(Model):
    line: int | None = None
    column: str | None = None
    value: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    reason: str | None = None
    """A part of the reason."""


class ExpectedStep(Model):
    state: _State | None = None
    error: str | None = None
    """A part of its error."""
    attempts: _Count | None = None
    rows_read: _Count | None = None
    rows_loaded: _Count | None = None
    rows_rejected: _Count | None = None
    rows_superseded: _Count | None = None
    rejects: list[ExpectedReject] | None = None
    output: Any = None


class ExpectedRun(Model):
    pipeline: str | None = None
    count: _Count = 1
    """How many such runs there are."""
    state: _State | None = None
    """Default: failed if an error or a failed step is expected, and otherwise succeeded."""
    error: str | None = None
    """A part of its error."""
    params: dict[str, Any] | None = None
    steps: dict[str, ExpectedStep] = {}


class ExpectedMail(Model):
    to: Names | None = None
    cc: Names | None = None
    bcc: Names | None = None
    subject: _Text = None
    body: _Text = None
    attachments: list[str] | dict[str, _ExpectedFile] | None = None
    """Their names, or the rows of each."""


class ExpectedPost(Model):
    text: _Text = None


class ExpectedDagRun(Model):
    dag: str | None = None
    conf: dict[str, Any] | None = None


class ExpectedMessage(Model):
    topic: str | None = None
    data: Any = None
    attributes: dict[str, str] | None = None


class Sent(Model):
    """Each list is all that was sent of its kind. A kind that is left out is not checked."""

    email: list[ExpectedMail] | None = None
    slack: list[ExpectedPost] | None = None
    composer: list[ExpectedDagRun] | None = None
    publish: list[ExpectedMessage] | None = None


class Then(Model):
    tables: dict[_Table, Annotated[ExpectedRows, _rows_or_file(ExpectedRows)] | None] = {}
    """The rows of each, or null if there is no such table."""
    files: dict[_Object, _ExpectedFile | None] = {}
    """The rows of each object, or null if there is no such object."""
    runs: list[ExpectedRun] | None = None
    """All runs of the pipelines that it names. Any other run must succeed."""
    sent: Sent = Sent()


class PipelineTest(Model):
    description: str | None = None
    given: Given = Given()
    when: Annotated[list[Event], Field(min_length=1)]
    then: Then = Then()
