"""Outputs that would start the pipeline that wrote them, directly or by way of others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from jinja2 import nodes

from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Pipeline
from headrace.manifest.templates import parsed, pieces
from headrace.spec.document import Document
from headrace.spec.kinds import StepSettings
from headrace.steps import make_step

_SLASH = frozenset("/")


@dataclass(frozen=True)
class _Token:
    """One character of a name, or any number of them."""

    # Those that it can be or, if `is_negated`, cannot be.
    characters: frozenset[str]
    is_negated: bool = False
    repeats: bool = False
    # A name may pass over this many tokens, from this one on.
    may_skip: int = 1

    def meets(self, other: "_Token") -> bool:
        if self.is_negated:
            return other.is_negated or bool(other.characters - self.characters)
        return other.meets(self) if other.is_negated else bool(self.characters & other.characters)


_ANYTHING = [_Token(frozenset(), is_negated=True, repeats=True)]
_STAR = [_Token(_SLASH, is_negated=True, repeats=True)]
_WORD = [_Token(_SLASH, is_negated=True), *_STAR]
_DATE = [_Token(frozenset("0123456789")), _Token(frozenset("0123456789-T:+"), repeats=True)]
# `**/` is anything and a slash, or nothing at all.
_FOLDERS = [_Token(frozenset(), repeats=True, may_skip=3), *_ANYTHING, _Token(_SLASH)]


def _literal(text: str) -> list[_Token]:
    return [_Token(frozenset(character)) for character in text]


def _pattern(match: str) -> list[_Token]:
    """The names that a trigger's `match` takes."""
    pattern, wildcards = compile_pattern(match), {"**/": _FOLDERS, "**": _ANYTHING, "*": _STAR}
    tokens = []
    for position, piece in enumerate(pattern.pieces):
        tokens += wildcards.get(piece, _WORD) if position % 2 else _literal(piece)
    return tokens + [_Token(frozenset({c.lower(), c.upper()})) for c in pattern.extension]


def _pieces(name: str) -> list[nodes.Node]:
    """All from the first statement to the last counts as one piece, which may be anything."""
    found = list(pieces(parsed(name)))
    if statements := [n for n, piece in enumerate(found) if isinstance(piece, nodes.Stmt)]:
        del found[statements[0] : statements[-1]]
    return found


def _output(name: str, pipeline: Pipeline) -> list[_Token]:
    """The names that a setting may become."""
    return [token for piece in _pieces(name) for token in _value(piece, pipeline)]


def _value(piece: nodes.Node, pipeline: Pipeline) -> list[_Token]:
    variables, upload = pipeline.plan.vars, pipeline.triggers.upload
    match piece:
        case nodes.TemplateData(data=text):
            return [t for c in text for t in (_STAR if c == "*" else _literal(c))]
        case nodes.Getattr(node=nodes.Name(name="vars"), attr=key):
            value = variables.get(key)
            return _literal(str(value)) if isinstance(value, str | int) else _ANYTHING
        case nodes.Name(name="ds" | "ds_nodash" | "ts"):
            return _DATE
        case nodes.Call(node=nodes.Getattr(node=nodes.Name(name="macros"), attr="ds_add")):
            return _DATE
        case nodes.Name(name="run_id"):
            return _literal(f"{pipeline.name[:30]}-") + _WORD
        case nodes.Getattr(node=nodes.Name(name="match")):
            return _WORD
        case nodes.Getattr(node=nodes.Name(name="file"), attr="name") if upload:
            return _pattern(upload.match)
    return _ANYTHING


def _overlap(one: list[_Token], other: list[_Token]) -> bool:
    """Whether some name fits both: a search of the pairs of positions that a name can reach."""

    def skips(tokens: list[_Token], at: int) -> list[int]:
        is_optional = at < len(tokens) and tokens[at].repeats
        return [at + 1, at + tokens[at].may_skip] if is_optional else []

    reached, waiting = {(0, 0)}, [(0, 0)]
    while waiting:
        i, j = waiting.pop()
        moves = {(k, j) for k in skips(one, i)} | {(i, k) for k in skips(other, j)}
        if i < len(one) and j < len(other) and one[i].meets(other[j]):
            moves.add((i + (not one[i].repeats), j + (not other[j].repeats)))
        waiting += moves - reached
        reached |= moves
    return (len(one), len(other)) in reached


def _read(pattern: str, pipeline: Pipeline) -> list[_Token]:
    """The names that a step's pattern, which may have templates, can take."""
    tokens = []
    for piece in _pieces(pattern):
        if not isinstance(piece, nodes.TemplateData):
            tokens += _value(piece, pipeline)
            continue
        try:
            # After a template, the text may begin with a slash, as no whole pattern does.
            tokens += _pattern(f"x{piece.data}")[1:]
        except ValueError:
            tokens += _literal(piece.data)
    return tokens


def may_read(pattern: str, reader: Pipeline, path: str, writer: Pipeline) -> bool:
    """Whether a pattern can take what is written to a path. Each is BUCKET/NAME, or a folder."""
    (bucket, pattern), (target, name) = pattern.split("/", 1), path.split("/", 1)
    return bucket == target and _overlap(
        _output(name, writer) + _ANYTHING * path.endswith("/"),
        _read(pattern, reader) + _ANYTHING * f"/{pattern}".endswith("/"),
    )


def _started_by(path: str, writer: Pipeline, pipelines: Mapping[str, Pipeline]) -> Iterator[str]:
    bucket, _, name = path.partition("/")
    # A folder says where a job may write, not what it writes.
    if path.endswith("/"):
        return
    written = _output(name, writer)
    for pipeline in pipelines.values():
        upload = pipeline.triggers.upload
        if upload and upload.bucket == bucket and _overlap(written, _pattern(upload.match)):
            yield pipeline.name


def _route(start: str, goal: str, starts: Mapping[str, set[str]]) -> list[str] | None:
    routes, seen = [[start]], {start}
    for route in routes:
        if route[-1] == goal:
            return route
        routes += [[*route, name] for name in sorted(starts[route[-1]] - seen)]
        seen |= starts[route[-1]]
    return None


def check_cycles(pipelines: Mapping[str, Pipeline], documents: Mapping[str, Document]) -> None:
    """Report each step whose output can lead to another run of its own pipeline."""
    starts = {
        name: {
            started
            for path in pipeline.requirements.writes_objects
            for started in _started_by(path, pipeline, pipelines)
        }
        for name, pipeline in pipelines.items()
    }
    for name, pipeline in pipelines.items():
        routes = {first: route for first in starts[name] if (route := _route(first, name, starts))}
        for step in pipeline.plan.steps if routes else ():
            needs = cast("StepSettings", make_step(step)).requirements(step.files)
            for path in sorted(needs.writes_objects):
                for first in routes.keys() & _started_by(path, pipeline, pipelines):
                    how = "this very pipeline" if first == name else " -> ".join(routes[first])
                    documents[pipeline.path].report(
                        ("steps", step.name, step.kind),
                        f"writing {path} can trigger {how}, without end. Write to another bucket, "
                        f"or to a folder that the trigger of {first} does not match.",
                    )
