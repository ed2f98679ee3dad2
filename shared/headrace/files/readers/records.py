"""JSON Lines, and JSON documents that are an array or a series of objects."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from headrace.files.readers.base import (
    BLOCK_BYTES,
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    Text,
    cell_kinds,
    check_width,
    text_cells,
)
from headrace.files.readers.envelopes import missing_path, refuse_envelope
from headrace.files.readers.json_document import DECODER, Document, JsonRecord
from headrace.files.rejects import Fault, Form, without_packing
from headrace.files.values.formats import Cell, Unfit
from headrace.files.values.nested import TOO_DEEP, is_too_deep

_ARRAY = re.compile(rb"\[\s*(?:[{\]]|null|\Z)")
_OPEN_LINE = re.compile(rb"[\[{][^\r\n]*[\r\n]")
_WHOLE_LINE = re.compile(rb"(?:\A\s*|[\r\n])\{[^\r\n]*\}[ \t]*(?:[\r\n]|\Z)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json(text: Text, request: Request) -> Sheet:
    start = text.start()
    is_open = _OPEN_LINE.match(start) and not _WHOLE_LINE.search(start)
    is_document = bool(_ARRAY.match(start) or is_open)
    is_lines = without_packing(request.name).lower().endswith((".jsonl", ".ndjson"))
    path = request.settings.records
    # Lines that never mention the path are the records themselves.
    if path and not (is_lines and path.partition(".")[0].encode() not in text.head()):
        records, is_document = _at_path(text, request, path), True
    else:
        if start.startswith(b"{") and (is_document or not is_lines):
            refuse_envelope(text.head(), request, is_whole=text.is_at_end)
        records = Document(text, request.name).records() if is_document else _lines(text)
    form = Form(format="json", encoding=request.settings.encoding)
    return Sheet(form, _blocks(records, request.name), is_document=is_document)


def blocks_of_lines(lines: Iterable[str], name: str) -> Iterator[Block]:
    records = ((line, raw, _decoded(raw)) for line, raw in enumerate(map(str.strip, lines), 1))
    return _blocks(records, name)


def _lines(text: Text) -> Iterator[JsonRecord]:
    while piece := text.take():
        lines = piece.splitlines()
        for line, data in enumerate(() if piece.isspace() else lines, text.line):
            if raw := data.decode().removeprefix("\ufeff").strip():
                yield line, raw, _decoded(raw)
        text.give_back(b"", len(lines))


def _decoded(raw: str) -> Any:
    try:
        return DECODER.decode(raw)
    except json.JSONDecodeError as error:
        return Unfit(f"is not valid JSON: {error.msg.lower()}, at character {error.pos + 1}.")
    except RecursionError:
        return Unfit(TOO_DEEP)
    except Unfit as unfit:
        return unfit


def _at_path(text: Text, request: Request, path: str) -> Iterator[JsonRecord]:
    head, document = text.head(), Document(text, request.name)
    yield from document.records(path)
    if head.strip() and not document.has_path:
        raise missing_path(head, request)


def _blocks(records: Iterator[JsonRecord], name: str) -> Iterator[Block]:
    batch = _Batch(name)
    for record in records:
        batch.add(*record)
        if batch.size > BLOCK_BYTES or len(batch.originals) * len(batch.headers) > BLOCK_CELLS:
            yield batch.block()
            batch = _Batch(name)
    if batch.originals:
        yield batch.block()


class _Batch:
    def __init__(self, name: str) -> None:
        self._name = name
        self.headers: list[str] = []
        self.originals: dict[int, str] = {}
        self.size = 0
        self._positions: dict[str, int] = {}
        self._positions_of = functools.cache(self._find_positions)
        self._rows: list[tuple[tuple[int, ...] | None, tuple[Any, ...]]] = []
        self._lines: list[int] = []
        self._faults: list[Fault] = []

    def add(self, line: int, raw: str, value: Any) -> None:
        self.originals[line] = raw
        self.size += len(raw) + 50
        try:
            _check(value, raw)
            if value:
                self._rows.append((self._positions_of(tuple(value)), tuple(value.values())))
                self._lines.append(line)
        except Unfit as unfit:
            self._faults.append(Fault(line, None, raw, f"the record {unfit}"))

    def _find_positions(self, keys: tuple[str, ...]) -> tuple[int, ...] | None:
        """Where the value of each key goes. None if that is just their order."""
        owners: dict[int, str] = {}
        for key in keys:
            position = self._positions.setdefault(key.strip().casefold(), len(self.headers))
            if position == len(self.headers):
                self.headers.append(key)
                check_width(self._name, len(self.headers))
            if owners.setdefault(position, key) != key:
                raise Unfit(
                    f'has the keys "{owners[position]}" and "{key}", which mean one column.'
                )
        return None if list(owners) == list(range(len(keys))) else tuple(owners)

    def block(self) -> Block:
        width, rows = len(self.headers), []
        for positions, values in self._rows:
            row = (
                [*values, *[None] * (width - len(values))] if positions is None else [None] * width
            )
            for position, value in zip(positions or (), values, strict=False):
                row[position] = value
            rows.append(row)
        columns = list(zip(*rows, strict=True)) or [()] * width
        texts = [[v if v is None or type(v) is str else _text(v) for v in c] for c in columns]
        kinds = [[_KINDS[type(value)] for value in column] for column in columns]
        originals = self.originals
        return Block(
            self.headers,
            text_cells(texts, self._lines),
            # A line break can only stand between tokens.
            lambda line: re.sub(r"[\r\n]\s*", " ", originals[line]),
            cell_kinds(kinds),
            self._faults,
        )


_KINDS = {
    type(None): None,
    str: Cell.STRING,
    msgspec.Raw: Cell.NUMBER,
    bool: Cell.BOOLEAN,
    dict: Cell.NESTED,
    list: Cell.NESTED,
}


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _check(value: Any, raw: str) -> None:
    if isinstance(value, Unfit):
        raise value
    if not isinstance(value, dict):
        raise Unfit("is not a JSON object, so nothing names its columns.")
    if len(raw) > 200 and is_too_deep(value, raw):
        raise Unfit(TOO_DEEP)
    if "\\u" in raw and _SURROGATE.search(raw):
        try:
            _text(value)
        except UnicodeError:
            raise Unfit("holds half of a \\u pair, which is no character.") from None
