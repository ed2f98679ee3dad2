"""The queries of a pipeline, wherever a step's settings hold one, and what they read."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from headrace.core.errors import BadInput
from headrace.engine.step import date_names
from headrace.manifest.plan import Location, Manifest, Pipeline, StepPlan, find_all
from headrace.manifest.renames import STEP_ROWS
from headrace.manifest.templates import render, without_templates
from headrace.project.sql_names import names_read, with_gaps
from headrace.steps import make_step
from headrace.steps.checking import CheckSettings
from headrace.steps.queries import QuerySettings
from headrace.steps.results import Selection

_SAMPLE_TIME = datetime(2026, 3, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class StepQuery:
    pipeline: Pipeline
    step: StepPlan
    settings: QuerySettings
    # The keys that lead to the settings in the pipeline's file.
    location: Location

    @property
    def template(self) -> str:
        return self.settings.sql_text(self.step.files)


def sample_scope(pipeline: Pipeline) -> dict[str, Any]:
    """All that a template in SQL may name, as on some day."""
    return date_names(_SAMPLE_TIME, pipeline.plan.timezone) | {"vars": pipeline.plan.vars}


def queries_of(pipeline: Pipeline) -> Iterator[StepQuery]:
    for step in pipeline.plan.steps:
        for location, settings in find_all(QuerySettings, make_step(step)):
            yield StepQuery(pipeline, step, settings, ("steps", step.name, step.kind, *location))


def tables_read(manifest: Manifest) -> set[str]:
    """Each as `dataset.table` or `project.dataset.table`. The last part may have a `*`."""
    names: set[str] = set()
    for pipeline in manifest.pipelines.values():
        for query in queries_of(pipeline):
            if isinstance(query.settings, Selection) and query.settings.table:
                names.add(without_templates(query.settings.table, "*"))
            try:
                sql = render(query.template, sample_scope(pipeline))
            except BadInput:
                sql = with_gaps(query.template)
            names |= names_read(sql)
        for step in pipeline.plan.steps:
            for _, check in find_all(CheckSettings, make_step(step)):
                names.update(*(names_read(without_templates(sql, "*")) for sql in check.queries()))
    return {name for name in names if not name.startswith(f"{STEP_ROWS}.")}


def sql_of(manifest: Manifest) -> list[StepQuery]:
    """Without those that only name a table."""
    found = (query for pipeline in manifest.pipelines.values() for query in queries_of(pipeline))
    return [query for query in found if query.template]
