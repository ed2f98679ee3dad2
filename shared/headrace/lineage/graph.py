"""The flows of all pipelines, joined wherever one may read what another writes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from headrace.lineage.model import Flow, Node
from headrace.lineage.steps import flows_of
from headrace.manifest.plan import Manifest
from headrace.project.cycles import may_read

# One end of a flow: a node, as that flow names it.
type End = tuple[Flow, Node]


class Graph:
    def __init__(self, manifest: Manifest) -> None:
        self._pipelines = manifest.pipelines
        self.flows = [flow for each in manifest.pipelines.values() for flow in flows_of(each)]
        self._writers = _Index((flow, node) for flow in self.flows for node in flow.writes)
        self._readers = _Index((flow, node) for flow in self.flows for node in flow.reads)
        self._written_by_name = {n for f in self.flows if not f.is_guess for n in f.writes}

    @property
    def tables(self) -> list[str]:
        return table_names(node for flow in self.flows for node in flow.reads | flow.writes)

    def started_by(self, table: str) -> list[str]:
        triggers = {name: each.triggers.tables for name, each in self._pipelines.items()}
        return sorted(name for name, each in triggers.items() if each and table in each.names)

    def writers(self, node: Node, reader: Flow | None = None) -> list[End]:
        ends = self._writers.near(node)
        return [(flow, own) for flow, own in ends if self._feeds(flow, own, reader, node)]

    def readers(self, node: Node, writer: Flow | None = None) -> list[End]:
        ends = self._readers.near(node)
        return [(flow, own) for flow, own in ends if self._feeds(writer, node, flow, own)]

    def before(self, flows: Iterable[Flow]) -> list[Flow]:
        """These flows, and all that feed them."""
        return _reached(flows, lambda flow: (e for n in flow.reads for e in self.writers(n, flow)))

    def after(self, flows: Iterable[Flow]) -> list[Flow]:
        """These flows, and all that they feed."""
        return _reached(flows, lambda flow: (e for n in flow.writes for e in self.readers(n, flow)))

    def _feeds(self, writer: Flow | None, written: Node, reader: Flow | None, read: Node) -> bool:
        if writer and writer is reader:
            return False
        if read.kind == "file" and reader and writer:
            reading, writing = (self._pipelines[flow.step.pipeline] for flow in (reader, writer))
            return may_read(read.name, reading, written.name, writing)
        if written == read or read.kind != "table":
            return written == read
        # A program that has a dataset is not taken to write those of its tables that steps write.
        if writer and writer.is_guess and read in self._written_by_name:
            return False
        return may_be_same(written.name, read.name)


class _Index:
    """Finds the ends that may mean the same as a node, without comparing it with all of them."""

    def __init__(self, ends: Iterable[End]) -> None:
        self._named: dict[Node, list[End]] = defaultdict(list)
        self._all: dict[str, list[End]] = defaultdict(list)
        self._open: dict[str, list[End]] = defaultdict(list)
        for end in sorted(ends, key=lambda end: (end[0].step, end[1])):
            node = end[1]
            self._all[_group(node)].append(end)
            (self._open[_group(node)] if _is_open(node) else self._named[node]).append(end)

    def near(self, node: Node) -> list[End]:
        if _is_open(node):
            return self._all[_group(node)]
        return [*self._named[node], *self._open[_group(node)]]


def _group(node: Node) -> str:
    return f"{node.name.partition('/')[0]}/" if node.kind == "file" else node.kind


def _is_open(node: Node) -> bool:
    return node.kind == "file" or (node.kind == "table" and "*" in node.name)


def may_be_same(one: str, other: str) -> bool:
    """Of two tables' names, either of which may have a *."""
    if "*" not in one or "*" not in other:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    heads = sorted((name.partition("*")[0] for name in (one, other)), key=len)
    tails = sorted((name.rpartition("*")[2] for name in (one, other)), key=len)
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])


def table_names(nodes: Iterable[Node]) -> list[str]:
    return sorted({node.name for node in nodes if node.kind == "table"})


def _reached(start: Iterable[Flow], next_to: Callable[[Flow], Iterator[End]]) -> list[Flow]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for flow in found:
        new = [each for each in dict.fromkeys(end[0] for end in next_to(flow)) if each not in seen]
        seen.update(new)
        found += new
    return found
