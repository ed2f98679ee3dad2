"""Opening files: fetching them, unpacking them, and choosing the reader for their format."""

import io
import re
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import msgspec

from headrace.core.errors import BadInput
from headrace.files.input_file import InputFile
from headrace.files.limits import MAX_HELD_BYTES
from headrace.files.readers.archives import ZIP, open_archive, start_of
from headrace.files.readers.base import Request, Sheet, Text
from headrace.files.readers.compression import compression_of, unpacked
from headrace.files.readers.delimited import read_delimited
from headrace.files.readers.fixed import as_delimited, read_fixed
from headrace.files.readers.records import read_json
from headrace.files.readers.xml import is_xml, read_xml
from headrace.files.rejects import without_packing

_SMALL_BYTES = 256_000
_AHEAD = 32
_THREADS = 8
_WORKBOOKS = (*ZIP, b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    rb"%PDF-": "a PDF",
    rb"Rar!\x1a": "a RAR archive",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"(?s:.{257})ustar[ \0]{2}|(?s:.{257})ustar\x0000": "a tar archive",
}
_OTHER_FORMAT = re.compile(b"|".join(_OTHER_FORMATS))


@contextmanager
def open_sheet(source: InputFile, request: Request) -> Iterator[Sheet]:
    """For an archive, give it each of `files_in`."""
    with source.open() as stream:
        if source.duplicates and start_of(stream).startswith(b"Obj\x01"):
            from headrace.files.readers.events import read_events

            yield read_events(stream, request, source.duplicates())
            return
        kind = compression_of(start_of(stream))
        packing = "zip" if source.member is not None else kind
        if kind and source.member is not None:
            raise _nested(request.name)
        content = unpacked(stream, kind, request.name) if kind else stream
        sheet = _read(content, request, is_packed=bool(packing))
        if packing:
            form = msgspec.structs.replace(
                sheet.form, is_packed=True, packing=packing, member=source.member
            )
            sheet = replace(sheet, form=form)
        yield sheet


def _read(stream: BinaryIO, request: Request, *, is_packed: bool) -> Sheet:
    """The content decides, since names lie: many an .xls is really CSV."""
    name, start = request.name, start_of(stream)
    extension = without_packing(name).lower().rpartition(".")[2]
    if compression_of(start) or (extension == "zip" and is_packed and start.startswith(ZIP)):
        raise _nested(name)
    if start.startswith(_WORKBOOKS):
        from headrace.files.readers.excel import read_excel

        data = _whole(stream, name)
        if open_archive(io.BytesIO(data), name):
            raise _nested(name)
        return read_excel(data, request)
    # The rejected rows of a Parquet file are JSON, and may need its name to match the trigger.
    is_named_parquet = extension == "parquet" and start and b'{"' not in start[:5]
    if re.match(rb"PAR1[\x00-\x1f]", start) or is_named_parquet:
        from headrace.files.readers.parquet import read_parquet

        return read_parquet(io.BytesIO(_whole(stream, name)) if is_packed else stream, request)
    if start.startswith(b"Obj\x01"):
        from headrace.files.readers.avro import read_avro

        return read_avro(stream, request)
    if is_xml(start, request, extension):
        return read_xml(stream, start, request)
    if _OTHER_FORMAT.match(start):
        what = next(what for mark, what in _OTHER_FORMATS.items() if re.match(mark, start))
        raise BadInput(
            f"{name} is {what}. Headrace reads CSV, fixed width, JSON, XML, Parquet, Avro and "
            "Excel: plain, in a zip archive, or compressed with gzip, bzip2, xz or zstd."
        )
    if start and extension in ("xlsx", "xlsm"):
        raise BadInput(f"{name} is named like a workbook, and is none. Save or upload it again.")
    if extension == "zip" and start and ZIP[0].startswith(start):
        raise BadInput(f"{name}: the zip archive has been cut. Upload it again.")
    text = Text(stream, request)
    is_json = extension in ("json", "jsonl", "ndjson") or re.match(rb'(\[\s*)?\{\s*"', text.start())
    if (request.settings.format or ("json" if is_json else "csv")) == "json":
        return read_json(text, request)
    if widths := request.settings.widths:
        if not (delimited := as_delimited(text.start(), request, widths)):
            return read_fixed(text, request, widths)
        request = delimited
    return read_delimited(text, request)


def _whole(stream: BinaryIO, name: str) -> bytes:
    pieces: list[bytes] = []
    while piece := stream.read(MAX_HELD_BYTES // 20):
        pieces.append(piece)
        if len(pieces) > 20:
            raise BadInput(
                f"{name} is over {MAX_HELD_BYTES:,} bytes, the limit for a workbook and for "
                "compressed Parquet. Upload it as CSV or as plain Parquet."
            )
    return b"".join(pieces)


def _nested(name: str) -> BadInput:
    return BadInput(
        f"{name} is a nested archive, or is compressed twice. Headrace unpacks one zip archive, "
        "and one compression of a file, such as gzip. Upload it with fewer layers."
    )


def fetched_ahead(sources: Sequence[InputFile]) -> Generator[InputFile]:
    """The same sources, in order. Waiting for a small object takes longer than reading it."""
    if len(sources) < _AHEAD:
        yield from sources
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting = deque(pool.submit(_fetched, source) for source in sources[:_AHEAD])
        for source in sources[_AHEAD:]:
            waiting.append(pool.submit(_fetched, source))
            yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _fetched(source: InputFile) -> InputFile:
    if source.version.size <= _SMALL_BYTES:
        # A file that has gone says so again in its turn, where it can be set aside.
        with suppress(BadInput), source.open() as stream:
            return replace(source, open=partial(io.BytesIO, stream.read()))
    return source
