"""The columns that a project's tables have, going by the steps that write them."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from headrace.analysis.dialect import Columns, columns_of, scalar
from headrace.analysis.queries import sample_scope
from headrace.analysis.scripts import MORE_COLUMNS
from headrace.core.errors import BadInput
from headrace.files.names import (
    EVENT_FIELDS,
    PROVENANCE,
    RUN_ID,
    SOURCE_MEMBER,
    SOURCE_SHEET,
    UPLOADED_AT,
)
from headrace.manifest.plan import Pipeline
from headrace.manifest.templates import render, without_templates
from headrace.steps import make_step
from headrace.steps.load.settings import LoadSettings
from headrace.steps.python.settings import PythonSettings
from headrace.steps.replicate.settings import ReplicateSettings
from headrace.tables.modes.history import validity
from headrace.tables.modes.partial_rows import COLUMN_SOURCES

# A table's name, which may have a `*`, and the columns that one step gives it, if they are known.
type Definition = tuple[str, Columns | None]

_MORE = {MORE_COLUMNS: scalar("STRING")}


def table_name(template: str, pipeline: Pipeline) -> str:
    try:
        return render(template, sample_scope(pipeline))
    except BadInput:
        return without_templates(template, "*")


def declared_by(pipeline: Pipeline) -> Iterator[Definition]:
    """By the steps that write without SQL of the user's."""
    for plan in pipeline.plan.steps:
        step = make_step(plan)
        if isinstance(step, LoadSettings):
            has_events = pipeline.triggers.is_batched and "from" not in plan.settings
            own = columns_of(EVENT_FIELDS if has_events else ())
            yield table_name(step.table, pipeline), _loaded(step) | own
        elif isinstance(step, PythonSettings) and step.table:
            yield table_name(step.table, pipeline), None
        elif isinstance(step, ReplicateSettings):
            own = {"_replicated_at": scalar("TIMESTAMP"), RUN_ID: scalar("STRING")}
            for name, table in step.tables.items():
                marks = {"_deleted_at": scalar("TIMESTAMP")} if table.deletes == "mark" else {}
                yield step.copy_of(name), _MORE | own | marks


def _loaded(load: LoadSettings) -> Columns:
    columns = {name: scalar(column.type) for name, column in load.columns.items()}
    if load.new_columns == "add" or load.is_open:
        columns |= _MORE
    columns |= columns_of(PROVENANCE)
    # A table gets these when it first needs them.
    columns |= columns_of([SOURCE_MEMBER])
    columns |= columns_of({"merge": [COLUMN_SOURCES], "append": [SOURCE_SHEET]}.get(load.mode, []))
    if load.mode == "history":
        time = columns.get([*load.order_by, UPLOADED_AT][0].lower())
        for field in validity("TIMESTAMP"):
            if (kind := time if field.type == "TIMESTAMP" else scalar(field.type)) is not None:
                columns[field.name] = kind
    return columns


def combined(name: str, definitions: Iterable[Definition]) -> Columns | None:
    """A table has every column that some step gives it. None if that cannot be known."""
    columns: Columns = {}
    cases: dict[str, str] = {}
    for pattern, given in definitions:
        if not fnmatchcase(name, pattern):
            continue
        if given is None or "*" in pattern:
            return None
        for column, kind in given.items():
            if columns.setdefault(cases.setdefault(column.lower(), column), kind) != kind:
                return None
    return columns or None
