"""What a user writes under `transfer`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError, ValidationInfo, model_validator

from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Requirements
from headrace.manifest.templates import without_templates
from headrace.spec.base import Duration, Mistake
from headrace.spec.fields import ObjectPath, Template, connection_of
from headrace.spec.kinds import StepSettings
from headrace.steps.transfer.connections import KINDS

_REMOTE = re.compile(r"([\w-]+):(.*)", re.DOTALL)


def split_remote(path: str) -> tuple[str, str] | None:
    """The connection and the rest of CONNECTION:PATH. None for a path in a bucket."""
    found = None if path.startswith("gs://") else _REMOTE.fullmatch(path)
    return (found[1], found[2]) if found else None


class TransferSettings(StepSettings):
    source: Annotated[Template, Field(alias="from")]
    """CONNECTION:PATTERN to fetch files, or BUCKET/PATTERN to deliver them."""
    to: Template
    """The folder at the other end: BUCKET/PREFIX/ or CONNECTION:FOLDER/."""
    move: bool | Template = False
    """Once a remote file's copy is durable, true removes it, and a remote FOLDER/ archives it."""
    settle: Annotated[Duration, Field(le=3600)] = 5
    """On an SFTP server, a file that changes within this time is left for the next run."""

    @property
    def is_inbound(self) -> bool:
        return split_remote(self.source) is not None

    @property
    def remote(self) -> tuple[str, str]:
        return split_remote(self.source) or split_remote(self.to) or ("", "")

    @model_validator(mode="after")
    def _has_two_ends(self, info: ValidationInfo) -> Self:
        if self.is_inbound == (split_remote(self.to) is not None):
            raise ValueError(
                "one of `from` and `to` is a connection, like partner:out/*.csv, and the other is "
                "a bucket, like landing/partner/."
            )
        if not self.to.endswith(("/", ":")):
            raise Mistake("it is a folder, so end it with a slash.", "to")
        far, near = ("from", "to") if self.is_inbound else ("to", "from")
        _check(Annotated[str, connection_of(*KINDS)], self.remote[0], far, info)
        _check(ObjectPath, f"{self.to}_" if self.is_inbound else self.source, near, info)
        written = self.remote[1] if self.is_inbound else self.source.partition("/")[2]
        try:
            if not written or written.endswith("/"):
                raise ValueError(f'it is a folder. For every file in it, write "{self.source}**"')
            pattern = compile_pattern(without_templates(written).lstrip("/").removeprefix("./"))
        except ValueError as error:
            raise Mistake(f"{str(error).rstrip('.')}.", "from") from None
        for setting in sorted(self.model_fields_set & {"move", "settle"}):
            if not self.is_inbound:
                raise Mistake("it is for remote files, and this step delivers.", setting)
        if isinstance(self.move, str):
            if not self.move.endswith("/") or split_remote(self.move):
                raise Mistake("write true, or a folder of the same server, like done/.", "move")
            archived = (
                without_templates(self.move).lstrip("/").removeprefix("./")
                + "x"
                + pattern.extension
            )
            if "**" in written and pattern.match(archived) is not None:
                raise Mistake("`from` matches this folder too. Choose one outside it.", "move")
        return self

    def requirements(self, files: Mapping[str, str]) -> Requirements:
        if self.is_inbound:
            return Requirements(writes_objects=frozenset({self.to}))
        return Requirements(reads_objects=frozenset({self.source}))


def _check(kind: Any, value: str, setting: str, info: ValidationInfo) -> None:
    if info.context is not None:
        try:
            TypeAdapter(kind).validate_python(value, context=info.context)
        except ValidationError as error:
            message = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise Mistake(message, setting) from None
