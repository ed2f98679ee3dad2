"""What every reader is given, and what it returns: blocks of text cells, with each row's line."""

import codecs
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import BinaryIO, NamedTuple

import polars as pl

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_COLUMNS, MAX_ROW_BYTES
from headrace.files.names import SOURCE_LINE
from headrace.files.rejects import Fault, Form
from headrace.files.settings import ReadSettings
from headrace.files.values.formats import Cell, Comma

# Together they bound the memory of a block, whether its cells are long or many.
BLOCK_BYTES = 3_000_000
BLOCK_CELLS = 500_000
# Ctrl-Z, with which DOS tools end a file.
END_OF_FILE = b"\x1a"


class Place(NamedTuple):
    # In a text, after its decoding. In a file of rows, it has no meaning.
    offset: int
    line: int


@dataclass(frozen=True)
class Request:
    """What a reader is told."""

    name: str
    settings: ReadSettings
    # Whether a header means one of the columns that are expected, and how many of those there are.
    is_known: Callable[[str], bool]
    known: int
    # The type of the column that a header means, if it is declared or in the table.
    type_of: Callable[[str], str | None]
    # Whether that column is JSON, also if this load's files have only now shown it to be.
    holds_json: Callable[[str], bool]
    # To go on with a file: the place of the block to give first, and the rows above that.
    start: Place | None = None
    rows_above: int = 0


@dataclass(frozen=True)
class Block:
    headers: Sequence[str]
    # A text column for each header, named by its position, and SOURCE_LINE. Empty cells are null.
    cells: pl.DataFrame
    # The row on a line, as a file of rejected rows will hold it.
    original: Callable[[int], str]
    # For each column that is not all Cell.TEXT: the one kind of its cells, or the kind of each.
    kinds: Mapping[str, Cell | pl.Series] = field(default_factory=dict)
    # Rows that could not be split into cells.
    faults: Sequence[Fault] = ()
    # Where a reader can start again with just this block, if it can.
    place: Place | None = None
    # Where `cells` keeps a file's own types: the text of a column, in some rows or in all.
    texts: Callable[[str, pl.Series | None], pl.Series] | None = None
    # As `original`, where many lines take no longer than one.
    originals: Callable[[Sequence[int]], Sequence[str]] | None = None
    # If the rows are events: their EVENT_FIELDS, by SOURCE_LINE.
    events: pl.DataFrame | None = None


@dataclass(frozen=True)
class FooterRow:
    line: int
    text: str
    # This row alone.
    block: Block
    # By an empty line or a word, in this row or in one above it.
    is_marked: bool
    # As many as it has, which a trailer need not have in common with the rows.
    fields: Sequence[str] = ()


@dataclass(frozen=True)
class Sheet:
    form: Form
    blocks: Iterator[Block]
    notes: Sequence[str] = ()
    # From header to column type, in a format that states them.
    types: Mapping[str, str] = field(default_factory=dict)
    day_zero: datetime | None = None
    comma: Comma = Comma.UNLIKELY
    # The last rows, if they were left out. It is filled once the last block has been read.
    footer: Sequence[FooterRow] = ()
    # CSV with a space after every delimiter, and JSON that is not one record a line.
    is_padded: bool = False
    is_document: bool = False


def text_cells(columns: Sequence[Sequence[str | None]], lines: Sequence[int]) -> pl.DataFrame:
    series = [pl.Series(str(position), texts, pl.String) for position, texts in enumerate(columns)]
    return pl.DataFrame([*series, pl.Series(SOURCE_LINE, lines, pl.Int64)])


def cell_kinds(columns: Sequence[Sequence[Cell | None]]) -> dict[str, Cell | pl.Series]:
    kinds: dict[str, Cell | pl.Series] = {}
    for position, column in enumerate(columns):
        found = [kind for kind in set(column) if kind is not None]
        if found:
            kinds[str(position)] = (
                found[0] if len(found) == 1 else pl.Series(column, dtype=pl.UInt8)
            )
    return kinds


def originals_of(block: Block, lines: Sequence[int]) -> Sequence[str]:
    return block.originals(lines) if block.originals else list(map(block.original, lines))


def with_rows(block: Block, cells: pl.DataFrame, kinds: Mapping[str, Cell]) -> Block:
    """With more rows among its own. They may lack columns, and have one kind in each."""
    joined = pl.concat([block.cells, cells], how="diagonal")
    merged = {**block.kinds, **kinds}
    if block.cells.is_empty():
        return replace(block, cells=joined, kinds=merged)
    order = joined[SOURCE_LINE].arg_sort()
    for position in merged:
        own, other = block.kinds.get(position, merged[position]), kinds.get(position)
        if isinstance(own, pl.Series) or other not in (own, None):
            both = [kinds_of(own, block.cells.height), kinds_of(other, cells.height)]
            merged[position] = pl.concat(both).gather(order)
    return replace(block, cells=joined[order], kinds=merged)


