"""What both directions of a transfer share: its progress, and the records of what has been copied.

A file's claim is a series. Whoever holds a whole copy puts it in place only on the terms of the
newest claim, which can succeed once. So neither a crash nor a second run copies a file twice.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime

import msgspec

from headrace.core.errors import BadInput
from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.ports.objects import ObjectInfo
from headrace.ports.remotes import RemoteFile, RemoteStore
from headrace.state import layout
from headrace.state.store import Numbered, Series, StateStore
from headrace.steps.transfer.settings import TransferSettings

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
_MAX_NOTES = 20
_CHOSEN = re.compile(r"\{\{[^}]*\b(?:params|vars|match|steps)\b[^}]*\}\}")


class Progress(msgspec.Struct, kw_only=True):
    """The checkpoint. It is stored, so fields may only be added."""

    # The scratch object with the files that were found, and when that was.
    listing: str = ""
    listed: datetime | None = None
    # The file that is under way, and how far.
    position: int = 0
    offset: int = 0
    pieces: list[ObjectInfo] = []
    draft: tuple[str, str] | None = None
    is_over: bool = False
    files: int = 0
    bytes: int = 0
    left: int = 0


class Item(msgspec.Struct, frozen=True, kw_only=True):
    """A file to copy. In a bucket, its tag is its generation."""

    file: RemoteFile
    # Below `to`.
    name: str


class Claim(Numbered, frozen=True, kw_only=True):
    at: datetime | None = None
    # Inbound: where the copy goes, and the generation that it replaces.
    uri: str = ""
    replacing: str | None = None
    # Outbound: its path and its draft.
    draft: tuple[str, str] | None = None
    # It has come to nothing, so the next is to be made, with another draft.
    is_void: bool = False
    is_done: bool = False


class Journey(ABC):
    def __init__(self, context: StepContext, settings: TransferSettings, at: Progress) -> None:
        self.context, self.settings, self.at = context, settings, at
        self._store = StateStore(context.services)
        # A value that was chosen makes another destination. The run's own date or id does not.
        chosen = map(context.render, _CHOSEN.findall(settings.to))
        route = digest(settings.remote[0], settings.to, context.scope.get("item"), *chosen)
        self._copied = layout.TRANSFERRED.format(route=route)
        self._claims = layout.TRANSFER_CLAIMS.format(route=route)

    @abstractmethod
    def found(self, remote: RemoteStore) -> Iterator[Item]: ...

    @abstractmethod
    def step(self, remote: RemoteStore, item: Item) -> None:
        """Copy one chunk, and call `leave` or `arrive` if the file needs no more."""

    def survey(self, remote: RemoteStore) -> list[Item]:
        """The oldest first, because a load takes the order of uploads for that of the data."""
        # What should have been moved and is still there is compared by its content.
        known = set() if self.settings.move else set(self._store.names(self._copied))
        items = []
        for item in self.found(remote):
            parts = item.name.split("/")
            if not is_plain(item.name):
                self.note(f"Left {item.file.path!a:.200}: its name cannot be copied safely.")
            elif not (
                any(part.startswith(".") for part in parts)
                or item.name.lower().endswith(_UNFINISHED)
                or _key(item) in known
            ):
                items.append(item)
        return sorted(items, key=lambda item: (item.file.modified, item.name))

    def claims(self, item: Item, checksum: str = "") -> Series[Claim]:
        return Series(self.context.services, self._claims + digest(_key(item), checksum), Claim)

    def folder(self, template: str) -> str:
        """A value in it cannot lead elsewhere."""
        folder = self.context.render(template)
        if folder.strip("/") and not is_plain(folder.removeprefix("./").strip("/")):
            raise BadInput(f"{template} became {folder!r:.200}, which is no plain folder.")
        return folder

    def arrive(self, item: Item, *, is_new: bool) -> None:
        if not self.settings.move:
            self._store.mark(self._copied + _key(item))
        self.at.files += is_new
        self.at.bytes += item.file.size * is_new
        self._next()

    def leave(self, item: Item, why: str) -> None:
        self.note(f"Left {item.file.path} for the next run: {why}.")
        self.at.left += 1
        self._next()

    def note(self, text: str) -> None:
        if len(self.context.report.notes) < _MAX_NOTES:
            self.context.note(text)

    def _next(self) -> None:
        at = self.at
        at.position, at.offset, at.pieces, at.draft = at.position + 1, 0, [], None


def is_plain(name: str) -> bool:
    """Whether it stays below any folder that it is put in, on any system."""
    parts = set(name.replace("\\", "/").split("/"))
    has_controls = any(c < " " or "\x7f" <= c < "\xa0" or "\ud800" <= c <= "\udfff" for c in name)
    return not has_controls and not parts & {"", ".", ".."} and len(name.encode()) <= 700


def _key(item: Item) -> str:
    return digest(item.file.path, item.file.size, float(item.file.modified), item.file.tag)
