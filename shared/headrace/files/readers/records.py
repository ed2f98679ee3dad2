"""JSON Lines, and JSON documents that are an array or a series of objects."""

import functools
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from headrace.files.names import SOURCE_LINE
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
    with_rows,
)
from headrace.files.readers.envelopes import missing_path, refuse_envelope
from headrace.files.readers.json_columns import Shape
from headrace.files.readers.json_document import DECODER, Document, JsonRecord
from headrace.files.readers.octets import Octets
from headrace.files.rejects import Fault, Form, without_packing
from headrace.files.values.formats import Cell, Unfit
from headrace.files.values.nested import TOO_DEEP, is_too_deep

_SAMPLE = 25
_BULK_FROM_LINES = 300
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|null|\Z)")
_OPEN_LINE = re.compile(rb"[\[{][^\r\n]*[\r\n]")
_WHOLE_LINE = re.compile(rb"(?:\A\s*|[\r\n])\{[^\r\n]*\}[ \t]*(?:[\r\n]|\Z)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json(text: Text, request: Request) -> Sheet:
    start = text.start()
    is_open = _OPEN_LINE.match(start) and not _WHOLE_LINE.search(start)
    is_document = bool(_ARRAY.match(start) or is_open)
    is_lines = without_packing(request.name).lower().endswith((".jsonl", ".ndjson"))
    path, name = request.settings.records, request.name
    # Lines that never mention the path are the records themselves.
    if path and not (is_lines and path.partition(".")[0].encode() not in text.head()):
        blocks, is_document = _blocks(_at_path(text, request, path), _Keys(name)), True
    else:
        if start.startswith(b"{") and (is_document or not is_lines):
            refuse_envelope(text.head(), request, is_whole=text.is_at_end)
        if request.start:
            text.go_to(request.start)
        records = Document(text, name).records() if is_document else None
        blocks = _blocks(records, _Keys(name)) if records else _of_lines(text, _Keys(name))
    form = Form(format="json", encoding=request.settings.encoding)
    return Sheet(form, blocks, is_document=is_document)


def blocks_of_lines(lines: Iterable[str], name: str) -> Iterator[Block]:
    records = ((line, raw, decoded(raw)) for line, raw in enumerate(map(str.strip, lines), 1))
    return _blocks(records, _Keys(name))


def blocks_of_records(records: Iterator[JsonRecord], name: str) -> Iterator[Block]:
    """Even an empty object is a row."""
    return _blocks(records, _Keys(name), keeps_empty=True)


def _of_lines(text: Text, keys: "_Keys") -> Iterator[Block]:
    while data := text.take():
        lines, place = Octets(data), text.place
        blocks = () if data.isspace() else _of_piece(lines, text.line, keys)
        for number, block in enumerate(blocks):
            yield block if number else replace(block, place=place)
        text.give_back(b"", len(lines.texts))


def _of_piece(lines: Octets, first: int, keys: "_Keys") -> Iterator[Block]:
    def records() -> Iterator[JsonRecord]:
        return _records((first + at, lines[at]) for at in range(count))

    count = len(lines.texts)
    head = enumerate(itertools.islice(io.BytesIO(lines.data), _SAMPLE))
    sample = [value for _, _, value in _records(head) if type(value) is dict]
    if count >= _BULK_FROM_LINES and (shape := Shape(sample)).is_usable:
        if count * len(shape.kinds) > BLOCK_CELLS:
            middle = lines.start_of(count // 2)
            yield from _of_piece(Octets(lines.data[:middle]), first, keys)
            yield from _of_piece(Octets(lines.data[middle:]), first + count // 2, keys)
            return
        if block := _in_bulk(shape, sample, lines, first, keys):
            yield block
            return
    if len({key for record in sample for key in record}) > max(map(len, sample), default=0) * 4:
        # Most records bring keys of their own, so see at once where that ends.
        for _, _, value in records():
            keys.add(value if type(value) is dict else ())
    yield from _blocks(records(), keys)


def _in_bulk(
    shape: Shape, sample: Sequence[dict[str, Any]], lines: Octets, first: int, keys: "_Keys"
) -> Block | None:
    """None if too many of the lines have another shape."""
    texts, batch = lines.texts, _Batch(keys)
    fits, is_dense = shape.fits(texts)
    others = (~fits).arg_true().to_list()
    if len(others) * 2 > len(texts) or lines.has_lone_returns:
        return None
    named = dict.fromkeys(key for record in sample for key in record)
    positions = {key: batch.position_of(key) for key in named}
    for record in _records((first + at, lines[at]) for at in others):
        batch.add(*record)
        if len(batch.headers) * len(texts) > 2 * BLOCK_CELLS:
            return None
    data = lines.without(others) if others else lines.data
    columns = shape.columns_by_quotes(data) if is_dense else shape.columns(texts.filter(fits), data)
    numbers = (fits.arg_true().cast(pl.Int64) + first).alias(SOURCE_LINE)
    cells = pl.DataFrame([*(c.alias(str(positions[k])) for k, c in columns.items()), numbers])
    kinds = {str(positions[key]): shape.cell(key) for key in columns}
    return replace(
        with_rows(batch.block(), cells, kinds),
        original=lambda line: _stripped(lines[line - first]),
    )


def _records(lines: Iterable[tuple[int, bytes]]) -> Iterator[JsonRecord]:
    return ((line, raw, decoded(raw)) for line, data in lines if (raw := _stripped(data)))


def _stripped(line: bytes) -> str:
    return line.decode().removeprefix("\ufeff").strip()


def decoded(raw: str) -> Any:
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


def _blocks(
    records: Iterator[JsonRecord], keys: "_Keys", *, keeps_empty: bool = False
) -> Iterator[Block]:
    batch = _Batch(keys, keeps_empty=keeps_empty)
    for record in records:
        batch.add(*record)
        if batch.size > BLOCK_BYTES or len(batch.originals) * len(batch.headers) > BLOCK_CELLS:
            yield batch.block()
            batch = _Batch(keys, keeps_empty=keeps_empty)
    if batch.originals:
        yield batch.block()


class _Keys:
    """All that a file has had."""

    def __init__(self, name: str) -> None:
        self._name, self._seen = name, set[str]()

    def add(self, keys: Iterable[str]) -> None:
        self._seen.update(key.strip().casefold() for key in keys)
        check_width(self._name, len(self._seen))


class _Batch:
    def __init__(self, keys: _Keys, *, keeps_empty: bool = False) -> None:
        self._keys, self._keeps_empty = keys, keeps_empty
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
            if value or self._keeps_empty:
                self._rows.append((self._positions_of(tuple(value)), tuple(value.values())))
                self._lines.append(line)
        except Unfit as unfit:
            self._faults.append(Fault(line, None, raw, f"the record {unfit}"))

    def position_of(self, key: str) -> int:
        position = self._positions.setdefault(key.strip().casefold(), len(self.headers))
        if position == len(self.headers):
            self.headers.append(key)
            self._keys.add([key])
        return position

    def _find_positions(self, keys: tuple[str, ...]) -> tuple[int, ...] | None:
        """Where the value of each key goes. None if that is just their order."""
        owners: dict[int, str] = {}
        for key in keys:
            position = self.position_of(key)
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
