"""Lineage as data: of one table, or of the whole project."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

from headrace.core.errors import UsageError
from headrace.lineage.graph import Graph, may_be_same, table_names
from headrace.lineage.model import Flow, Node, StepName
from headrace.spec.base import suggest


@dataclass(frozen=True)
class Lineage:
    """Its fields are those of `lineage TABLE --json`."""

    table: str
    upstream: list[str]
    downstream: list[str]
    written_by: list[StepName]
    read_by: list[StepName]
    # All else that is upstream and downstream, such as files and mail.
    sources: list[Node]
    destinations: list[Node]
    # The pipelines that a write to it starts, and the checks of the steps that write it.
    starts: list[str]
    checks: list[str]
    unknown: list[str]


def lineage_of(graph: Graph, name: str) -> Lineage:
    if not any(may_be_same(name, known) for known in graph.tables):
        raise UsageError(f'No step reads or writes "{name}". {suggest(name, graph.tables)}')
    table = Node("table", name)
    writers = [flow for flow, _ in graph.writers(table)]
    readers = [flow for flow, _ in graph.readers(table)]
    before, after = graph.before(writers), graph.after(readers)
    feeding = {node for flow in before for node in flow.reads}
    # The tables for which a wildcard stands, and the files that a pattern takes.
    feeding |= {
        written
        for flow in before
        for node in flow.reads
        for _, written in graph.writers(node, flow)
        if "*" not in written.name or node.kind == "file"
    }
    fed = {node for flow in after for node in flow.writes}
    upstream, downstream = table_names(feeding - {table}), table_names(fed - {table})
    return Lineage(
        table=name,
        upstream=upstream,
        downstream=downstream,
        written_by=sorted({flow.step for flow in writers}),
        read_by=sorted({flow.step for flow in readers}),
        sources=sorted(node for node in feeding if node.kind != "table"),
        destinations=sorted(node for node in fed if node.kind != "table"),
        starts=graph.started_by(name),
        checks=sorted({title for flow in writers for title in flow.checks}),
        unknown=[
            *unknown_in([*before, *after, *filter(_may_touch_any_table, graph.flows)]),
            *_namesakes(graph, {name, *upstream, *downstream}),
        ],
    )


def outline_of(graph: Graph) -> dict[str, object]:
    flows = [
        {**asdict(flow.step), "reads": sorted(flow.reads), "writes": sorted(flow.writes)}
        for flow in graph.flows
    ]
    return {"tables": graph.tables, "flows": flows, "unknown": unknown_in(graph.flows)}


def unknown_in(flows: Iterable[Flow]) -> list[str]:
    return sorted({f"{flow.step}: {sentence}" for flow in flows for sentence in flow.unknown})


def _may_touch_any_table(flow: Flow) -> bool:
    """Its doubt is not about one of its own names, so that no search would come upon it."""
    return not any("*" in name for name in table_names(flow.reads | flow.writes))


def _namesakes(graph: Graph, shown: set[str]) -> Iterator[str]:
    tables = set(graph.tables)
    for name in sorted(tables):
        short = ".".join(name.split(".")[-2:])
        if short != name and short in tables and shown & {name, short}:
            project = name.removesuffix(f".{short}")
            yield f"{name} and {short} are shown apart. Deployed to {project}, they are one table."
