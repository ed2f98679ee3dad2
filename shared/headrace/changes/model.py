"""The result of a comparison. Its fields are those of `diff --json`."""

from typing import Any, Literal

from msgspec import Struct

type Subject = Literal[
    "environment",
    "pipeline",
    "step",
    "trigger",
    "setting",
    "sql",
    "column",
    "table",
    "file",
    "grant",
]


class Change(Struct, frozen=True, kw_only=True):
    subject: Subject
    action: Literal["added", "removed", "changed", "renamed"]
    # The keys that lead to a setting, or the name of what is meant.
    name: str
    # Those in which alone it is so. Empty if it is so in the project as it was asked for.
    environments: tuple[str, ...] = ()
    pipeline: str | None = None
    step: str | None = None
    before: Any = None
    after: Any = None
    dangerous: bool = False
    reason: str | None = None
    # The tables that the affected steps write, those that these feed, and all else that they do.
    tables: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()
    destinations: tuple[str, ...] = ()


class Comparison(Struct, frozen=True, kw_only=True):
    ref: str
    environment: str | None
    changes: list[Change]
    # What could not be compared or followed, each as a sentence.
    notes: list[str]
