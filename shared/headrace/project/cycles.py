"""Outputs that would start the pipeline that wrote them, directly or by way of others."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import cast

from jinja2 import nodes

from headrace.core.errors import BadInput
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.plan import Pipeline, StepPlan
from headrace.manifest.templates import (
    evaluate,
    is_template,
    parsed,
    pieces,
    render,
    without_templates,
)
from headrace.project.overlap import PatternTree, Token, overlap
from headrace.spec.base import nearest, suggest
from headrace.spec.document import Document
from headrace.spec.kinds import StepSettings
from headrace.steps import make_step

_SLASH = frozenset("/")
_ANYTHING = [Token(frozenset(), is_negated=True, repeats=True)]
_STAR = [Token(_SLASH, is_negated=True, repeats=True)]
_WORD = [Token(_SLASH, is_negated=True), *_STAR]
_DATE = [Token(frozenset("0123456789")), Token(frozenset("0123456789-T:+"), repeats=True)]
# `**/` is anything and a slash, or nothing at all.
_FOLDERS = [Token(frozenset(), repeats=True, may_skip=3), *_ANYTHING, Token(_SLASH)]


def _literal(text: str) -> list[Token]:
    return [Token(frozenset(character)) for character in text]


def _in_any_case(text: str) -> list[Token]:
    return [Token(frozenset({character.lower(), character.upper()})) for character in text]


def _pattern(match: str) -> list[Token]:
    """The names that a trigger's `match` takes."""
    pattern, wildcards = compile_pattern(match), {"**/": _FOLDERS, "**": _ANYTHING, "*": _STAR}
    tokens = []
    for position, piece in enumerate(pattern.pieces):
        tokens += wildcards.get(piece, _WORD) if position % 2 else _literal(piece)
    return tokens + _in_any_case(pattern.extension)


def _pieces(name: str) -> list[nodes.Node]:
    """All from the first statement to the last counts as one piece, which may be anything."""
    found = list(pieces(parsed(name)))
    if statements := [n for n, piece in enumerate(found) if isinstance(piece, nodes.Stmt)]:
        del found[statements[0] : statements[-1]]
    return found


def _output(name: str, pipeline: Pipeline) -> list[Token]:
    """The names that a setting may become."""
    return [token for piece in _pieces(name) for token in _value(piece, pipeline)]


def _value(piece: nodes.Node, pipeline: Pipeline) -> list[Token]:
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


def _read(pattern: str, pipeline: Pipeline) -> list[Token]:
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
    return bucket == target and overlap(
        _output(name, writer) + _ANYTHING * path.endswith("/"),
        _read(pattern, reader) + _ANYTHING * f"/{pattern}".endswith("/"),
    )


class _UploadTriggers:
    def __init__(self, pipelines: Mapping[str, Pipeline]) -> None:
        # By bucket, then by extension, which alone rules out a name that may begin with anything.
        self._trees = defaultdict[str, dict[str, PatternTree]](lambda: defaultdict(PatternTree))
        for name, pipeline in pipelines.items():
            if upload := pipeline.triggers.upload:
                extension = compile_pattern(upload.match).extension
                self._trees[upload.bucket][extension].add(_pattern(upload.match), name)

    def started_by(self, path: str, writer: Pipeline) -> set[str]:
        bucket, _, name = path.partition("/")
        # A folder says where a job may write, not what it writes.
        if path.endswith("/"):
            return set()
        written = _output(name, writer)
        return {
            started
            for extension, tree in self._trees[bucket].items()
            if overlap(written, _ANYTHING + _in_any_case(extension))
            for started in tree.overlapping(written)
        }


