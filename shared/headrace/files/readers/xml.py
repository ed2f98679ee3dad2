"""XML, in which each element at the path of `read.records` is a row."""

import codecs
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_NESTING, MAX_ROW_BYTES
from headrace.files.markup import local_name, value_of
from headrace.files.readers.base import (
    BLOCK_CELLS,
    Block,
    Request,
    Sheet,
    cell_kinds,
    check_width,
    text_cells,
)
from headrace.files.rejects import Fault, Form, shown
from headrace.files.values.formats import Cell

_PIECE_CHARACTERS = 1 << 17
# A block keeps its elements, for the rows that are rejected. They take far more than their text.
_BLOCK_CHARACTERS = 2_000_000
_MAX_PATHS = 1_000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_DECLARATION = re.compile(r"\s*(<\?xml\s[^>]*\?>)?")
# In place of the file's own. Unless it is standalone, expat drops unknown entities without a word.
_STANDALONE = '<?xml version="1.0" standalone="yes"?>'
_HTML = re.compile(r"(<\?xml[^>]*>)?\s*<(!doctype\s+html|html|table)\b", re.IGNORECASE)

_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def is_xml(start: bytes, request: Request, extension: str) -> bool:
    """Not every text that starts with < is: some CSV headers look like <DATE>,<OPEN>."""
    text = start.decode(_marked(start) or "latin-1", "ignore").lstrip()
    if not text.startswith("<") or request.settings.format:
        return False
    if _HTML.match(text) and extension != "xml" and not request.settings.records:
        raise BadInput(f"{request.name} is HTML. Save its table as CSV or as a workbook.")
    is_said = extension == "xml" or request.settings.records
    return bool(is_said or re.search(r"^<[?!]|[</]/?>|</|xmlns", text))


def read_xml(stream: BinaryIO, start: bytes, request: Request) -> Sheet:
    document = _Document(stream, _encoding(start, request), request)
    records = document.records()
    # The first record shows the elements around it.
    first = next(records, None)
    heading, ending = document.wrapping
    form = Form(format="xml", heading=heading, ending=ending)
    return Sheet(form, _blocks(chain([first], records), request) if first else iter(()))


