"""What a pipeline with a webhook or with batched events must not have."""

from headrace.manifest.plan import Pipeline
from headrace.spec.document import Document
from headrace.spec.models import PipelineSpec

# Those that say how values are written. The others are about files.
_READ_SETTINGS = {"decimal", "thousands", "date_format", "null_values", "timezone"}


def check_events(document: Document, spec: PipelineSpec, pipeline: Pipeline) -> None:
    triggers = pipeline.triggers
    is_batched, at = triggers.is_batched, ("trigger", "webhook" if triggers.webhook else "message")
    loads = [s for s in pipeline.plan.steps if s.kind == "load" and "from" not in s.settings]
    if (is_batched or triggers.webhook) and pipeline.orchestrator != "functions":
        message = f"only Headrace can take in these events, not {pipeline.orchestrator}."
        document.report(at, f"{message} Leave `orchestrator` out.")
    if not is_batched:
        if triggers.webhook and loads and not triggers.upload:
            document.report(at, f"the step {loads[0].name} loads a batch. Add `batch`.")
        return
    if spec.trigger.upload or None in triggers.subscriptions.values():
        message = "a batch of events cannot share its pipeline with uploads or single events."
        document.report((*at, "batch"), f"{message} Give each a pipeline of its own.")
    if not loads:
        message = "no step takes the events. Add a `load` without `from`."
        document.report((*at, "batch"), message, warn=True)
    for name in (name for name, param in pipeline.plan.params.items() if param.required):
        document.report(("params", name), "a batch has no value for it. Give it a default.")
    for step in loads:
        unfit: list[tuple[str, ...]] = [
            *((key,) for key in ("archive", "direct_above", "on_reupload") if key in step.settings),
            *(("read", key) for key in step.settings.get("read", {}).keys() - _READ_SETTINGS),
        ]
        for path in unfit:
            message = "it is for files, and this step loads events. Leave it out."
            document.report(("steps", step.name, "load", *path), message)
