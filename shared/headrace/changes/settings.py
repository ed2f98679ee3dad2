"""The differences between two sets of settings, and those of their columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from headrace.changes.version import Settings, Sql
from headrace.files.names import column_name
from headrace.manifest.plan import Location
from headrace.manifest.templates import parsed
from headrace.steps.queries import code_only


@dataclass(frozen=True)
class Difference:
    at: Location
    action: Literal["added", "removed", "changed", "renamed"]
    before: Any
    after: Any


def differences(before: Any, after: Any, at: Location = ()) -> Iterator[Difference]:
    if at == ("load",) and _are(dict, before, after):
        yield from _of_loads(before, after)
    elif _are(dict, before, after):
        yield from _of_maps(before, after, at)
    elif _are(list, before, after) and len(before) == len(after) and _are(dict, *before, *after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*at, index))
    elif not _is_same(before, after):
        yield Difference(
            at,
            "added" if before is None else "removed" if after is None else "changed",
            before,
            after,
        )


def _of_maps(before: Settings, after: Settings, at: Location) -> Iterator[Difference]:
    for key in before | after:
        yield from differences(before.get(key), after.get(key), (*at, key))


def _of_loads(before: Settings, after: Settings) -> Iterator[Difference]:
    old, new, at = before.get("columns"), after.get("columns"), ("load", "columns")
    if isinstance(old, dict) and isinstance(new, dict):
        renames = {was: name for name in new if (was := _former_name(name, old, new))}
        yield from (Difference((*at, now), "renamed", was, now) for was, now in renames.items())
        old = {renames.get(name, name): column for name, column in old.items()}
        read = after.get("read")
        # Where a file has no header, its fields are the columns in their order.
        if isinstance(read, dict) and (read.get("header") is False or read.get("widths")):
            kept = [name for name in old if name in new]
            if kept != list(new)[: len(kept)] or kept != list(old)[: len(kept)]:
                yield Difference(at, "changed", list(old), list(new))
        for name in renames.values():
            if isinstance(old[name], dict):
                old[name] = old[name] | {"renamed_from": new[name]["renamed_from"]}
        before = before | {"columns": old}
    yield from _of_maps(before, after, ("load",))


def _former_name(name: str, old: Settings, new: Settings) -> str | None:
    given = new[name].get("renamed_from") if isinstance(new[name], dict) else None
    listed = given if isinstance(given, list) else [given]
    names = (column_name(str(each)) for each in listed if each)
    return next((was for was in names if was in old and was not in new and name not in old), None)


def _is_same(before: Any, after: Any) -> bool:
    if _are(Sql, before, after):
        return _words(before) == _words(after)
    if _are(str, before, after):
        return parsed(before) == parsed(after)
    if _are(list, before, after):
        return len(before) == len(after) and not any(
            next(differences(*pair), None) for pair in zip(before, after, strict=True)
        )
    # To Python, true is 1.
    return bool(before == after) and isinstance(before, bool) == isinstance(after, bool)


def _words(sql: str) -> tuple[list[str], list[str]]:
    """Those of the whole text, and those that run, in which the spaces of a string count."""
    code = re.finditer(r"\S+", code_only(sql))
    return sql.split(), [sql[word.start() : word.end()] for word in code]


def _are(kind: type, *values: object) -> bool:
    return all(isinstance(value, kind) for value in values)
