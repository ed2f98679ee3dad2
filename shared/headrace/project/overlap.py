"""Which of many patterns have a name in common with another, without trying each."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Token:
    """One character of a name, or any number of them."""

    # Those that it can be or, if `is_negated`, cannot be.
    characters: frozenset[str]
    is_negated: bool = False
    repeats: bool = False
    # A name may pass over this many tokens, from this one on.
    may_skip: int = 1

    def meets(self, other: "Token") -> bool:
        if self.is_negated:
            return other.is_negated or bool(other.characters - self.characters)
        return other.meets(self) if other.is_negated else bool(self.characters & other.characters)


@dataclass(eq=False)
class _Node:
    """The position after some tokens, in all the patterns that begin with them."""

    # The last of those tokens, if it may match again.
    loop: Token | None = None
    children: dict[Token, "_Node"] = field(default_factory=dict)
    # Those that a name reaches from here without a character.
    skips: set["_Node"] = field(default_factory=set)
    # Of the patterns that end here.
    labels: list[str] = field(default_factory=list)


class PatternTree:
    """A search leaves a branch at the first character that cannot fit."""

    def __init__(self) -> None:
        self._root = _Node()

    def add(self, pattern: Sequence[Token], label: str) -> None:
        path = [self._root]
        for token in pattern:
            child = _Node(loop=token if token.repeats else None)
            path.append(path[-1].children.setdefault(token, child))
        for at, token in enumerate(pattern):
            if token.repeats:
                path[at].skips |= {path[at + 1], path[at + token.may_skip]}
        path[-1].labels.append(label)

    def overlapping(self, pattern: Sequence[Token]) -> set[str]:
        """A search of the pairs of positions that one name can reach."""
        reached, waiting = {(0, self._root)}, [(0, self._root)]
        while waiting:
            at, node = waiting.pop()
            moves = {(at, skipped) for skipped in node.skips}
            if at < len(pattern):
                token = pattern[at]
                if token.repeats:
                    moves |= {(at + 1, node), (at + token.may_skip, node)}
                after = at + (not token.repeats)
                moves |= {(after, to) for by, to in node.children.items() if token.meets(by)}
                if node.loop and token.meets(node.loop):
                    moves.add((after, node))
            waiting += moves - reached
            reached |= moves
        return {label for at, node in reached if at == len(pattern) for label in node.labels}


def overlap(one: Sequence[Token], other: Sequence[Token]) -> bool:
    """Whether some name fits both."""
    tree = PatternTree()
    tree.add(other, "")
    return bool(tree.overlapping(one))
