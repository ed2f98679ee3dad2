"""gzip, bzip2, xz and zstd, unpacked in bounded steps."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Buffer, Callable, Iterator
from functools import partial
from typing import BinaryIO, Protocol, cast

from headrace.core.errors import BadInput
from headrace.files.limits import (
    EXPANSION_CHECKED_FROM,
    MAX_EXPANDED_BYTES,
    MAX_EXPANSION,
    MAX_WINDOW_BYTES,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 1 << 20
# What the libraries raise for data that is cut short or corrupt.
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

_MARKS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY|\x17rE)"),
    "xz": re.compile(rb"\xfd7zXZ"),
    # pzstd starts with a frame that holds no data.
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


_DECOMPRESSORS: dict[str, Callable[[], _Decompressor]] = {
    "bzip2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, memlimit=MAX_WINDOW_BYTES),
    "zstd": zstd.ZstdDecompressor,
}


def compression_of(start: bytes) -> str | None:
    return next((kind for kind, mark in _MARKS.items() if mark.match(start)), None)


def unpacked(stream: BinaryIO, kind: str, name: str) -> BinaryIO:
    def pieces() -> Iterator[bytes]:
        stream.seek(0)
        size = 0
        try:
            for piece in decompressed(stream, kind):
                size += len(piece)
                # Against what has been read, so that a large file is refused as early as a small.
                check_expansion(name, size, stream.tell())
                yield piece
        except DAMAGE as error:
            if "memory" in str(error).lower():
                raise BadInput(
                    f"{name} needs a window of over 128 MiB to be unpacked. "
                    f"Compress it with one of {kind}'s usual levels."
                ) from None
            raise BadInput(f"{name} is a damaged {kind} file: {error}. Upload it again.") from None

    return joined(pieces)


def decompressed(stream: BinaryIO, kind: str) -> Iterator[bytes]:
    """Raises one of DAMAGE.

    Parallel compressors write several streams in a row. BZ2File and LZMAFile would take a damaged
    one for rubbish after the end, and so lose the rest of the file without a word.
    """
    if kind == "gzip":
        yield from iter(partial(gzip.GzipFile(fileobj=stream, mode="rb").read, PIECE_BYTES), b"")
        return
    data = b""
    while data := data or stream.read(io.DEFAULT_BUFFER_SIZE):
        if not (data := data.lstrip(b"\0")):
            continue
        decompressor = _DECOMPRESSORS[kind]()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or stream.read(1 << 16)):
                raise EOFError("it ends before the end of its data")
            yield decompressor.decompress(data, PIECE_BYTES)
            data = b""
        data = decompressor.unused_data


def check_expansion(name: str, size: int, packed_size: int) -> None:
    if size > min(max(EXPANSION_CHECKED_FROM, packed_size * MAX_EXPANSION), MAX_EXPANDED_BYTES):
        raise BadInput(
            f"{name} expands to over {MAX_EXPANSION} times its size, or to over "
            f"{MAX_EXPANDED_BYTES:,} bytes. Split it, or upload it without compression."
        )


def joined(pieces: Callable[[], Iterator[bytes]]) -> BinaryIO:
    """These pieces as a file. To seek backwards is to ask for them anew."""
    return cast(BinaryIO, io.BufferedReader(_Joined(pieces)))


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Callable[[], Iterator[bytes]]) -> None:
        self._anew = pieces
        self._rewind()

    def _rewind(self) -> None:
        self._pieces, self._rest, self._position = filter(None, self._anew()), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        wanted = {io.SEEK_SET: 0, io.SEEK_CUR: self._position}[whence] + offset
        if wanted < self._position:
            self._rewind()
        while self._position < wanted and self._next(wanted - self._position):
            pass
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        count = 0
        while count < len(view) and (data := self._next(len(view) - count)):
            view[count : count + len(data)] = data
            count += len(data)
        return count

    def _next(self, most: int) -> memoryview:
        rest = self._rest or memoryview(next(self._pieces, b""))
        data, self._rest = rest[:most], rest[most:]
        self._position += len(data)
        return data
