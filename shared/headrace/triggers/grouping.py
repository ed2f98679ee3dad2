"""Which files can share a run: those for which its steps would do the same."""

import functools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from jinja2 import meta, nodes

from headrace.core.errors import BadInput
from headrace.engine.step import date_names, file_names
from headrace.manifest.plan import Pipeline, StepPlan, find_all
from headrace.manifest.templates import ENVIRONMENT, MACROS, names_in, parse, render_tree
from headrace.state.records import SourceFile
from headrace.triggers.runs import date_of

_ANY_RUN = date_names(datetime(2000, 1, 1, tzinfo=UTC), "UTC") | {"run_id": ""}
_parsed = functools.lru_cache(maxsize=512)(parse)


def by_rendering(pipeline: Pipeline, files: Sequence[SourceFile]) -> list[list[SourceFile]]:
    """A run has one `match`, so files part company where it makes a template or a query differ."""
    plan = pipeline.plan
    defaults = {name: param.default for name, param in plan.params.items() if not param.required}
    known = {"vars": plan.vars, "params": defaults, "macros": MACROS}
    texts = [entry for step in plan.steps for entry in _texts(step)]
    sql = "\n".join(text for key, text in texts if key in ("query", "file"))
    bound = set(re.findall(r"@(\w+)", sql))
    # `file` is a batch's first file. Only where it decides a file's table does that not do.
    trees = [
        (tree, names)
        for key, text in dict.fromkeys(texts)
        if (tree := _parsed(text))
        and (names := names_in(tree) & ({"match", "file"} if key in ("table", "if") else {"match"}))
    ]
    by_file = any("file" in names for _, names in trees)
    keys: dict[Hashable, Hashable] = {}
    groups = defaultdict(list)
    for file in files:
        alike = file.version.uri if by_file else tuple(file.match.items())
        if alike not in keys:
            scope = known | file_names(file)
            keys[alike] = (
                *(value for name, value in file.match.items() if name in bound),
                *(_rendered(tree, scope, names) for tree, names in trees),
            )
        groups[keys[alike], _day(pipeline, file)].append(file)
    return list(groups.values())


def _day(pipeline: Pipeline, file: SourceFile) -> Hashable:
    try:
        return date_of(pipeline, file)
    except BadInput:
        # It fails alone.
        return file.version


def _texts(step: StepPlan) -> Iterator[tuple[str, str]]:
    """Each string of a step, under the key of its setting."""
    settings = step.settings
    if step.kind == "load" and "from" not in settings:
        # A column's `value` is worked out for each file.
        settings = settings | {"columns": None}
    for at, text in find_all(str, [settings, {"if": step.condition}, step.for_each]):
        yield next((key for key in reversed(at) if isinstance(key, str)), ""), text
    yield from (("file", text) for text in step.files.values())


def _rendered(tree: nodes.Template, scope: Mapping[str, Any], names: frozenset[str]) -> Hashable:
    """As much as can be told before the run: dates, items and outputs are not known yet."""
    free = _free_names(tree)
    if not free & names:
        return None
    if free <= scope.keys():
        with suppress(BadInput):
            return render_tree(tree, scope)
    match tree.body:
        case [
            nodes.Output(nodes=[_, _, *_] as pieces)
            | nodes.Output(nodes=[nodes.Concat(nodes=pieces)])
        ]:
            return tuple(_rendered(_alone(piece), scope, names) for piece in pieces)
    key: list[Hashable] = [scope["match"].get(name) for name in _keys(tree, scope["match"])]
    if "file" in names:
        # By its whole name each file would stand alone, so the run's own names get stand-ins.
        with suppress(BadInput):
            key.append(render_tree(tree, {**scope, **_ANY_RUN}))
    return tuple(key)


_free_names = functools.lru_cache(maxsize=512)(meta.find_undeclared_variables)


@functools.lru_cache(maxsize=512)
def _alone(piece: nodes.Expr) -> nodes.Template:
    tree = nodes.Template([nodes.Output([piece], lineno=1)], lineno=1)
    tree.set_environment(ENVIRONMENT)
    return tree


def _keys(tree: nodes.Template, parts: Mapping[str, str]) -> list[str]:
    """The keys of `match` that a template asks for, or all if that cannot be told."""
    uses = sum(use.name == "match" for use in tree.find_all(nodes.Name))
    keys = []
    for access in tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call)):
        match access:
            case (
                nodes.Getattr(node=nodes.Name(name="match"), attr=key)
                | nodes.Getitem(node=nodes.Name(name="match"), arg=nodes.Const(value=key))
                | nodes.Call(
                    node=nodes.Getattr(node=nodes.Name(name="match"), attr="get"),
                    args=[nodes.Const(value=key), *_],
                )
            ) if key in parts or not hasattr({}, str(key)):
                keys.append(key)
    return keys if len(keys) == uses else list(parts)
