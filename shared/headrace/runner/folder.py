"""The files through which the worker and the function's process talk."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

ORDER = "inputs/order.json"
# The value of a function without a table, and the Parquet files of one with a table.
VALUE = "output.json"
ROWS = "outputs/"


class Folder(Protocol):
    def names(self, prefix: str) -> list[str]:
        """Of the files in a subfolder, in order."""

    def open(self, name: str) -> AbstractContextManager[BinaryIO]: ...

    def write(self, name: str, data: bytes) -> None: ...


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self, prefix: str) -> list[str]:
        return sorted(prefix + file.name for file in (self._path / prefix).glob("[!.]*"))

    def open(self, name: str) -> AbstractContextManager[BinaryIO]:
        return (self._path / name).open("rb")

    def write(self, name: str, data: bytes) -> None:
        (self._path / name).parent.mkdir(parents=True, exist_ok=True)
        (self._path / name).write_bytes(data)
