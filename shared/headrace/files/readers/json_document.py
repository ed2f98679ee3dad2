"""Finding the records of a JSON document, without ever holding all of it."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from headrace.core.errors import BadInput
from headrace.files.limits import MAX_NESTING
from headrace.files.readers.base import Text
from headrace.files.values.formats import Unfit
from headrace.files.values.nested import TOO_DEEP, unique_keys

# A record's line, its text, and its value or else an Unfit.
type JsonRecord = tuple[int, str, Any]

# Numbers stay the text that they were, so that none passes through a float.
_NUMBERS: dict[str, Any] = dict.fromkeys(
    ("parse_int", "parse_float", "parse_constant"), msgspec.Raw
)
DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, **_NUMBERS)
_LENIENT = json.JSONDecoder(**_NUMBERS)
_FILLED = re.compile(r"[^ \t\r\n]|\Z")


class Document:
    """A fault in the syntax fails the file, since nothing shows where the next record starts."""

    def __init__(self, text: Text, name: str) -> None:
        self._text, self._name = text, name
        self._piece, self._at = "", 0
        # How much of the piece `_line` has counted, and the line of the last record.
        self._line, self._counted, self._previous = text.line, 0, 0
        self.has_path = False

    def records(self, path: str = "") -> Iterator[JsonRecord]:
        """Of an array, or of a series of objects. With a path, those that are found there."""
        is_array = self._peek() == "["
        while self._peek():
            yield from self._under(path, 0) if path or is_array else [self._record()]
            if is_array and self._peek():
                self._refuse("expected the end of the file")

    def _under(self, path: str, depth: int) -> Iterator[JsonRecord]:
        mark = self._peek()
        if depth > MAX_NESTING:
            raise BadInput(f"{self._name} line {self._here()} {TOO_DEEP}")
        if not path:
            self.has_path = True
            if mark == "[":
                yield from (self._record() for _ in self._inside("]"))
            elif (record := self._record())[2] is not None:
                yield record
        elif mark == "[":
            for _ in self._inside("]"):
                yield from self._under(path, depth + 1)
        elif mark == "{":
            for key in self._keys():
                if path == key or path.startswith(f"{key}."):
                    yield from self._under(path[len(key) + 1 :], depth + 1)
                else:
                    self._pass()
        else:
            self._value()

    def _pass(self) -> None:
        """An element at a time, since what stands beside the records may be as large."""
        if (mark := self._peek()) in ("[", "{"):
            for _ in self._inside("]") if mark == "[" else self._keys():
                self._value()
        else:
            self._value()

    def _keys(self) -> Iterator[str]:
        for _ in self._inside("}"):
            key = self._value()[1] if self._peek() == '"' else None
            if key is None or self._peek() != ":":
                self._refuse("expected a key in quotes, and a colon")
            self._at += 1
            yield key

    def _inside(self, closing: str) -> Iterator[None]:
        """Stop at each element of the array or the object that opens here."""
        self._at += 1
        mark = self._peek()
        while mark != closing:
            if not mark:
                what = "array" if closing == "]" else "object"
                raise BadInput(
                    f"{self._name} is not valid JSON: its {what} is never closed. Was it cut short?"
                )
            yield
            if (mark := self._peek()) == ",":
                self._at += 1
                mark = self._peek() and mark
            elif mark not in (closing, ""):
                self._refuse(f"expected , or {closing}")
        self._at += 1

    def _record(self) -> JsonRecord:
        self._peek()
        # Records that share a line still need an order, which a merge goes by.
        self._previous = max(self._here(), self._previous + 1)
        return self._previous, *self._value()

    def _value(self) -> tuple[str, Any]:
        self._peek()
        while True:
            piece, at = self._piece, self._at
            try:
                value, end = _next_value(piece, at)
                if end < len(piece) - 2 * (piece[end - 1] not in '"]}') or self._text.is_at_end:
                    self._at = end
                    return piece[at:end], value
            except json.JSONDecodeError as error:
                is_cut_off = "Unterminated" in error.msg or error.pos > len(piece) - 16
                if self._text.is_at_end or not is_cut_off:
                    self._at = error.pos
                    self._refuse(error.msg.lower())
            except RecursionError:
                raise BadInput(f"{self._name} line {self._here()} {TOO_DEEP}") from None
            self._read_on()

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end of the file."""
        while True:
            found = _FILLED.search(self._piece, self._at)
            assert found, "It matches at the end."
            self._at = found.start()
            if found[0] or not self._read_on():
                return found[0]

    def _read_on(self) -> bool:
        text = self._text
        if self._piece:
            text.give_back(self._piece[self._at :].encode(), self._here() - text.line)
        self._piece, self._at, self._counted = text.take(whole_lines=False).decode(), 0, 0
        return bool(self._piece)

    def _here(self) -> int:
        self._line += self._piece.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _refuse(self, why: str) -> NoReturn:
        raise BadInput(f"{self._name} line {self._here()} is not valid JSON: {why}.") from None


def _next_value(piece: str, at: int) -> tuple[Any, int]:
    try:
        return DECODER.raw_decode(piece, at)
    except Unfit as unfit:
        return unfit, _LENIENT.raw_decode(piece, at)[1]
