"""Zip archives, whose members are read as files of their own."""

import copy
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

from headrace.core.errors import BadInput
from headrace.files.input_file import InputFile
from headrace.files.limits import MAX_MEMBERS
from headrace.files.readers.compression import (
    DAMAGE,
    PIECE_BYTES,
    check_expansion,
    compression_of,
    decompressed,
    joined,
    unpacked,
)
from headrace.manifest.patterns import compile_pattern, is_scaffolding

ZIP = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")

_WORKBOOK_NAME = re.compile(r"\.xls[xm]?$", re.IGNORECASE)
# Office and OpenDocument files are zip archives too.
_DOCUMENT_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "word/document.xml", "mimetype"}
_OF_THE_SYSTEM = re.compile(
    r"(^|/)(__MACOSX/|(Thumbs\.db|desktop\.ini|\[Content_Types\]\.xml)$)", re.IGNORECASE
)
_COMPANION = re.compile(
    r"(^|/)(read_?me|licen[cs]e|notice|changelog|manifest|(md5|sha\d+|check)sums?)(\.\w+)?$"
    r"|\.(md|pdf|docx?|rtf|html?|png|jpe?g|xsd|avsc|md5|sha\d*|sig|crc)$",
    re.IGNORECASE,
)
_DAMAGE = (*DAMAGE, zipfile.BadZipFile, ValueError, NotImplementedError)
# By their number in the format. zipfile lacks some, and unpacks bzip2 without a bound.
_OWN_METHODS = {12: "bzip2", 93: "zstd", 95: "xz"}
# How much to ask of zipfile at once. It unpacks that much of LZMA whole, whatever it becomes.
_STEPS = {
    zipfile.ZIP_STORED: PIECE_BYTES,
    zipfile.ZIP_DEFLATED: PIECE_BYTES,
    zipfile.ZIP_LZMA: 4096,
}
_END_BYTES = 66_000
_ENTRY_BYTES = 500


def files_in(source: InputFile, glob: str | None, notes: list[str]) -> Generator[InputFile]:
    """The chosen members of an archive, or else the file itself. Each opens once, in its turn."""
    name = source.version.name
    with source.open() as stream:
        archive = open_archive(stream, name)
        if archive is None:
            yield replace(source, open=partial(_as_it_is, stream))
            return
        members = _chosen(archive, name, glob, notes)
        # zipfile gives no more than a member's stated size.
        size = sum(member.file_size for member in members.values())
        check_expansion(name, size, source.version.size)

        def counted(content: BinaryIO) -> Iterator[bytes]:
            nonlocal size
            content.seek(0)
            while piece := content.read(PIECE_BYTES):
                size += len(piece)
                check_expansion(name, size, source.version.size)
                yield piece

        for path, member in members.items():
            inner = source.of_member(path, member.file_size)
            content = joined(partial(_pieces, archive, member, inner.version.name))
            if kind := compression_of(start_of(content)):
                size -= member.file_size
                content = joined(partial(counted, unpacked(content, kind, inner.version.name)))
            yield replace(inner, open=partial(_as_it_is, content))


def _as_it_is(stream: BinaryIO) -> AbstractContextManager[BinaryIO]:
    return nullcontext(stream)


def start_of(stream: BinaryIO) -> bytes:
    start = stream.read(512)
    stream.seek(0)
    return start


def open_archive(stream: BinaryIO, name: str) -> zipfile.ZipFile | None:
    """None if it is no zip file, or is a workbook."""
    if not start_of(stream).startswith(ZIP):
        return None
    try:
        # Before zipfile makes an object of each entry.
        if _directory_bytes(stream) > MAX_MEMBERS * _ENTRY_BYTES:
            raise _too_many(name)
        archive = zipfile.ZipFile(stream)
        # A cut may leave a zip that was stored inside at the end, where it passes for the whole.
        if min((member.header_offset for member in archive.infolist()), default=0) not in (0, 4):
            raise zipfile.BadZipFile("its list of members is that of another archive")
    except _DAMAGE as error:
        if _WORKBOOK_NAME.search(name):
            return None
        raise _damaged(name, error) from None
    finally:
        stream.seek(0)
    parts = {_path(member).lower() for member in archive.infolist()}
    return None if parts & _DOCUMENT_PARTS else archive


