"""Filling in a template as far as that can be done before a run."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from headrace.core.errors import BadInput
from headrace.manifest import templates
from headrace.manifest.plan import find_all
from headrace.manifest.templates import names_in

# Stands for what only a run knows. SQL takes it for a part of a name, as it would not take a *.
GAP = "__any__"


def with_stars(text: str) -> str:
    return re.sub(f"(?i)({GAP})+", "*", text)


def filled_in(template: str, known: Mapping[str, Any]) -> str:
    """With a GAP for each value that is not known, and every branch that such a value chooses."""
    if not templates.is_template(template):
        return template
    unknown = {*templates.SQL_NAMES, "item", "params", "match", "file", "files", "steps", "run_id"}
    unknown -= known.keys()
    tree = _Gaps(set(unknown)).visit(templates.parse(template))
    try:
        return templates.render_tree(tree, {**dict.fromkeys(unknown, GAP), **known})
    except BadInput:
        return templates.without_templates(template, GAP)


def as_written(template: str, known: Mapping[str, Any]) -> str:
    """With the expressions that are not known left as they stand."""

    def rendered(text: str) -> str:
        with contextlib.suppress(BadInput):
            return templates.render(text, known)
        return text

    return re.sub(r"\{\{.*?\}\}", lambda found: rendered(found[0]), rendered(template))


def names_used(settings: object) -> set[str]:
    return {name for tree in _trees(settings) for name in names_in(tree)}


def keys_used(owner: str, settings: object) -> set[str]:
    """Each KEY of `owner.KEY` in the templates, and * if they use the owner in another way."""
    keys, uses = [], 0
    for tree in _trees(settings):
        uses += sum(use.name == owner for use in tree.find_all(nodes.Name))
        for access in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match access:
                case (
                    nodes.Getattr(node=nodes.Name(name=name), attr=key)
                    | nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=str(key)))
                ) if name == owner and key not in ("get", "items", "values"):
                    keys.append(key)
    return {*keys, "*"} if uses > len(keys) else set(keys)


def _trees(settings: object) -> Iterator[nodes.Template]:
    return (templates.parsed(text) for _, text in find_all(str, settings))


class _Gaps(NodeTransformer):
    def __init__(self, unknown: set[str]) -> None:
        self._unknown = unknown

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        match node:
            case nodes.Output():
                return nodes.Output([self._piece(piece) for piece in node.nodes])
            case nodes.Assign() if self._is_unknown(node.node):
                self._unknown |= names_in(node.target)
                return [nodes.Assign(*_gap_for(name)) for name in names_in(node.target)]
            case nodes.For() if self._is_unknown(node.iter):
                self._unknown |= {"loop", *names_in(node.target)}
                return self._all([*node.body, *node.else_])
            case nodes.If() if any(self._is_unknown(each.test) for each in (node, *node.elif_)):
                branches = [each for branch in (node, *node.elif_) for each in branch.body]
                return self._all([*branches, *node.else_])
        return self.generic_visit(node)

    def _all(self, body: list[nodes.Node]) -> list[nodes.Node]:
        return list(self.generic_visit(nodes.Template(body)).iter_child_nodes())

    def _piece(self, piece: nodes.Expr) -> nodes.Expr:
        match piece:
            case nodes.Concat():
                return nodes.Concat([self._piece(each) for each in piece.nodes])
            # A macro of the template's own writes SQL, whatever it is given.
            case nodes.Call(node=nodes.Name(), args=arguments):
                piece.args = [self._piece(each) for each in arguments]
                return piece
        return nodes.Const(GAP) if self._is_unknown(piece) else piece

    def _is_unknown(self, node: nodes.Node) -> bool:
        return not self._unknown.isdisjoint(names_in(node))


def _gap_for(name: str) -> tuple[nodes.Name, nodes.Const]:
    return nodes.Name(name, "store"), nodes.Const(GAP)
