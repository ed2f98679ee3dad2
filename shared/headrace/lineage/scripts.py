"""The flows of a statement or a script, followed through its temporary tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from headrace.lineage.model import Flow, Node, StepName
from headrace.lineage.names import with_stars
from headrace.project.sql_names import (
    Word,
    in_a_dataset,
    read_in,
    routines_in,
    targets_in,
    words_of,
)

# What these read may reach any later statement, through a variable or a condition.
_STEERING = {"DECLARE", "SET", "IF", "ELSEIF", "CASE", "WHEN", "WHILE", "UNTIL", "FOR", "EXECUTE"}
_OPENING = {"BEGIN", "ELSE", "LOOP", "REPEAT"}
# These follow a verb that writes, and are not what it writes.
_KEYWORDS = {"INTO", "FROM", "SET", "ROW", "VALUES", "FUNCTION", "WHEN", "("}
_DYNAMIC = "EXECUTE IMMEDIATE builds its SQL as it runs, so it may read and write other tables."


def script_flows(step: StepName, sql: str) -> Iterator[Flow]:
    """One for each statement."""
    steering: set[Node] = set()
    temporary: dict[str, set[Node]] = {}
    for words in _statements(sql):
        flow = _flow(step, words)
        names = {_local_name(text) for word, text in words if word != "'"}
        reads = set(flow.reads).union(*(temporary[name] for name in names & temporary.keys()))
        if next((word for word, _ in words if word not in _OPENING), "") in _STEERING:
            steering |= reads
        for target in targets_in(words):
            if not in_a_dataset(target) and target.upper() not in _KEYWORDS:
                temporary.setdefault(_local_name(target), set()).update(reads)
        yield Flow(step, frozenset(reads | steering), flow.writes, flow.unknown)


def _statements(sql: str) -> Iterator[list[Word]]:
    for is_end, group in groupby(words_of(sql), lambda word: word[0] == ";"):
        if is_end:
            continue
        words = list(group)
        kinds = [word for word, _ in words]
        at = kinds.index("IMMEDIATE") + 1 if "IMMEDIATE" in kinds else None
        if at and kinds[at : at + 2] in (["'"], ["'", "USING"], ["'", "INTO"]):
            # Its SQL is one string, and so is known.
            into = [("SET", "SET")] * ("INTO" in kinds[at:])
            yield from ([*into, *inner] for inner in _statements(words[at][1]))
            yield [*words[: at - 2], *words[at + 1 :]]
        else:
            yield words


def _flow(step: StepName, words: Sequence[Word]) -> Flow:
    routines, pairs = routines_in(words), list(pairwise(words))
    verbs = {f"{one} {other}" for (one, _), (other, _) in pairs}

    def node(name: str) -> Node:
        return Node("routine" if name in routines else "table", with_stars(name))

    reads = set(map(node, read_in(words)))
    writes = {node(name) for name in targets_in(words) if in_a_dataset(name)}
    if "RENAME TO" in verbs and len(writes) == 1:
        [renamed] = writes
        reads, writes = {renamed}, {node(f"{renamed.name.rpartition('.')[0]}.{words[-1][1]}")}
    uris = {Node("file", with_stars(text)) for word, text in words if _is_uri(word, text)}
    if verbs & {"EXPORT DATA", "EXPORT MODEL"}:
        writes |= uris
    elif verbs & {"LOAD DATA", "EXTERNAL TABLE"}:
        reads |= uris
    unknown = [_DYNAMIC] * ("EXECUTE IMMEDIATE" in verbs)
    for position, ((word, _), (_, following)) in enumerate(pairs):
        if word == "CALL":
            unknown.append(f"It calls {following}, which may read and write other tables.")
        elif word == "EXTERNAL_QUERY" and position + 2 < len(words):
            reads.add(Node("database", with_stars(words[position + 2][1])))
    return Flow(step, frozenset(reads), frozenset(writes), tuple(unknown))


def _is_uri(word: str, text: str) -> bool:
    return word == "'" and text.startswith("gs://")


def _local_name(text: str) -> str:
    return text.lower().removeprefix("_session.")