def _directory_bytes(stream: BinaryIO) -> int:
    stream.seek(max(stream.seek(0, io.SEEK_END) - _END_BYTES, 0))
    end = stream.read()
    if (at := end.rfind(b"PK\x05\x06")) < 0:
        raise zipfile.BadZipFile("it ends before its list of members, so it may have been cut")
    is_zip64 = at >= 76 and end.startswith(b"PK\x06\x06", at - 76)
    return int.from_bytes(end[at - 36 : at - 28] if is_zip64 else end[at + 12 : at + 16], "little")


def _path(member: zipfile.ZipInfo) -> str:
    # Windows PowerShell writes backslashes.
    return member.filename.replace("\\", "/").removeprefix("./").lstrip("/")


def _chosen(
    archive: zipfile.ZipFile, name: str, glob: str | None, notes: list[str]
) -> dict[str, zipfile.ZipInfo]:
    """In the order in which they are stored, so that the archive is fetched only once."""
    if len(archive.infolist()) > MAX_MEMBERS:
        raise _too_many(name)
    members = {_path(member): member for member in archive.infolist()}
    files = [p for p in members if not is_scaffolding(p) and not _OF_THE_SYSTEM.search(p)]
    if not files:
        raise BadInput(f"{name} is a zip archive without a file in it.")
    if glob:
        chosen = [path for path in files if compile_pattern(glob).match(path) is not None]
        if not chosen:
            raise BadInput(
                f'{name} has no member that matches "{glob}" (read.members). '
                f"It has {_listed(files)}. A * stays inside one folder, and ** crosses folders."
            )
    else:
        chosen = [path for path in files if not _COMPANION.search(path)] or files
        if len(chosen) > 1:
            usual = Counter(path.rpartition(".")[2] for path in chosen if "." in path)
            example = f"**/*.{usual.most_common(1)[0][0]}" if usual else "**"
            raise BadInput(
                f"{name} is a zip archive of several files: {_listed(chosen)}. "
                f'Set read.members to those to load, such as "{example}".'
            )
        if others := [path for path in files if path not in chosen]:
            notes.append(f"{name}: {chosen[0]} was read, and not {_listed(others)}.")
    counts = Counter(map(_path, archive.infolist()))
    if twice := [path for path in chosen if counts[path] > 1]:
        raise BadInput(f"{name} is a zip archive that has {twice[0]} twice. Make it anew.")
    return {path: members[path] for path in chosen}


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    method = member.compress_type
    if member.flag_bits & 1:
        raise BadInput(f"{name} has a password. Upload the zip archive without one.")
    if method not in _STEPS | _OWN_METHODS:
        what = zipfile.compressor_names.get(method, method)  # type: ignore[attr-defined]
        raise BadInput(
            f"{name} is compressed by the zip method {what}, which cannot be read. "
            "Make the archive with the usual method, deflate, or use gzip."
        )
    try:
        if method in _STEPS:
            with archive.open(member) as content:
                yield from iter(partial(content.read, _STEPS[method]), b"")
            return
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
        del raw.CRC
        size = checksum = 0
        with archive.open(raw) as content:
            for piece in decompressed(cast(BinaryIO, content), _OWN_METHODS[method]):
                size, checksum = size + len(piece), zlib.crc32(piece, checksum)
                if size > member.file_size:
                    break
                yield piece
        if (size, checksum) != (member.file_size, member.CRC):
            raise zipfile.BadZipFile("the member has another size or checksum than is stated")
    except _DAMAGE as error:
        raise _damaged(name, error) from None


def _listed(paths: Iterable[str]) -> str:
    first, more = (every := sorted(paths))[:10], len(every) - 10
    return ", ".join(path[:200] for path in first) + (f" and {more:,} more" if more > 0 else "")


def _damaged(name: str, error: Exception) -> BadInput:
    return BadInput(f"{name}: the zip archive is damaged: {error}. Upload it again.")


def _too_many(name: str) -> BadInput:
    return BadInput(f"{name} is a zip archive of over {MAX_MEMBERS:,} members. Split it.")
