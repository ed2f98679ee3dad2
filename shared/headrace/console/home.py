"""What a console keeps on this machine, so that an open page outlasts a restart."""

import json
import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from werkzeug.datastructures import MultiDict

from headrace.core.errors import UsageError

_KEPT_FILES = 10


@dataclass(frozen=True)
class KeptFile:
    id: str
    name: str
    path: Path


class Home:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def token(self) -> str:
        """What shows that a form is from this console."""
        path = self._folder / "token"
        if not path.exists():
            self._write(path, secrets.token_urlsafe())
        return path.read_text()

    def keep(self, name: str, content: IO[bytes]) -> KeptFile:
        """A file that a later page needs. Only the newest few stay."""
        files, key = self._made(self._folder / "files"), secrets.token_hex(8)
        for old in sorted(files.iterdir(), key=lambda each: each.stat().st_mtime)[:-_KEPT_FILES]:
            self.forget(old.name)
        with (self._made(files / key) / "content").open("wb") as copy:
            shutil.copyfileobj(content, copy)
        self._write(files / key / "name", json.dumps(name))
        return self.file(key)

    def file(self, key: str) -> KeptFile:
        folder = self._folder / "files" / key
        if not re.fullmatch("[0-9a-f]{16}", key) or not (folder / "name").exists():
            raise UsageError("The console no longer holds this file. Choose it again.")
        return KeptFile(key, json.loads((folder / "name").read_text()), folder / "content")

    def forget(self, key: str) -> None:
        shutil.rmtree(self._folder / "files" / key, ignore_errors=True)

    def draft(self, form: str) -> MultiDict[str, str]:
        with suppress(FileNotFoundError):
            return MultiDict(json.loads((self._folder / f"{form}.json").read_text()))
        return MultiDict()

    def keep_draft(self, form: str, fields: MultiDict[str, str]) -> None:
        kept = {name: values for name, values in fields.lists() if name not in ("token", "save")}
        self._write(self._folder / f"{form}.json", json.dumps(kept))

    def _made(self, folder: Path) -> Path:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        folder.mkdir(exist_ok=True)
        return folder

    def _write(self, path: Path, text: str) -> None:
        whole = self._made(path.parent) / f".{secrets.token_hex(8)}"
        whole.write_text(text)
        whole.replace(path)
