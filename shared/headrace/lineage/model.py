"""The things that hold or receive data, and the flows between them."""

from dataclasses import dataclass
from typing import Literal

type Kind = Literal["table", "routine", "file", "url", "database", "topic", "mail", "slack", "dag"]


@dataclass(frozen=True, order=True)
class Node:
    kind: Kind
    # In a table's name, a * stands for what only a run knows. Other names keep their templates.
    name: str

    def __str__(self) -> str:
        return self.name if self.kind == "table" else f"{self.kind} {self.name}"


@dataclass(frozen=True, order=True)
class StepName:
    pipeline: str
    step: str
    kind: str

    def __str__(self) -> str:
        return f"{self.pipeline}.{self.step}"


@dataclass(frozen=True)
class Flow:
    """All of `reads` may feed all of `writes`. A step has one for each statement or item."""

    step: StepName
    reads: frozenset[Node] = frozenset()
    writes: frozenset[Node] = frozenset()
    # What cannot be known about it from the project's files, each as a sentence.
    unknown: tuple[str, ...] = ()
    # It is a program's, so that these are only the places to which it has access.
    is_guess: bool = False
    # What the table that it writes must meet.
    checks: tuple[str, ...] = ()