def _marked(start: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def _encoding(start: bytes, request: Request) -> str:
    declared = _DECLARED.match(start)
    if _marked(start) or not declared:
        return _marked(start) or request.settings.encoding
    name = declared[1].decode()
    try:
        # .NET often declares UTF-16 in a file that it then saves as UTF-8.
        return name if "<?xml".encode(name) == b"<?xml" else request.settings.encoding
    except (LookupError, UnicodeError):
        raise BadInput(f"{request.name} declares the unknown encoding {shown(name)}.") from None


class _Record(NamedTuple):
    line: int
    element: Element
    # How much of the file had been read when it was found.
    offset: int


class _Document:
    def __init__(self, stream: BinaryIO, encoding: str, request: Request) -> None:
        self._text = io.TextIOWrapper(stream, encoding, newline="")
        self._name, self._encoding = request.name, encoding
        self._wanted = re.sub(r"[^.]*:", "", request.settings.records or "")
        # The open elements above a record: each one's path, start tag and end tag.
        self._above: list[tuple[str, str, str]] = []
        self._paths = Counter[str]()
        self._found: list[_Record] = []
        self._builder = TreeBuilder()
        self._depth = self._line = self._fed = self._record_start = 0
        # What a file of rejected records has before and after them.
        self.wrapping = "", ""
        # Without namespaces, which names leave out, and without a handler that could fetch.
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._refuse_declarations
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end

    def records(self) -> Iterator[_Record]:
        first = self._read()
        declaration = _DECLARATION.match(first)
        assert declaration, "It matches the empty text."
        piece = _STANDALONE + "\n" * declaration[0].count("\n") + first[declaration.end() :]
        while piece:
            following = self._read()
            self._feed(piece if following else piece.rstrip("\x1a\r\n"), is_last=not following)
            yield from self._found
            self._found, piece = [], following
            if not self._wanted and self._fed > _BLOCK_CHARACTERS:
                break
        if not self._line and not self._is_empty_list():
            self._refuse_path()

    def _read(self) -> str:
        try:
            return self._text.read(_PIECE_CHARACTERS)
        except UnicodeError:
            raise BadInput(
                f"{self._name} is not {self._encoding} text. Its XML declaration, or without one "
                "read.encoding, must name what it was saved in, such as windows-1252."
            ) from None

    def _feed(self, piece: str, *, is_last: bool) -> None:
        self._fed += len(piece.encode())
        try:
            self._parser.Parse(piece, is_last)
        except expat.ExpatError as error:
            why = expat.ErrorString(error.code)
            if "entity" in why:
                why += ". No entity is expanded, so write the character itself"
            elif why.startswith(("no element", "unclosed")):
                why = "it ends inside an element, so it may have been cut short"
            raise BadInput(f"{self._name} line {error.lineno} is not valid XML: {why}.") from None
        start = self._record_start if self._depth else self._parser.CurrentByteIndex
        if self._fed - start > MAX_ROW_BYTES:
            raise BadInput(
                f"{self._name} line {self._line or 1}: a record or a tag is over "
                f"{MAX_ROW_BYTES:,} bytes long. Is read.records the path of the repeated element?"
            )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._depth + len(self._above) >= MAX_NESTING:
            line = self._parser.CurrentLineNumber
            raise BadInput(f"{self._name} line {line} is nested over {MAX_NESTING} levels deep.")
        if not self._depth:
            name = local_name(tag)
            path = f"{self._above[-1][0]}.{name}" if self._above else name
            if path != self._wanted:
                return self._pass(path, tag, attributes)
            self._begin_record()
        self._depth += 1
        self._builder.start(tag, attributes)

    def _pass(self, path: str, tag: str, attributes: dict[str, str]) -> None:
        if len(self._paths) < _MAX_PATHS or path in self._paths:
            self._paths[path] += 1
        spaces = (f" {k}={quoteattr(v)}" for k, v in attributes.items() if k.startswith("xmlns"))
        self._above.append((path, f"<{tag}{''.join(spaces)}>\n", f"</{tag}>\n"))

    def _begin_record(self) -> None:
        if not self._line:
            starts, ends = ([each[part] for each in self._above] for part in (1, 2))
            declaration = '<?xml version="1.0" encoding="UTF-8"?>\n'
            self.wrapping = "".join([declaration, *starts]), "".join(reversed(ends))
        # Records that share a line still need an order, which a merge goes by.
        self._line = max(self._parser.CurrentLineNumber, self._line + 1)
        self._record_start, self._builder = self._parser.CurrentByteIndex, TreeBuilder()
        self._parser.CharacterDataHandler = self._builder.data

    def _end(self, tag: str) -> None:
        if not self._depth:
            self._above.pop()
            return
        self._depth -= 1
        element = self._builder.end(tag)
        if not self._depth:
            self._parser.CharacterDataHandler = None
            self._found.append(_Record(self._line, element, self._fed))

    def _refuse_declarations(self, name: str, system: object, public: object, has_own: int) -> None:
        # Not only entities: an attribute's default can swell a small file too.
        if has_own:
            raise BadInput(
                f"{self._name}: its DOCTYPE declares things, such as entities, and no entity is "
                "expanded or fetched. Upload it without."
            )

    def _is_empty_list(self) -> bool:
        """XML has no empty list: the parent of the records is there, with nothing in it."""
        parent = self._wanted.rpartition(".")[0]
        return parent in self._paths and not any(p.startswith(f"{parent}.") for p in self._paths)

    def _refuse_path(self) -> NoReturn:
        paths = self._paths
        parents = {path.rpartition(".")[0] for path in paths}
        # Of the elements that occur most often and have others in them, the outermost.
        likely = max(
            [path for path in paths if paths[path] > 1 and paths[path.rpartition(".")[0]] < 2]
            or [path for path in paths if "." in path and path in parents][-1:]
            or paths,
            key=lambda path: (paths[path], path in parents),
        )
        what = f'has no element at "{self._wanted}"' if self._wanted else "is XML"
        raise BadInput(
            f"{self._name} {what}. Set read.records to the path of the element that is repeated "
            f"for each row, such as {likely:.300}."
        )


def _blocks(records: Iterator[_Record], request: Request) -> Iterator[Block]:
    # The keys that have held several values, or attributes, in any record so far.
    nested: set[str] = set()
    batch, start = _Batch(request, nested), 0
    for record in records:
        batch.add(record)
        if record.offset - start > _BLOCK_CHARACTERS or batch.cells > BLOCK_CELLS:
            yield batch.block()
            batch, start = _Batch(request, nested), record.offset
    if batch.elements:
        yield batch.block()


class _Batch:
    def __init__(self, request: Request, nested: set[str]) -> None:
        self._request, self._nested = request, nested
        self.elements: dict[int, Element] = {}
        self._headers: dict[str, str] = {}
        self._rows: dict[int, dict[str, Any]] = {}
        self._faults: list[Fault] = []

    @property
    def cells(self) -> int:
        return len(self.elements) * len(self._headers)

    def add(self, record: _Record) -> None:
        line, element, _ = record
        self.elements[line] = element
        value = value_of(element, self._request.settings.lists)
        if not isinstance(value, dict):
            value = {local_name(element.tag): value} if value and value.strip() else {}
        row = {key.casefold(): inner for key, inner in value.items()}
        if len(row) < len(value):
            reason = "the record has two names that differ only in case, and mean one column."
            self._faults.append(Fault(line, None, _written(element), reason))
        elif row:
            self._rows[line] = row
            if not row.keys() <= self._headers.keys():
                self._headers |= {
                    k.casefold(): k for k in value if k.casefold() not in self._headers
                }
                check_width(self._request.name, len(self._headers))

    def block(self) -> Block:
        columns = [self._column(key, header) for key, header in self._headers.items()]
        elements = self.elements
        return Block(
            list(self._headers.values()),
            text_cells([texts for texts, _ in columns], list(self._rows)),
            lambda line: _written(elements[line]),
            cell_kinds([kinds for _, kinds in columns]),
            self._faults,
        )

    def _column(self, key: str, header: str) -> tuple[list[str | None], list[Cell | None]]:
        values = [row.get(key) for row in self._rows.values()]
        if {dict, list} & {*map(type, values)} or self._request.holds_json(header):
            self._nested.add(key)
        if key not in self._nested:
            return values, []
        # An element with one plain value, where others have more, is a string and not JSON text.
        kinds = [_kind(value) for value in values]
        texts = [
            None if kind is None else value if isinstance(value, str) else _json(value)
            for value, kind in zip(values, kinds, strict=True)
        ]
        return texts, kinds


def _kind(value: Any) -> Cell | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    is_plain = isinstance(value, str) and not value.lstrip().startswith(("{", "["))
    return Cell.STRING if is_plain else Cell.NESTED


def _written(element: Element) -> str:
    # A parser would turn a bare carriage return into a line feed.
    return tostring(element, "unicode").replace("\r", "&#13;")
