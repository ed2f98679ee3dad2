"""The bodies of a file of events, as JSON records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

import msgspec
import polars as pl

from headrace.files.events import Event, events_in
from headrace.files.limits import MAX_NAME_LENGTH
from headrace.files.names import EVENT_FIELDS, SOURCE_LINE, column_name
from headrace.files.readers.base import Block, Request, Sheet
from headrace.files.readers.json_document import JsonRecord
from headrace.files.readers.records import blocks_of_records, decoded
from headrace.files.rejects import Form
from headrace.files.values.bulk import DTYPES
from headrace.files.values.formats import Unfit
from headrace.ports.publisher import ID_ATTRIBUTE


def read_events(stream: BinaryIO, request: Request, duplicates: Collection[int]) -> Sheet:
    """`duplicates` are the lines of the events that have come before."""
    taken: list[tuple[int, Event]] = []
    owners: dict[str, str] = {}

    def records() -> Iterator[JsonRecord]:
        for line, event in events_in(stream, request.name):
            if line not in duplicates:
                taken.append((line, event._replace(data=b"")))
                yield _named_apart(_record(line, event.data), owners)

    def blocks() -> Iterator[Block]:
        for block in blocks_of_records(records(), request.name):
            yield replace(block, events=event_columns(taken))
            taken.clear()

    return Sheet(Form(format="json"), blocks())


def event_columns(events: Sequence[tuple[int, Event]]) -> pl.DataFrame:
    """EVENT_FIELDS, by SOURCE_LINE."""
    rows = [(line, event.id, event.publish_time, _attributes(event)) for line, event in events]
    schema = {SOURCE_LINE: pl.Int64} | {field.name: DTYPES[field.type] for field in EVENT_FIELDS}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _attributes(event: Event) -> str:
    own = {name: value for name, value in event.attributes.items() if name != ID_ATTRIBUTE}
    return msgspec.json.encode(own).decode()


def _record(line: int, body: bytes) -> JsonRecord:
    try:
        text = body.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return line, body.decode(errors="backslashreplace"), Unfit("is not JSON: it is not UTF-8.")
    # A blank line would be missing from the file of a fix.
    return line, text or "(empty)", decoded(text)


def _named_apart(record: JsonRecord, owners: dict[str, str]) -> JsonRecord:
    """A key that can be no column refuses a file. Of a batch, it must cost only its own event."""
    line, text, value = record
    for key in value if isinstance(value, dict) else ():
        name, plain = column_name(key), key.strip().casefold()
        if len(name) > MAX_NAME_LENGTH:
            return line, text, Unfit(f"has a key of over {MAX_NAME_LENGTH} characters.")
        if name and owners.setdefault(name, plain) != plain:
            return line, text, Unfit("has a key that an earlier event spells in another way.")
    return record
