"""The flows of each step: from its requirements, its SQL and the few settings that name others."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from headrace.core.errors import BadInput
from headrace.lineage.model import Flow, Node, StepName
from headrace.lineage.names import as_written, filled_in, keys_used, names_used, with_stars
from headrace.lineage.scripts import script_flows
from headrace.manifest.plan import Pipeline, StepPlan, find_all
from headrace.manifest.templates import evaluate
from headrace.spec.kinds import StepSettings
from headrace.steps import make_step
from headrace.steps.checking import CheckSettings
from headrace.steps.command.settings import CommandSettings
from headrace.steps.composer import Composer
from headrace.steps.dataproc.settings import DataprocSettings
from headrace.steps.email.settings import EmailSettings
from headrace.steps.export.settings import ExportSettings
from headrace.steps.fetch.settings import FetchSettings
from headrace.steps.load.settings import LoadSettings
from headrace.steps.python.settings import PythonSettings
from headrace.steps.queries import QuerySettings, parameter_names
from headrace.steps.replicate.settings import ReplicateSettings
from headrace.steps.results import Selection
from headrace.steps.slack import Slack
from headrace.steps.sql import Sql
from headrace.steps.transfer.settings import TransferSettings
from headrace.steps.writing import TableWriting

type _Known = Mapping[str, Any]


def flows_of(pipeline: Pipeline) -> list[Flow]:
    # For each step, the data for which its output stands.
    outputs: dict[str, frozenset[Node]] = {}
    flows: list[Flow] = []
    for plan in pipeline.plan.steps:
        name = StepName(pipeline.name, plan.name, plan.kind)
        step = cast("StepSettings", make_step(plan))
        given = _given(pipeline, plan, step, outputs)
        own = [
            _with_unknown_names(replace(flow, reads=flow.reads | given))
            for flow in _flows(name, step, plan, pipeline.plan.vars)
        ]
        written = frozenset(node for flow in own for node in flow.writes)
        outputs[plan.name] = written or frozenset(node for flow in own for node in flow.reads)
        flows += own
    return [flow for flow in dict.fromkeys(flows) if flow.reads or flow.writes or flow.unknown]


def _given(
    pipeline: Pipeline, plan: StepPlan, step: StepSettings, outputs: Mapping[str, frozenset[Node]]
) -> set[Node]:
    """What reaches a step from the run's trigger, and through the outputs of earlier steps."""
    texts = [plan.settings, plan.for_each]
    names, earlier = names_used(texts), keys_used("steps", texts)
    found = (query for _, query in find_all(QuerySettings, step))
    earlier = {*earlier, *(name for query in found for name in query.steps_read(plan.files))}
    given = set[Node]().union(
        *(outputs.get(name, ()) for name in (plan.needs if "*" in earlier else earlier))
    )
    triggers, upload = pipeline.triggers, pipeline.triggers.upload
    senders = {Node("topic", triggers.message.topic)} if triggers.message else set()
    if triggers.webhook:
        senders.add(Node("url", f"/webhooks/{pipeline.name}"))
    takes_files = isinstance(step, LoadSettings) and step.source is None
    takes_files |= isinstance(step, PythonSettings) and step.may_ask_for("files", plan.files)
    is_program = isinstance(step, CommandSettings | DataprocSettings)
    if upload and (takes_files or (is_program and names & {"file", "files"})):
        given |= (
            senders if triggers.is_batched else {Node("file", f"{upload.bucket}/{upload.match}")}
        )
    queries = (query.sql_text(plan.files) for _, query in find_all(QuerySettings, step))
    bound = {name for sql in queries for name in parameter_names(sql)}
    if "params" in names or bound & pipeline.plan.params.keys():
        given |= senders
    return given


def _flows(name: StepName, step: StepSettings, plan: StepPlan, variables: _Known) -> Iterator[Flow]:
    if isinstance(step, ReplicateSettings):
        for table in step.tables:
            source = Node("database", f"{step.connection}.{table}")
            copy, checks = (
                Node("table", step.copy_of(table)),
                step.checks + step.tables[table].checks,
            )
            yield Flow(name, frozenset({source}), frozenset({copy}), checks=_titles(checks))
        return
    scope = {"vars": variables}
    statements = [
        flow
        for _, query in find_all(QuerySettings, step)
        for flow in script_flows(name, filled_in(query.sql_text(plan.files), scope))
    ]
    if isinstance(step, Sql) and step.table is None:
        yield from statements
        return
    queried = frozenset(node for flow in statements for node in flow.reads)
    for known in _scopes(plan, scope):
        flow = _declared(name, step, plan, known)
        yield replace(flow, reads=flow.reads | queried)


def _scopes(plan: StepPlan, scope: _Known) -> Sequence[_Known]:
    """One for each item, if the items are known."""
    with contextlib.suppress(BadInput):
        if isinstance(items := evaluate(plan.for_each, scope), list) and items:
            return [{**scope, "item": item} for item in items]
    return [scope]


def _declared(name: StepName, step: StepSettings, plan: StepPlan, known: _Known) -> Flow:
    def table(template: str) -> Node:
        return Node("table", with_stars(filled_in(template, known)))

    def file(template: str) -> Node:
        return Node("file", as_written(template, known))

    needs = step.requirements(plan.files)
    reads = set(map(file, needs.reads_objects))
    selections = (each for _, each in find_all(Selection, step) if not each.steps_read(plan.files))
    reads |= {table(each.table) for each in selections if each.table}
    writes = {*map(table, needs.writes_tables), *map(file, needs.writes_objects)}
    writes |= {Node("topic", topic) for topic in needs.topics}
    unknown, is_guess = [], isinstance(step, CommandSettings | DataprocSettings)
    match step:
        case FetchSettings():
            # A user's name and a query may hold a credential.
            url = re.sub(r"(?<=://)[^/]*@|\?.*", "", as_written(step.url, known))
            reads.add(Node("url", url))
        case ExportSettings():
            writes = {file(step.to)}
        case EmailSettings():
            addresses = (as_written(each, known) for each in (*step.to, *step.cc, *step.bcc))
            writes = {Node("mail", ", ".join(addresses))}
        case TransferSettings():
            connection, path = step.remote
            remote = Node("url", f"{connection}:{as_written(path, known)}")
            (reads if step.is_inbound else writes).add(remote)
        case Slack():
            writes.add(Node("slack", step.connection))
        case Composer():
            writes.add(Node("dag", as_written(step.dag, known)))
            unknown.append("What the DAG reads and writes is not known.")
        case CommandSettings() if step.datasets:
            reads |= set(map(table, needs.writes_tables))
            datasets = ", ".join(step.datasets)
            unknown.append(f"The program may read and write any table of {datasets}.")
        case DataprocSettings():
            unknown.append("The job may read and write tables, and any file of its buckets.")
    checks = _titles(step.checks) if isinstance(step, TableWriting) else ()
    return Flow(name, frozenset(reads), frozenset(writes), tuple(unknown), is_guess, checks)


def _titles(checks: Sequence[CheckSettings]) -> tuple[str, ...]:
    return tuple(check.title for check in checks)


def _with_unknown_names(flow: Flow) -> Flow:
    open_names = sorted(n.name for n in flow.reads | flow.writes if n.kind == "table")
    sentences = [
        f"Which tables {name} stands for is known only in a run."
        for name in open_names
        if "*" in name and not flow.is_guess
    ]
    return replace(flow, unknown=(*flow.unknown, *sentences))
