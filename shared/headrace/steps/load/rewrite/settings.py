"""The settings with which an earlier upload is read again."""

from collections.abc import Mapping
from typing import Any

from headrace.state.ledger import renames_in

type Settings = Mapping[str, Any]

# What says how the table holds a column, rather than how a file wrote it.
_OF_THE_TABLE = ("type", "drop", "hash")
_OF_THE_FILE = ("read", "columns", "new_columns", "max_rejected")


def as_first_read(then: Settings, now: Settings, renames: Mapping[str, str]) -> dict[str, Any]:
    """A file gives what it gave, in the table's columns as they are now."""
    current, renames = now.get("columns", {}), {**renames, **renames_in(now)}
    columns = {}
    for name, column in then.get("columns", {}).items():
        new = latest_name(name, renames)
        is_changed = new in current and any(
            current[new].get(key) != column.get(key) for key in _OF_THE_TABLE
        )
        columns[new] = current[new] if is_changed else column
    is_open = all(
        column.keys() & {"value", "drop", "hash"} for column in then.get("columns", {}).values()
    )
    formers = {old: latest_name(old, renames) for old in renames}
    for name, column in current.items():
        if name in formers.values() or column.get("drop") or column.get("hash"):
            columns.setdefault(name, column)
    for old, new in formers.items():
        if new in columns and "value" not in columns[new]:
            columns[new] = {**columns[new], "aliases": [*columns[new].get("aliases", ()), old]}
    settings = {key: value for key, value in now.items() if key not in _OF_THE_FILE}
    settings |= {key: then[key] for key in _OF_THE_FILE if key in then} | {"columns": columns}
    return {"new_columns": "add", **settings} if is_open else settings


def for_a_fix(then: Settings, now: Settings) -> dict[str, Any]:
    """A mended rule counts, as in a retry. But the file is still written as it was."""
    written = {key: value for key, value in then.get("read", {}).items() if key != "null_values"}
    columns = dict(now.get("columns", {}))
    for name, column in then.get("columns", {}).items():
        if name in columns and "formats" in column and column["type"] == columns[name].get("type"):
            formats = dict.fromkeys([*column["formats"], *columns[name].get("formats", ())])
            columns[name] = {**columns[name], "formats": list(formats)}
    return {**now, "columns": columns, "read": now.get("read", {}) | written}


def latest_name(name: str, renames: Mapping[str, str]) -> str:
    seen = {name}
    while (new := renames.get(name, name)) not in seen:
        seen.add(name := new)
    return name
