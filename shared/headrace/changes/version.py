"""One version of a project as plain data, in the shape of its YAML but with every default."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel

from headrace.lineage.graph import Graph
from headrace.manifest.plan import Manifest, Pipeline, StepPlan
from headrace.project.folder import PROJECT_FILE, read_project
from headrace.spec.alerts import AlertsSpec
from headrace.steps import make_step
from headrace.steps.queries import QuerySettings

type Settings = dict[str, Any]


class Sql(str):
    """The text of a query, whether it stands in the YAML or in a file."""

    file: str | None = None


class Version:
    def __init__(self, root: Path, environment: str | None) -> None:
        self.root = root
        self.reading = read_project(root, {}, environment)
        self.manifest: Manifest = self.reading.manifest
        files = {name: data or {} for name, data in self.reading.written.items()}
        self._written_settings = files.pop(PROJECT_FILE)
        self._written = {Path(name).stem: data for name, data in files.items()}
        self.exists = (root / PROJECT_FILE).is_file()
        self.pipelines = list(self._written) if self.exists else []

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.manifest)

    def is_valid(self, pipeline: str) -> bool:
        return pipeline in self.manifest.pipelines

    def settings(self, *, as_written: bool) -> Settings:
        if as_written:
            return {k: v for k, v in self._written_settings.items() if k != "environments"}
        spec, alerts = self.reading.spec, self.manifest.alerts
        # Defaults are compared where they take effect, in the steps.
        return spec.model_dump(mode="json", exclude={"defaults", "environments"}) | {
            "connections": _plain(dict(self.reading.connections), {}),
            "alerts": alerts and _plain(AlertsSpec.model_validate(alerts.settings), {}),
        }

    def pipeline(self, name: str, *, as_written: bool) -> Settings:
        """A pipeline that has errors can only be had as it was written."""
        written = self._written[name]
        if as_written:
            steps = written.get("steps")
            return written | {"steps": steps if isinstance(steps, dict) else {}}
        return _pipeline(self.manifest.pipelines[name], written.get("vars") or {})


def _pipeline(pipeline: Pipeline, own_vars: Settings) -> Settings:
    plan = pipeline.plan
    return {
        "description": pipeline.description and " ".join(pipeline.description.split()),
        "trigger": msgspec.to_builtins(pipeline.triggers),
        "orchestrator": pipeline.orchestrator,
        "max_active_runs": plan.limits.get(f"pipeline/{pipeline.name}"),
        "params": {
            name: msgspec.to_builtins(msgspec.structs.asdict(param))
            for name, param in plan.params.items()
        },
        "vars": {name: plan.vars[name] for name in own_vars},
        "steps": {step.name: _step(step) for step in plan.steps},
    }


def _step(step: StepPlan) -> Settings:
    options = msgspec.structs.asdict(step)
    for key in ("name", "kind", "settings", "files"):
        del options[key]
    options |= {"needs": sorted(step.needs), "if": options.pop("condition")}
    return options | {step.kind: _plain(make_step(step), step.files)}


def _plain(value: Any, files: dict[str, str]) -> Any:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        plain = {fields[key].alias or key: _plain(inner, files) for key, inner in value}
        if isinstance(value, QuerySettings):
            sql = Sql(value.sql_text(files))
            sql.file, plain["query"] = plain.pop("file"), sql or None
        return plain
    if isinstance(value, dict):
        return {key: _plain(inner, files) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, files) for inner in value]
    return msgspec.to_builtins(value, enc_hook=str)
