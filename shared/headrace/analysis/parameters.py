"""The types that a query's parameters will have, found by binding them in a sample run."""

from typing import Any, cast

from headrace.analysis import dialect
from headrace.analysis.dialect import Type
from headrace.analysis.queries import StepQuery, sample_scope
from headrace.core.errors import BadInput
from headrace.engine.step import StepContext
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.templates import evaluate, is_expression, render

# Stands for a value that only a run has, such as an earlier step's output.
_UNKNOWN = "\0"


class _SampleRun:
    """As much of a StepContext as binding a query takes."""

    labels: dict[str, str] = {}

    def __init__(self, query: StepQuery) -> None:
        self.step, self.plan = query.step, query.pipeline.plan
        self._known = sample_scope(query.pipeline)
        upload = query.pipeline.triggers.upload
        self.scope = self._known | {
            "params": dict.fromkeys(self.plan.params),
            "match": dict.fromkeys(compile_pattern(upload.match).names if upload else (), ""),
            "file": {"name": "", "uri": ""},
            "run_id": "",
            "item": self._item(),
        }

    def render(self, text: str) -> str:
        return render(text, self._known)

    def evaluate(self, value: Any) -> Any:
        try:
            found = evaluate(value, self._known)
        except BadInput:
            return "" if isinstance(value, str) and not is_expression(value) else _UNKNOWN
        # A var that is empty here is there to be set by a run.
        return _UNKNOWN if found is None or found == [] else found

    def _item(self) -> Any:
        items = self.evaluate(self.step.for_each)
        kinds = {*map(type, items)} if isinstance(items, list) else None
        return items[0] if kinds in ({str}, {int}, {float}, {bool}) else _UNKNOWN


def bind_sample(query: StepQuery) -> tuple[str, dict[str, Type | None]]:
    """The SQL and the type of each parameter, if it can be known. Raises BadInput."""
    run = _SampleRun(query)
    bound = query.settings.with_parameters(cast(StepContext, run), run.render(query.template))
    types: dict[str, Type | None] = {}
    for name, parameter in bound.parameters.items():
        kind = dialect.scalar(parameter.type)
        if isinstance(parameter.value, list):
            kind = dialect.array_of(kind)
        types[name] = None if parameter.value == _UNKNOWN else kind
    return bound.sql, types
