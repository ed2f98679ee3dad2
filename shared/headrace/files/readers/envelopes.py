"""Telling an object that only wraps a list of records from one that is a record itself."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from headrace.core.errors import BadInput
from headrace.files.readers.base import Request

type _Path = tuple[str, ...]

# The words with which a reply or an export speaks of itself.
_ABOUT_ITSELF = frozenset(
    [
        "after",
        "api",
        "at",
        "attributes",
        "before",
        "code",
        "context",
        "continuation",
        "count",
        "created",
        "crs",
        "current",
        "cursor",
        "date",
        "description",
        "elapsed",
        "end",
        "error",
        "errors",
        "etag",
        "export",
        "exported",
        "extracted",
        "first",
        "from",
        "generated",
        "has",
        "header",
        "href",
        "id",
        "in",
        "incomplete",
        "index",
        "info",
        "is",
        "item",
        "items",
        "jsonrpc",
        "kind",
        "last",
        "limit",
        "link",
        "links",
        "max",
        "message",
        "meta",
        "metadata",
        "more",
        "ms",
        "next",
        "num",
        "number",
        "object",
        "odata",
        "of",
        "offset",
        "ok",
        "on",
        "out",
        "page",
        "pages",
        "pagination",
        "paging",
        "per",
        "prev",
        "previous",
        "query",
        "record",
        "records",
        "request",
        "response",
        "result",
        "results",
        "row",
        "rows",
        "schema",
        "score",
        "self",
        "shards",
        "size",
        "skip",
        "source",
        "start",
        "status",
        "success",
        "time",
        "timed",
        "timestamp",
        "to",
        "token",
        "took",
        "total",
        "type",
        "updated",
        "url",
        "version",
        "warnings",
    ]
)
# A record's own lists, such as an order's items, have other names.
_LISTS = ("data", "results", "result", "records", "rows", "value", "hits", "features", "entries")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MANY = 50
_DEPTH = 4


def refuse_envelope(head: bytes, request: Request, *, is_whole: bool) -> None:
    """`head` is the start of a file that begins with an object."""
    document = _sole_value(head, is_whole=is_whole)
    if not isinstance(document, dict) or not (path := _longest_list(document)):
        return
    known = [key for key in document if request.is_known(key)]
    if path[0] in known or 0 < request.known <= len(known):
        return
    if not is_whole or _only_wraps(document, path):
        raise BadInput(
            f"{request.name} is one object around a list of records. Set read.records: "
            f"{'.'.join(path):.300} to load those. To load the object itself as one row, declare "
            "its keys as `columns`."
        )


def missing_path(head: bytes, request: Request) -> BadInput:
    path = _longest_list(_sole_value(head, is_whole=False))
    advice = f"Its records seem to be at {'.'.join(path):.300}." if path else "Check that setting."
    return BadInput(
        f"{request.name} has nothing at read.records: {request.settings.records}. {advice}"
    )


def _sole_value(head: bytes, *, is_whole: bool) -> Any:
    text = head.decode(errors="ignore").lstrip()
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text)
        return None if text[end:].strip(" \t\r\n\x1a") else value
    with suppress(ValueError):
        return None if is_whole else from_json(text, allow_partial=True)
    return None


def _longest_list(document: Any) -> _Path:
    return max(_lists(document, ()), default=(0, False, ()))[2]


def _lists(value: Any, path: _Path) -> Iterator[tuple[int, bool, _Path]]:
    if isinstance(value, dict) and len(path) < _DEPTH:
        for key, inner in value.items():
            yield from _lists(inner, (*path, key))
    elif isinstance(value, list) and path and all(isinstance(each, dict) for each in value):
        is_usual = path[-1].lower() in (*_LISTS, "items")
        if value or is_usual:
            yield len(value), is_usual, path


def _only_wraps(document: dict[str, Any], path: _Path) -> bool:
    beside, inner = [], document
    for name in path:
        # Several lists side by side are several tables.
        beside += [key for key, each in inner.items() if key != name and not _are_records(each)]
        inner = inner[name]
    words = [[word.lower() for word in _WORD.findall(key)] for key in beside]
    if any(each[-1:] == ["id"] and "request" not in each for each in words):
        return False
    is_about_itself = all(each and _ABOUT_ITSELF.issuperset(each) for each in words)
    return is_about_itself or path[-1].lower() in _LISTS or len(inner) >= _MANY


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
