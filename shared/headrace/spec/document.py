"""A YAML file as plain data that remembers its lines, and the problems found in it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scanner import Scanner

from headrace.manifest.plan import Location, find_all
from headrace.spec.base import Model, describe

MAX_BYTES = 5_000_000
MAX_VALUES = 500_000  # aliases can make a small file expand without end
MAX_DEPTH = 100
_TOO_DEEP = f"it is nested too deeply: over {MAX_DEPTH} levels, or an alias contains itself."
_TAG = "tag:yaml.org,2002:"
_COMMA = "Inside { }, a comma ends a value, so put quotes around text that has one."
_NO_BREAK_SPACE = "this line has a no-break space, as copied text may. Type a space in its place."


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str
    is_warning: bool = False
    # The setting that it is about.
    location: Location = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'warning: ' if self.is_warning else ''}{self.message}"


class _Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


class _Scanner(Scanner):
    """It reads far ahead of the parser's own limit, and slows down with each open bracket."""

    def fetch_flow_collection_start(self, *arguments: Any, **options: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise _Unreadable(self.reader.line + 1, _TOO_DEEP)
        super().fetch_flow_collection_start(*arguments, **options)


def _explained(error: MarkedYAMLError, text: str) -> _Unreadable:
    line, problem = error.problem_mark.line + 1, error.problem
    advice = "Check the indentation, and put quotes around text with { } : or *."
    if spaced := re.search(r"^[ -]*(\w+:)?\xa0", text, re.MULTILINE):
        return _Unreadable(text.count("\n", 0, spaced.start()) + 1, _NO_BREAK_SPACE)
    if "another document" in problem:
        return _Unreadable(line, "a file holds one document. Remove this ---, or split the file.")
    if "\\t" in problem:
        advice = "Indent with spaces, not tabs."
    elif "quoted scalar" in (error.context or ""):
        line = error.context_mark.line + 1
        advice = "Close the quotes, and put text that has a \\ into single ones."
    return _Unreadable(line, f"this is not valid YAML: {problem}. {advice}")


def _is_exact(value: float, written: str) -> bool:
    """A float has only some 15 digits, and a record would hold .nan and .inf as null."""
    return math.isfinite(value) and Decimal(repr(value)) == Decimal(written.replace("_", ""))


def _is_typed_number(location: Location) -> bool:
    """Whether the setting reads it as a quantity, so that 0.50 and 0.5 are alike."""
    match location:
        case ("params", _, "default") | ("steps", _, "load", "columns", _, "min" | "max"):
            return True
        case ("environments", _, "pipelines", _, *patched):
            return _is_typed_number(tuple(patched))
    return False


def _kind(node: Node) -> str:
    return str(node.tag).removeprefix(_TAG)


def _joined(text: str) -> str:
    """JSON escapes an emoji as two halves, which the parser leaves apart."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le")


class Document:
    def __init__(self, root: Path, name: str, text: str | None = None) -> None:
        """Read the project file of that name, or else take `text` as its content."""
        self.name = name
        self.problems: list[Problem] = []
        self._lines: dict[Location, int] = {(): 1}
        # An alias repeats its anchor's nodes.
        self._warned: set[Node] = set()
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Scanner, self._yaml.max_depth = _Scanner, MAX_DEPTH
        self.data: dict[str, Any] | None = None
        try:
            self._text = self._read(root / name) if text is None else text
            self.data = self._parse()
        except _Unreadable as error:
            self.problems.append(Problem(name, error.line, error.message))

    @property
    def has_errors(self) -> bool:
        return any(not problem.is_warning for problem in self.problems)

    def report(self, location: Sequence[str | int], message: str, *, warn: bool = False) -> None:
        self.problems += (self.problem(location, line, warn=warn) for line in message.splitlines())

    def problem(self, location: Sequence[str | int], message: str, *, warn: bool) -> Problem:
        known = tuple(location)
        while known not in self._lines:
            known = known[:-1]
        where = f"{'.'.join(map(str, known))}: " if known else ""
        return Problem(self.name, self._lines[known], where + message, warn, known)

    def replace_data(self, data: dict[str, Any]) -> None:
        """A setting that the file does not have gets the line of the one around it."""
        self.data = data
        for location, _ in find_all(object, data):
            self._lines.setdefault(location, self._lines[location[:-1]])

    def validate[M: BaseModel](
        self, model: type[M], data: object, at: Location = (), context: object = None
    ) -> M | None:
        try:
            valid = model.model_validate(data, context=context)
        except ValidationError as error:
            for details in error.errors():
                location, message = describe(details)
                self.report((*at, *location), message)
            return None
        for change in valid.changed_values(data) if isinstance(valid, Model) else ():
            self.report((*at, *change.location), str(change), warn=True)
        return valid

    def _read(self, path: Path) -> str:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise _Unreadable(1, f"the file is over {MAX_BYTES:,} bytes. Split it.")
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise _Unreadable(1, "the file is not UTF-8. Save it in that encoding.") from None
        except OSError as error:
            raise _Unreadable(1, f"the file cannot be read: {error.strerror}.") from None

    def _parse(self) -> dict[str, Any]:
        try:
            node = self._yaml.compose(self._text)
            data = self._plain(node, ()) if node else None
        except MaxDepthExceededError as error:
            raise _Unreadable(error.problem_mark.line + 1, _TOO_DEEP) from None
        except MarkedYAMLError as error:
            raise _explained(error, self._text) from None
        except (YAMLError, ValueError, AssertionError) as error:
            raise _Unreadable(1, f"this is not valid YAML: {error}".splitlines()[0]) from None
        if not isinstance(data, dict):
            raise _Unreadable(1, "expected `key: value` lines.")
        return data

    def _plain(self, node: Node, location: Location) -> Any:
        line = node.start_mark.line + 1
        self._lines.setdefault(location, line)
        if len(location) > MAX_DEPTH:
            raise _Unreadable(line, _TOO_DEEP)
        if len(self._lines) > MAX_VALUES:
            raise _Unreadable(line, f"it expands to over {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(node, MappingNode):
            return self._mapping(node, location)
        if isinstance(node, SequenceNode):
            return [self._plain(child, (*location, i)) for i, child in enumerate(node.value)]
        try:
            return self._scalar(node, location)
        except (ValueError, KeyError, ArithmeticError):
            message = f"{node.value!r:.60} is no {_kind(node)}. Check its tag and its \\ escapes."
            raise _Unreadable(line, message) from None

    def _scalar(self, node: Node, location: Location) -> Any:
        kind = _kind(node)
        # 007, +6221 and 2026-03-01 stay as they were typed: a setting for a number reads them.
        is_code = kind == "int" and not re.fullmatch(r"-?(0|[1-9][0-9_]*)", node.value)
        if kind in ("str", "timestamp", "value", "merge") or is_code:
            return _joined(node.value)
        if kind not in ("int", "float", "bool", "null"):
            message = f"the tag {node.tag} is not known. Put quotes around the text."
            raise _Unreadable(node.start_mark.line + 1, message)
        value = self._yaml.constructor.construct_object(node)
        if kind == "float" and not _is_exact(value, node.value):
            return node.value
        if kind in ("int", "float") and not _is_typed_number(location):
            self._warn_if_rewritten(node, value, location)
        return value

    def _warn_if_rewritten(self, node: Node, value: float, location: Location) -> None:
        """1.10 may be a version, and 2026_03 or 12e3 a code. 1_000 is plainly a number."""
        if node.value not in (str(value), f"{value:_}") and node not in self._warned:
            self._warned.add(node)
            message = (
                f"YAML reads {node.value:.60} as the number {value}. "
                f'Write "{node.value:.60}" in quotes to keep it as text, or else write {value}.'
            )
            self.report(location, message, warn=True)

    def _mapping(self, node: MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[Node] = []
        strays: list[str] = []
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise _Unreadable(line, 'a template needs quotes around it: "{{ ... }}".')
            if key.value.startswith("\xa0"):
                raise _Unreadable(line, _NO_BREAK_SPACE)
            # An alias has the position of its anchor, which lies before the key.
            start, end = key.end_mark.index, value.end_mark.index
            if node.flow_style and start <= end and ":" not in self._text[start:end]:
                strays.append(key.value)
            elif key.tag == f"{_TAG}merge":
                merged += value.value if isinstance(value, SequenceNode) else [value]
            elif key.value in own:
                message = f'"{key.value}" appears twice. Remove or rename one.'
                self.problems.append(Problem(self.name, line, message))
            else:
                name = _joined(key.value)
                self._lines.setdefault((*location, name), line)
                own[name] = self._plain(value, (*location, name))
        if strays:
            advice = "Put a space after its colon." if ":" in strays[0] else _COMMA
            self.report(location, f'"{strays[0]:.60}" is not `key: value`. {advice}')
        for position, source in enumerate(merged):
            # Under a location of its own, so that every expansion counts towards the limit.
            inherited = self._plain(source, (*location, f"<<{position}"))
            if not isinstance(inherited, dict):
                raise _Unreadable(source.start_mark.line + 1, "<< takes a mapping.")
            own |= {key: value for key, value in inherited.items() if key not in own}
        return own
