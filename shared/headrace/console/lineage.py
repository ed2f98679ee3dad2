"""The page of tables: what feeds each, when it was last written, and how its checks went."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from flask import Blueprint, render_template, request

from headrace.console.context import Console
from headrace.core.errors import NotFound
from headrace.lineage.graph import Graph, may_be_same, table_names
from headrace.lineage.model import Flow, Node, StepName
from headrace.state.records import CheckResult, Status
from headrace.state.runs import RunIndex
from headrace.state.views import RunView

_LOOKED_AT = 20
# A larger graph cannot be read. That of one table is smaller.
_MAX_DRAWN = 80


@dataclass
class Table:
    name: str
    writers: set[StepName] = field(default_factory=set)
    written: datetime | None = None
    written_by: str | None = None
    # Of the newest run that tried to write it.
    has_failed: bool = False
    checks: list[CheckResult] = field(default_factory=list)

    @property
    def state(self) -> str:
        if self.has_failed:
            return "failed"
        if any(check.state == "warned" for check in self.checks):
            return "warned"
        return "succeeded" if self.written else "queued"


def pages(console: Console) -> Blueprint:
    blueprint = Blueprint("lineage", __name__)

    @blueprint.get("/lineage")
    def graph() -> str:
        whole, focus = Graph(console.app.manifest()), request.args.get("table")
        flows = whole.flows
        if focus:
            if focus not in whole.tables:
                raise NotFound(f"No pipeline reads or writes the table {focus}.")
            node = Node("table", focus)
            flows = whole.before(flow for flow, _ in whole.writers(node))
            flows += whole.after(flow for flow, _ in whole.readers(node))
        sources = _sources(whole, flows)
        return render_template(
            "lineage.html",
            focus=focus,
            sources=sources if len(sources) <= _MAX_DRAWN else {},
            tables=_tables(console, flows),
            looked_at=_LOOKED_AT,
        )

    return blueprint


def _sources(graph: Graph, flows: list[Flow]) -> dict[str, list[str]]:
    """What feeds each thing, after all of that. An edge that would close a circle is left out."""
    feeding: dict[str, set[str]] = defaultdict(set)
    for flow in flows:
        reads = {
            str(each)
            for node in flow.reads
            for each in [own for _, own in graph.writers(node, flow)] or [node]
        }
        for node in flow.writes:
            feeding[str(node)] |= reads
    ordered: dict[str, list[str]] = {}
    waiting, seen = sorted(feeding, reverse=True), set[str]()
    while waiting:
        seen.add(name := waiting[-1])
        if unseen := sorted(feeding[name] - seen):
            waiting.append(unseen[0])
        else:
            ordered.setdefault(waiting.pop(), sorted(feeding[name] & ordered.keys()))
    return ordered


def _tables(console: Console, flows: list[Flow]) -> dict[str, Table]:
    names = table_names(node for flow in flows for node in flow.reads | flow.writes)
    tables = {name: Table(name) for name in names}
    for flow in (flow for flow in flows if not flow.is_guess):
        for name in table_names(flow.writes):
            tables[name].writers.add(flow.step)
    index = RunIndex(console.app.services)
    pipelines = {step.pipeline for table in tables.values() for step in table.writers}
    runs = console.views(run for name in pipelines for run in index.recent(name, _LOOKED_AT))
    for table in tables.values():
        _add_history(table, runs)
    return tables


def _add_history(table: Table, runs: list[RunView]) -> None:
    tries = [
        (step.ended, run.id, step)
        for run in runs
        for writer in table.writers
        if writer.pipeline == run.pipeline and (step := run.steps.get(writer.step))
        if step.ended and step.started and step.state in (Status.SUCCEEDED, Status.FAILED)
    ]
    for ended, run_id, step in sorted(tries, key=lambda each: each[0]):
        table.has_failed = step.state is Status.FAILED
        table.checks = [c for c in step.checks if may_be_same(f"*{table.name}", c.table)]
        if not table.has_failed:
            table.written, table.written_by = ended, run_id
