"""Messages that were written for YAML, in the terms of a form: at a field, and by its label."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from headrace.project.folder import schemas

LABELS = {
    "name": "Name",
    "description": "Description",
    "table": "Table",
    "mode": "Mode",
    "keys": "Keys",
    "order_by": "Which row wins",
    "partition_by": "Partition by day of",
    "max_rejected": "Bad rows to tolerate",
    "new_columns": "Columns that later files add",
    "bucket": "Bucket",
    "match": "Pattern",
    "date": "Date of the run",
    "encoding": "Encoding",
    "delimiter": "Delimiter",
    "quote": "Quote mark",
    "escape": "Escape mark",
    "header_row": "Header row",
    "footer_rows": "Footer rows",
    "repeated_headers": "Repeated headers",
    "sheet": "Sheet",
    "members": "Files in the archive",
    "records": "Path of the records",
    "widths": "Widths",
    "decimal": "Decimal mark",
    "thousands": "Thousands",
    "date_format": "Date format",
    "null_values": "Texts that mean NULL",
    "timezone": "Time zone",
    "unique": "Unique",
    "not_null": "Never empty",
    "expression": "Condition",
    "query": "Query",
    "schedule": "Schedule",
    "tables": "Tables",
    "to": "Recipients",
    "subject": "Subject",
    "connection": "Mail connection",
    "url": "URL",
    "page_path": "Path of the link or cursor",
    "page_param": "Parameter that asks for a page",
    "page_start": "Number of the first page",
    "auth": "Credentials",
    "paging": "Further pages",
    "auth_name": "Name of the header, parameter or user",
    "secret": "Name of the secret",
    "script": "Command",
    "image": "Container image",
    "topic": "Topic",
    "window": "Window",
    "header": "Header of the signature",
}
# The settings whose fields have other names.
_FIELDS = {
    "paginate": "paging",
    "start": "page_start",
    "next_link": "page_path",
    "cursor": "page_path",
    "param": "page_param",
    "page": "page_param",
    "offset": "page_param",
    "api_key": "auth_name",
    "username": "auth_name",
    "run": "script",
}
_PATH = re.compile(r"^[a-z_]+(?:\.[\w-]+|\[\d+\])*: ")
_SETTING = re.compile(r"`(?:read\.)?([a-z_]+)(?::[^`]*)?`|\bread\.([a-z_]+)|\b(max_rejected)\b")
_ONLY_IN_THE_FILE = "This form has no field for that. You can set it in the saved file."


def field_at(location: Sequence[object], fields: Collection[str]) -> str | None:
    names = (_FIELDS.get(str(key), str(key)) for key in reversed(location))
    return next((name for name in names if name in fields), None)


def field_named_in(message: str, fields: Collection[str]) -> str | None:
    return field_at([_name(found) for found in _SETTING.finditer(message)][::-1], fields)


def in_form_words(message: str, fields: Collection[str]) -> str:
    def label(found: re.Match[str]) -> str:
        field = field_at([_name(found)], fields)
        return f"“{LABELS[field]}”" if field else found[0]

    def is_lacking(found: re.Match[str]) -> bool:
        return _name(found) in _settings() and not field_at([_name(found)], fields)

    sentences = re.split(r"(?<=[.?]\s)", _PATH.sub("", message))
    # The first gives the cause, and the others the ways to mend it.
    cause = _SETTING.sub(lambda each: "a setting" if is_lacking(each) else each[0], sentences[0])
    kept = [cause, *(s for s in sentences[1:] if not any(map(is_lacking, _SETTING.finditer(s))))]
    text = _SETTING.sub(label, "".join(kept)).strip()
    return text if kept == sentences else f"{text} {_ONLY_IN_THE_FILE}".strip()


def _name(found: re.Match[str]) -> str:
    return found[1] or found[2] or found[3]


@functools.cache
def _settings() -> set[str]:
    def within(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            yield from node.get("properties", ())
        for part in node.values() if isinstance(node, dict) else node:
            yield from within(part) if isinstance(part, dict | list) else ()

    return set(within(schemas()["pipeline.json"]))