class _TableTriggers:
    def __init__(self, pipelines: Mapping[str, Pipeline]) -> None:
        # By dataset, which is never a template, and then by table.
        self._waiting = defaultdict[str, dict[str, set[str]]](lambda: defaultdict(set))
        for name, pipeline in pipelines.items():
            for table in pipeline.triggers.tables.names if pipeline.triggers.tables else ():
                self._waiting[table.rpartition(".")[0]][table].add(name)

    def written_by(self, step: StepPlan, writer: Pipeline) -> dict[str, set[str]]:
        """The awaited tables that the step may write, each with the pipelines that wait."""
        if not self._waiting:
            return {}
        needs = cast("StepSettings", make_step(step)).requirements(step.files)
        found: dict[str, set[str]] = {}
        # A program that has a whole dataset says nothing of what it writes.
        for template in (n for n in {*needs.writes_tables, *step.script_writes} if n[-2:] != ".*"):
            waiting = self._waiting[without_templates(template).rpartition(".")[0]]
            for name in _for_each_item(template, step, writer):
                near = waiting if is_template(name) else waiting.keys() & {name}
                found |= {
                    t: waiting[t] for t in near if overlap(_output(name, writer), _literal(t))
                }
        return found


def _for_each_item(template: str, step: StepPlan, pipeline: Pipeline) -> set[str]:
    """The names that it becomes, if they are known before a run."""
    scope = {"vars": pipeline.plan.vars}
    with suppress(BadInput):
        if isinstance(items := evaluate(step.for_each, scope), list):
            return {render(template, {**scope, "item": item}) for item in items}
    return {template}


def check_awaited_tables(
    pipelines: Mapping[str, Pipeline], documents: Mapping[str, Document]
) -> None:
    triggers, written = _TableTriggers(pipelines), set[str]()
    for pipeline in pipelines.values():
        written.update(*(triggers.written_by(step, pipeline) for step in pipeline.plan.steps))
    known = {name for each in pipelines.values() for name in each.requirements.writes_tables}
    for pipeline in pipelines.values():
        for name in pipeline.triggers.tables.names if pipeline.triggers.tables else ():
            if name not in written:
                documents[pipeline.path].report(
                    ("trigger", "tables"),
                    f"no pipeline writes {name}, and a write from elsewhere starts nothing. "
                    f"{suggest(name, known) if nearest(name, known, 0.8) else 'Check its name.'}",
                    warn=True,
                )


def _leading_to_cycles(starts: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """`starts` without the pipelines after which every chain of runs ends."""
    sorter, ending = TopologicalSorter(starts), set[str]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        ending.update(ready)
        sorter.done(*ready)
    return {name: started - ending for name, started in starts.items() if name not in ending}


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
    triggers, starts = _UploadTriggers(pipelines), {name: set[str]() for name in pipelines}
    tables = _TableTriggers(pipelines)
    for name, pipeline in pipelines.items():
        for step in pipeline.plan.steps:
            starts[name].update(*tables.written_by(step, pipeline).values())
        for path in pipeline.requirements.writes_objects:
            starts[name] |= triggers.started_by(path, pipeline)
    starts = _leading_to_cycles(starts)
    for name in starts:
        pipeline = pipelines[name]
        routes = {first: route for first in starts[name] if (route := _route(first, name, starts))}
        for step in pipeline.plan.steps if routes else ():
            needs = cast("StepSettings", make_step(step)).requirements(step.files)
            for table, waiting in sorted(tables.written_by(step, pipeline).items()):
                for first in sorted(routes.keys() & waiting):
                    how = "this very pipeline" if first == name else " -> ".join(routes[first])
                    documents[pipeline.path].report(
                        ("steps", step.name, step.kind),
                        f"writing {table} starts {how}, in a cycle without end. Write another "
                        f"table, or take this one out of the trigger of {first}.",
                    )
            for path in sorted(needs.writes_objects):
                for first in routes.keys() & triggers.started_by(path, pipeline):
                    how = "this very pipeline" if first == name else " -> ".join(routes[first])
                    documents[pipeline.path].report(
                        ("steps", step.name, step.kind),
                        f"writing {path} can trigger {how}, without end. Write to another bucket, "
                        f"or to a folder that the trigger of {first} does not match.",
                    )
