"""Lineage for people: the trees around a table, and the whole project as Mermaid."""

import re
from collections.abc import Callable, Iterator

from headrace.lineage.graph import Graph
from headrace.lineage.model import Flow, Node
from headrace.lineage.tables import Lineage, unknown_in

# A flow, a node at its far end if it has one, and the name by which it meets the node before.
type _Branch = tuple[Flow, Node | None, Node]

_SHAPES = {"table": '[("{}")]', "file": '[/"{}"/]'}


def trees(graph: Graph, lineage: Lineage) -> Iterator[str]:
    def upstream(node: Node, reader: Flow | None) -> list[_Branch]:
        ends = graph.writers(node, reader)
        return [(flow, far, own) for flow, own in ends for far in _or_none(flow.reads)]

    def downstream(node: Node, writer: Flow | None) -> list[_Branch]:
        ends = graph.readers(node, writer)
        return [(flow, far, own) for flow, own in ends for far in _or_none(flow.writes)]

    table = Node("table", lineage.table)
    yield f"Upstream of {table}"
    yield from list(_tree(table, upstream, "<-")) or ["  No step writes it."]
    yield f"\nDownstream of {table}"
    yield from list(_tree(table, downstream, "->")) or ["  No step reads it."]
    for title, names in (("Checked by", lineage.checks), ("A write starts", lineage.starts)):
        yield from [f"\n{title}", *(f"  {name}" for name in names)] if names else ()
    if lineage.unknown:
        yield "\nNot known"
        yield from (f"  {sentence}" for sentence in lineage.unknown)


def _or_none(nodes: frozenset[Node]) -> list[Node | None]:
    return [*sorted(nodes)] if nodes else [None]


def _tree(
    root: Node, branches: Callable[[Node, Flow | None], list[_Branch]], arrow: str
) -> Iterator[str]:
    def below(node: Node, flow: Flow | None, depth: int) -> list[tuple[int, Node, _Branch]]:
        # Several statements of a script may join the same two tables.
        found = {(each[0].step, *each[1:]): each for each in branches(node, flow)}
        return [(depth + 1, node, each) for each in reversed(found.values())]

    waiting, seen = below(root, None, 0), {root}
    while waiting:
        depth, near, (flow, far, own) = waiting.pop()
        step = f"{flow.step.kind} {flow.step}{f', as {own.name}' if own != near else ''}"
        line = f"{'  ' * depth}{arrow} {f'{far}  ({step})' if far else f'({step})'}"
        further = below(far, flow, depth) if far else []
        if far in seen and further:
            line += "  see above"
        elif far:
            seen.add(far)
            waiting += further
        yield line


def mermaid(graph: Graph) -> Iterator[str]:
    """No text of the user's is ever an id, and in a label only harmless characters stand bare."""
    nodes = sorted({node for flow in graph.flows for node in flow.reads | flow.writes})
    ids = {node: f"n{number}" for number, node in enumerate(nodes, 1)}
    yield "flowchart LR"
    for node in nodes:
        yield f"  {ids[node]}{_SHAPES.get(node.kind, '(["{}"])').format(_text(str(node)))}"
    edges: dict[str, None] = {}
    for number, flow in enumerate(graph.flows, 1):
        reads, writes = ([ids[n] for n in sorted(ends)] for ends in (flow.reads, flow.writes))
        label, arrow = _text(str(flow.step)), "-.->" if flow.unknown else "-->"
        if reads and writes and not flow.is_guess:
            edges |= {f'  {a} {arrow}|"{label}"| {b}': None for a in reads for b in writes}
        else:
            yield f'  s{number}["{label}"]'
            edges |= {f"  {each} {arrow} s{number}": None for each in reads}
            edges |= {f"  s{number} {arrow} {each}": None for each in writes}
        for node in sorted(flow.reads):
            others = (written for _, written in graph.writers(node, flow) if written != node)
            edges |= {f"  {ids[written]} -.-> {ids[node]}": None for written in others}
    yield from edges
    yield from (f"  %% {' '.join(sentence.split())}" for sentence in unknown_in(graph.flows))


def _text(text: str) -> str:
    # Mermaid reads Markdown in a label, where only an _ inside a word is no emphasis.
    unsafe = r"[^\w .,/-]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(unsafe, lambda found: f"#{ord(found[0])};", text)
