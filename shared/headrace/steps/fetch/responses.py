"""From a reply to its records. A JSON value is never parsed, so every digit of it survives."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from email.message import Message
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from headrace.core.errors import BadInput
from headrace.core.logs import redact
from headrace.ports.web import Reply
from headrace.spec.base import nearest, suggest
from headrace.steps.fetch.settings import AS_IT_IS, FetchSettings, Format

_NULL = Raw(b"null")
_FILE_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"PK\x05\x06": "an empty zip archive",
    b"\x1f\x8b": "a gzip file",
    b"PAR1\x15": "a Parquet file",
    b"Obj\x01": "an Avro file",
}
# Lawful inside a JSON string, but some readers of lines would break there.
_LINE_BREAKS = {mark.encode(): b"\\u%04x" % ord(mark) for mark in "\x85\u2028\u2029"}


class Document:
    """A reply of any format, as JSON."""

    def __init__(self, settings: FetchSettings, reply: Reply, url: str) -> None:
        self._settings = settings
        self._is_empty = reply.status == 204
        _refuse_a_file(reply.body)
        header = Message()
        header["Content-Type"] = reply.headers.get("Content-Type", "")
        self._format = settings.format or _format(header.get_content_subtype(), url)
        encoding = settings.encoding or header.get_content_charset()
        try:
            self._root = _NULL if self._is_empty else self._parsed(reply.body, encoding)
            self._top = _members(self._root)
        except (UnicodeError, LookupError):
            raise BadInput(
                f"the reply is not in the encoding {encoding or 'UTF-8'}. Set `encoding`."
            ) from None
        except (ValueError, SyntaxError, RecursionError, csv.Error) as error:
            raise BadInput(
                f"the reply is not {self._format.upper()}: {error}. "
                f"If it is in another format, set `format`. It begins: {excerpt(reply)}"
            ) from None

    def find(self, path: str) -> Raw | None:
        """None if there is nothing at this path, not even null."""
        value, _, rest = self._descend(path)
        return None if rest else value

    def scalar(self, path: str) -> str | None:
        """Text, or a number, true or false as it is written. None for null or nothing."""
        value = bytes(self.find(path) or _NULL)
        if value.startswith((b"{", b"[")):
            inside = suggest("", _members(Raw(value)))
            raise BadInput(f'"{path}" holds several values. Add the one to use. {inside}')
        if value.startswith(b'"'):
            return msgspec.json.decode(value, type=str)
        return None if value == b"null" else value.decode()

    def lines(self) -> list[bytes]:
        path = self._settings.records or ""
        value, keys, rest = self._descend(path)
        if rest:
            if self._is_empty or self._settings.records_optional or self._is_empty_xml(path):
                return []
            raise BadInput(
                f'the reply has no "{path}", the path of `records`. {suggest(rest[0], keys)} '
                "If a page without records looks like this, set `records_optional: true`. "
                f"It begins: {_shortened(bytes(self._root))}"
            )
        text = bytes(value)
        if text.startswith(b"["):
            return [_line(each) for each in msgspec.json.decode(text, type=list[Raw])]
        if text.startswith(b"{") or (self._format == "xml" and text != b"null"):
            return [_line(value)]
        if text == b"null":
            return []
        raise BadInput(f"`records` leads to {_shortened(text)}, and not to a list or an object.")

    def _is_empty_xml(self, path: str) -> bool:
        """XML has no empty list: the parent of the records is there, and they are not."""
        _, keys, rest = self._descend(path)
        is_last = self._format == "xml" and len(rest) == 1 and "." in path
        has_others = any(bytes(value).startswith(b"[") for value in keys.values())
        return is_last and not has_others and not _is_typo(rest[0], keys)

    def _descend(self, path: str) -> tuple[Raw, dict[str, Raw], list[str]]:
        """How far the path leads: the value there, its members, and the rest of the path."""
        value, members, rest = self._root, self._top, path.split(".") if path else []
        while rest:
            # A key may have dots of its own, as "@odata.nextLink" does.
            lengths = (n for n in range(len(rest), 0, -1) if ".".join(rest[:n]) in members)
            if (length := next(lengths, None)) is None:
                break
            value, rest = members[".".join(rest[:length])], rest[length:]
            members = _members(value) if rest else {}
        return value, members, rest

    def _parsed(self, body: bytes, encoding: str | None) -> Raw:
        if self._format == "xml":
            from headrace.steps.fetch.markup import parse_xml

            # Without a word from outside, XML declares its encoding itself.
            source = body.decode(encoding).lstrip() if encoding else body.lstrip()
            return Raw(msgspec.json.encode(parse_xml(source, self._settings.lists)))
        text = body.decode(encoding or "utf-8").removeprefix("\ufeff")
        if self._format == "csv":
            rows = b",".join(map(msgspec.json.encode, _rows(text, self._settings.delimiter)))
            return Raw(b"[%s]" % rows)
        if self._format == "jsonl":
            lines = (line for line in text.split("\n") if line.strip())
            return Raw(b"[%s]" % b",".join(msgspec.json.decode(line, type=Raw) for line in lines))
        return msgspec.json.decode(text, type=Raw)


def _refuse_a_file(body: bytes) -> None:
    """Or it would be taken for text in a wrong encoding."""
    for signature, kind in _FILE_SIGNATURES.items():
        if body.startswith(signature):
            raise BadInput(
                f"the reply is {kind}, and fetch reads only JSON, XML and CSV. {AS_IT_IS}"
            )


def excerpt(reply: Reply) -> str:
    return _shortened(reply.body) or "(nothing)"


def _shortened(data: bytes) -> str:
    # Secrets go first, since half of one would no longer be recognised.
    text = " ".join(redact(data[:100_000].decode(errors="replace")).split())
    return text if len(text) <= 300 else f"{text[:300]}..."


def _format(subtype: str, url: str) -> Format:
    if subtype in ("plain", "octet-stream"):
        subtype = urlsplit(url).path.rpartition(".")[2].lower()
    if subtype.endswith(("ndjson", "jsonl", "jsonlines")):
        return "jsonl"
    if subtype == "xml" or (subtype.endswith("+xml") and subtype != "xhtml+xml"):
        return "xml"
    return "csv" if subtype == "csv" else "json"


def _members(value: Raw) -> dict[str, Raw]:
    match bytes(memoryview(value)[:1]):
        case b"{":
            return msgspec.json.decode(value, type=dict[str, Raw])
        case b"[":
            items = msgspec.json.decode(value, type=list[Raw])
            # A path names the first few, or the last.
            return {str(n): items[n] for n in range(-1, min(len(items), 10))} if items else {}
    return {}


def _is_typo(word: str, keys: dict[str, Raw]) -> bool:
    close = nearest(word, keys)
    return close is not None and bytes(keys[close]).startswith(b"{")


def _line(record: Raw) -> bytes:
    line = msgspec.json.format(record, indent=-1)
    if not line.isascii():
        for mark, escape in _LINE_BREAKS.items():
            line = line.replace(mark, escape)
    return line + b"\n" if line.startswith(b"{") else b'{"value":%s}\n' % line


def _rows(text: str, delimiter: str | None) -> Iterator[dict[str, str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter or ",", strict=True)
    rows = filter(None, reader)
    header = next(rows, [])
    if delimiter is None and len(header) == 1 and set(header[0]) & set(";\t|"):
        raise BadInput(f"the reply's header has no comma: {header[0]!r:.100}. Set `delimiter`.")
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise BadInput(f'the reply has two columns named "{repeated[0]}".')
    for row in rows:
        if len(row) != len(header):
            if len(row) == 1 and row[0].isspace():
                continue
            raise BadInput(
                f"line {reader.line_num} of the reply has {len(row)} values, and its header "
                f"{len(header)}. Check `delimiter`."
            )
        yield dict(zip(header, row, strict=True))
