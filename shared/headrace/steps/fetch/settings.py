"""What a user writes under `fetch`."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from jinja2 import nodes
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from headrace.manifest.plan import Requirements
from headrace.manifest.templates import is_template, parsed
from headrace.spec.base import Duration, Mistake, Model, Names, Size, named
from headrace.spec.fields import ObjectPath, Template, TemplatedValue, Text, surroundings
from headrace.spec.kinds import Repeat, StepSettings
from headrace.spec.secrets import Secret
from headrace.steps.fetch import urls

type Format = Literal["json", "jsonl", "xml", "csv"]

AS_IT_IS = (
    "To save a file as it is, download it to an output of a `command` step, as with curl. "
    "A `load` step then reads it, also from a zip archive."
)
_RATE = r"([1-9]\d{0,8})/([smhd])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _url(template: str, info: ValidationInfo) -> str:
    if surroundings(info):
        own = urls.own_part(parsed(template), urls.OWN_NAMES | {"item"})
        texts = [piece.data for piece in own if isinstance(piece, nodes.TemplateData)]
        if len(texts) == len(own) and urls.origin("".join(texts)) is None:
            form = "write it like https://example.com/path. A user and a password go under `auth`."
            raise ValueError(urls.HOST_IS_FIXED if is_template(template) else form)
    return template


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f'"{name}" is no encoding. Write it like utf-8 or cp1252.') from None


def _one_of(model: Model, *keys: str) -> None:
    if sum(bool(getattr(model, key)) for key in keys) != 1:
        raise ValueError(f"give exactly one of: {', '.join(keys)}.")


Url = Annotated[Template, AfterValidator(_url)]
Word = Annotated[str, Field(min_length=1)]
HeaderName = Annotated[str, named(r"[A-Za-z0-9_.-]+", "a header's name has letters, digits and -")]


class Basic(Model):
    username: Text | Secret
    password: Secret | None = None


class ApiKey(Model):
    value: Secret
    header: HeaderName | None = None
    query: Word | None = None
    prefix: str = ""
    """Text before the key, such as "Token "."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        _one_of(self, "header", "query")
        return self


class OAuth(Model):
    """The client-credentials grant of OAuth 2."""

    token_url: Url
    client_id: Text | Secret
    client_secret: Secret
    client_auth: Literal["basic", "form"] = "basic"
    """How the token endpoint wants the id and the secret."""
    form: dict[str, Text] = {}
    """Further fields of the request for a token, such as scope or audience."""


class Auth(Model):
    bearer: Secret | None = None
    basic: Basic | None = None
    api_key: ApiKey | None = None
    oauth: OAuth | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        _one_of(self, "bearer", "basic", "api_key", "oauth")
        return self