def kinds_of(kind: Cell | pl.Series | None, height: int) -> pl.Series:
    if isinstance(kind, pl.Series):
        return kind
    return pl.repeat(None if kind is None else int(kind), height, dtype=pl.UInt8, eager=True)


def lines_of(piece: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(piece), encoding="utf-8", newline="")


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise BadInput(f"{name} has over {MAX_COLUMNS:,} columns, more than a table can hold.")


def _may_end_file(data: bytes) -> bool:
    return data[-100:].rstrip(b"\r\n").endswith(END_OF_FILE)


class Text:
    def __init__(self, stream: BinaryIO, request: Request) -> None:
        self._name, self._encoding = request.name, request.settings.encoding
        self._stream = stream
        self._decoder: io.TextIOWrapper | None = None
        if codecs.lookup(self._encoding).name not in ("utf-8", "utf-8-sig"):
            if stream.read(3) == codecs.BOM_UTF8:
                raise BadInput(
                    f"{self._name} is marked as UTF-8, and read.encoding is {self._encoding}."
                )
            stream.seek(0)
            self._decoder = io.TextIOWrapper(stream, encoding=self._encoding, newline="")
        # The line on which the next piece starts.
        self.line = 1
        self.is_at_end, self._offset, self._stripped = False, 0, 0
        # The length of the last piece, and whether it held no whole row.
        self._taken, self._is_stuck = 0, False
        self._held = self._read().removeprefix(codecs.BOM_UTF8)
        if b"\0" in self._held[:4]:
            raise self._wrong_encoding()

    def start(self) -> bytes:
        """Enough of the beginning to tell one format from another."""
        return self._held[:4096].lstrip()

    @property
    def place(self) -> Place:
        """Where the piece that was last taken starts, until it is given back."""
        return Place(self._offset - len(self._held) - self._taken - self._stripped, self.line)

    def go_to(self, place: Place) -> None:
        if self._decoder is None:
            self._offset, self._held, self.is_at_end = self._stream.seek(place.offset), b"", False
        while self._offset < place.offset and not self.is_at_end:
            self._held = self._read()
        self._held = self._held[max(len(self._held) - (self._offset - place.offset), 0) :]
        self.line = place.line

    def head(self) -> bytes:
        """The first megabytes, before anything is taken."""
        return self._held

    def take(self, *, whole_lines: bool = True) -> bytes:
        """The next piece. Follow it with `give_back`."""
        data, needs_more = self._held, self._is_stuck or len(self._held) < BLOCK_BYTES // 2
        while not self.is_at_end:
            if len(data) > MAX_ROW_BYTES:
                raise BadInput(
                    f"{self._name} line {self.line}: the row is over {MAX_ROW_BYTES:,} bytes long. "
                    "Look for a quote or a bracket that is never closed."
                )
            more, needs_more = self._read() if needs_more else b"", True
            if _may_end_file(more or data):
                data += more
                continue
            if whole_lines and not self.is_at_end and (end := more.rfind(b"\n") + 1):
                # The usual case, with one copy of the piece instead of two.
                data, self._held = data + memoryview(more)[:end], more[end:]
                break
            data += more
            # A \r at the very end may be half of a \r\n.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            if not whole_lines:
                # Before the last character, which may be incomplete.
                end = len(data.rstrip(bytes(range(128, 256))))
            if end and not self.is_at_end:
                data, self._held = data[:end], data[end:]
                break
        else:
            self._held = b""
            if _may_end_file(data):
                whole, data = data, data.rstrip(END_OF_FILE + b"\r\n")
                self._stripped += len(whole) - len(data)
        self._taken = len(data)
        if not data.isascii():
            try:
                data.decode()
            except UnicodeDecodeError as error:
                raise self._wrong_encoding(self.line + data.count(b"\n", 0, error.start)) from None
        return data

    def give_back(self, rest: bytes, lines_used: int) -> None:
        self._held, self._is_stuck = rest + self._held, len(rest) == self._taken
        self.line += lines_used

    def _read(self) -> bytes:
        try:
            data = (self._decoder or self._stream).read(BLOCK_BYTES)
            self.is_at_end = len(data) < BLOCK_BYTES
            data = data.encode() if isinstance(data, str) else data
            self._offset += len(data)
            return data
        except UnicodeError:
            raise self._wrong_encoding() from None

    def _wrong_encoding(self, line: int | None = None) -> BadInput:
        return BadInput(
            f"{self._name}{f' line {line}' if line else ''} is not {self._encoding} text. "
            "Set read.encoding to what it was saved in, such as cp1252 or utf-16."
        )
