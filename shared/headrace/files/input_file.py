"""A file of a load."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Self

from msgspec import structs

from headrace.ports.objects import ObjectInfo

# By column and family of types: which of two conventions it has.
type Choices = dict[str, dict[str, int]]


@dataclass(frozen=True)
class InputFile:
    """A file that can be read more than once, wherever it is kept."""

    version: ObjectInfo
    open: Callable[[], AbstractContextManager[BinaryIO]]
    # For each column with a `value`, what fills in its template for this file.
    values: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    # Its path, if it is in an archive.
    member: str | None = None
    # In a fix: the conventions that the file which it corrects has shown, by member.
    choices: Mapping[str, Choices] = field(default_factory=dict)
    # If it may be a file of events: the lines of those that have come before.
    duplicates: Callable[[], Collection[int]] | None = None

    def of_member(self, path: str, size: int) -> Self:
        """Named ARCHIVE/PATH, so that every message about it says where to look."""
        version = structs.replace(self.version, name=f"{self.version.name}/{path}", size=size)
        return replace(self, version=version, member=path)