class Paging(Model):
    next_link: Word | None = None
    """The path in a reply of the next page's URL."""
    link_header: bool = False
    """The next page's URL is in the Link header."""
    cursor: Word | None = None
    """The path in a reply of the value to send as `param`."""
    param: Word | None = None
    page: Word | None = None
    """The parameter that numbers the pages."""
    offset: Word | None = None
    """The parameter that counts the records before the page."""
    start: Annotated[int, Field(ge=0)] | None = None
    """The first page or offset. Give it with `page`: most services count from 0 or 1."""
    send_in: Literal["query", "body"] = "query"
    total: Word | None = None
    """The path in a reply of the number of records on all pages."""
    has_more: Word | None = None
    """The path in a reply of a value that is false on the last page."""
    max_pages: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    """The step fails if there are more."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        _one_of(self, "next_link", "link_header", "cursor", "page", "offset")
        if bool(self.cursor) != bool(self.param):
            raise ValueError("`cursor` and `param` go together: {cursor: meta.next, param: after}.")
        if self.start is not None and not self.is_numbered:
            raise Mistake("it has no effect without `page` or `offset`.", "start")
        if self.send_in == "body" and not self.parameter:
            raise Mistake("it has no effect on links.", "send_in")
        return self

    @property
    def is_numbered(self) -> bool:
        return bool(self.page or self.offset)

    @property
    def parameter(self) -> str | None:
        return self.param or self.page or self.offset


class FetchSettings(StepSettings):
    credential_settings = ("url", "query", "headers", "body", "form", "auth")
    secrets_setting = "auth"

    url: Url
    to: ObjectPath
    """BUCKET/NAME of the JSON Lines file to write."""
    method: Literal["GET", "POST", "PUT"] = "GET"
    query: dict[str, TemplatedValue] = {}
    headers: dict[HeaderName, Text] = {}
    body: TemplatedValue = None
    """Sent as JSON, or as it is if it is text."""
    form: dict[str, TemplatedValue] | None = None
    """Sent as a form."""
    auth: Auth | None = None
    format: Format | None = None
    """Default: what Content-Type says, or else JSON."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Default: what the reply says, or else UTF-8."""
    delimiter: Annotated[str, named(r'[^"\r\n]', "a delimiter is one character")] | None = None
    """Of CSV. Default: a comma."""
    lists: Names = []
    """XML elements that become a list even where there is only one."""
    records: Word | None = None
    """The dotted path of the records in a reply. Default: the reply itself."""
    records_optional: bool = False
    """A reply without that path is an empty page, rather than an error."""
    paginate: Paging | None = None
    rate_limit: Annotated[str, named(_RATE, "write it like 5/s, 100/m or 1000/h")] | None = None
    """Requests per second, minute, hour or day, of all the step's items together."""
    request_retries: Annotated[int, Field(ge=0, le=100)] = 5
    """How often a request is repeated after a 429, a 5xx or a broken connection."""
    request_timeout: Annotated[Duration, Field(gt=0, le=600)] = 120
    max_reply_size: Size = 64_000_000

    def on_repeat(self, files: Mapping[str, str]) -> Repeat:
        return Repeat.REPLACES if self.method == "GET" else Repeat.ACTS_AGAIN

    @field_validator("method", mode="before")
    @classmethod
    def _in_any_case(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method

    @field_validator("query", "form")
    @classmethod
    def _is_flat(cls, values: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, value in (values or {}).items():
            if isinstance(value, dict):
                raise Mistake("it cannot be nested. A secret goes under `auth`.", name)
        return values

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.body is not None and self.form is not None:
            raise Mistake("a request has `body` or `form`, not both.", "form")
        if self.method == "GET" and (self.body is not None or self.form is not None):
            raise ValueError("a GET has no body. Add `method: POST`.")
        has_fields = isinstance(self.body, dict) or self.form is not None
        if self.paginate and self.paginate.send_in == "body" and not has_fields:
            raise Mistake("it needs a `body` or `form` with keys.", "paginate", "send_in")
        if self.to.lower().endswith((".gz", ".parquet", ".xlsx")):
            raise Mistake(f"fetch writes one JSON Lines file, named .jsonl. {AS_IT_IS}", "to")
        if self.to.lower().endswith(("/", ".csv", ".xml")):
            raise Mistake("fetch writes one JSON Lines file. End its name with .jsonl.", "to")
        return self

    @property
    def interval(self) -> float:
        """The seconds between two requests."""
        rate = re.fullmatch(_RATE, self.rate_limit or "")
        return _SECONDS[rate[2]] / int(rate[1]) if rate else 0

    def warnings(self, root: Path, variables: Mapping[str, Any]) -> Iterator[Mistake]:
        if self.to.lower().endswith(".zip"):
            yield Mistake(f"fetch writes JSON Lines, and no zip archive. {AS_IT_IS}", "to")
        if self.paginate and self.paginate.page and self.paginate.start is None:
            yield Mistake(
                "without `start`, pages are asked for from 1, and a service that counts from 0 "
                "loses its first page. Add `start: 0` or `start: 1`.",
                "paginate",
            )

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        return Requirements(
            writes_objects=frozenset({self.to}), packages=frozenset({"defusedxml", "requests"})
        )
