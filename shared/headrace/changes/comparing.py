"""The changes from one version of a project to another, each with what it affects."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headrace.changes import dangers
from headrace.changes.grants import grants_of
from headrace.changes.model import Change, Subject
from headrace.changes.settings import Difference, differences
from headrace.changes.version import Settings, Sql, Version
from headrace.core.logs import masked_in
from headrace.lineage.graph import table_names
from headrace.lineage.model import Flow, Node
from headrace.lineage.names import keys_used
from headrace.lineage.tables import unknown_in
from headrace.manifest.plan import Pipeline, StepPlan
from headrace.project.folder import PROJECT_FILE
from headrace.spec.literals import literal_secrets

type _Choice = Callable[[Pipeline, StepPlan], bool]


@dataclass
class Comparer:
    old: Version
    new: Version
    # Gains what could not be followed, as the changes are listed.
    notes: set[str] = field(default_factory=set)

    def changes(self) -> Iterator[Change]:
        if self.old.reading.written[PROJECT_FILE] is not None:
            yield from self._of_project()
        gone = [name for name in self.old.pipelines if name not in self.new.pipelines]
        come = [name for name in self.new.pipelines if name not in self.old.pipelines]
        former = _pairs(gone, come, self._pipeline_likeness)
        for name in self.new.pipelines:
            if name in former or name not in come:
                yield from self._of_pipeline(former.get(name, name), name)
            else:
                yield from self._of_new_pipeline(name)
        for name in gone:
            if name not in former.values():
                change = Change(subject="pipeline", action="removed", name=name, pipeline=name)
                yield self._affecting(_marked(change, dangers.REMOVED_PIPELINE), _steps_of(name))
        yield from self._of_tables()
        before, after = grants_of(self.old.manifest), grants_of(self.new.manifest)
        yield from (Change(subject="grant", action="added", name=n) for n in sorted(after - before))
        for name in sorted(before - after):
            yield Change(subject="grant", action="removed", name=name)

    def _of_project(self) -> Iterator[Change]:
        as_written = not self.old.reading.has_valid_settings
        before, after = (each.settings(as_written=as_written) for each in (self.old, self.new))
        for difference in differences(before, after):
            change = _marked(_change("setting", difference), dangers.of_project(difference))
            yield self._affecting(change, self._users_of(difference))

    def _users_of(self, difference: Difference) -> _Choice:
        """The steps that a setting of headrace.yaml bears on."""
        match difference.at:
            case ("vars", str(var), *_):
                return lambda pipeline, step: (
                    _uses_var(step, var) and not self._overrides(pipeline.name, var)
                )
            case ("connections", name, *_):
                return lambda _, step: step.settings.get("connection") == name
        return lambda *_: dangers.of_project(difference) is not None

    def _overrides(self, pipeline: str, var: str) -> bool:
        own = self.new.is_valid(pipeline) and self.new.pipeline(pipeline, as_written=False)["vars"]
        return var in (own or ())

    def _of_new_pipeline(self, name: str) -> Iterator[Change]:
        settings = self.new.pipeline(name, as_written=False)
        change = Change(subject="pipeline", action="added", name=name, pipeline=name)
        yield self._affecting(change, _steps_of(name))
        for difference in differences({}, settings["trigger"], ("trigger",)):
            change = replace(_change("trigger", difference), pipeline=name)
            yield self._affecting(change, _steps_of(name))

    def _of_pipeline(self, was: str, name: str) -> Iterator[Change]:
        as_written = not self.old.is_valid(was)
        before = self.old.pipeline(was, as_written=as_written)
        after = self.new.pipeline(name, as_written=as_written)
        if was != name:
            change = Change(subject="pipeline", action="renamed", name=name, before=was, after=name)
            change = _marked(replace(change, pipeline=name), dangers.RENAMED_PIPELINE)
            yield self._affecting(change, _steps_of(name))
        steps = before.pop("steps"), after.pop("steps")
        for difference in differences(before, after):
            subject: Subject = "trigger" if difference.at[0] == "trigger" else "setting"
            change = _marked(_change(subject, difference), dangers.of_pipeline(difference))
            yield self._affecting(replace(change, pipeline=name), _steps_of(name, difference))
        for change in self._of_steps((was, name), *steps):
            chosen = {(name, change.step), (was, change.step)}
            yield self._affecting(replace(change, pipeline=name), _steps_named(chosen))
        if not as_written:
            yield from self._of_files(self.old.manifest.pipeline(was), name)

    def _of_steps(self, names: tuple[str, str], old: Settings, new: Settings) -> Iterator[Change]:
        def likeness(was: str, step: str) -> float:
            written = _written(self.old, names[0], was) & _written(self.new, names[1], step)
            return len(written) + (not any(differences(old[was], new[step])))

        gone = [step for step in old if step not in new]
        former = _pairs(gone, [step for step in new if step not in old], likeness)
        for step, settings in new.items():
            was = former.get(step, step)
            if was not in old:
                yield Change(subject="step", action="added", name=step, step=step)
                continue
            if was != step:
                yield Change(
                    subject="step", action="renamed", name=step, step=step, before=was, after=step
                )
            for difference in differences(old[was], settings):
                change = _change(_subject_in_step(difference), difference)
                yield _marked(replace(change, step=step), dangers.of_step(difference))
        for step in gone:
            if step not in former.values():
                yield Change(subject="step", action="removed", name=step, step=step)

    def _of_files(self, old: Pipeline, name: str) -> Iterator[Change]:
        """Those that programs and Spark jobs are given."""
        before, after = (
            old.requirements.uploads,
            self.new.manifest.pipeline(name).requirements.uploads,
        )
        for file in sorted(before | after):
            if file not in before & after:
                change = Change(
                    subject="file", action="added" if file in after else "removed", name=file
                )
            elif _content(self.old.root / file) != _content(self.new.root / file):
                change = Change(subject="file", action="changed", name=file)
            else:
                continue
            yield self._affecting(
                replace(change, pipeline=name),
                lambda pipeline, step: pipeline.name == name and step.kind in _PROGRAMS,
            )

    def _of_tables(self) -> Iterator[Change]:
        still = {node for flow in self.new.graph.flows for node in flow.writes}
        lost = {node for flow in self.old.graph.flows for node in flow.writes} - still
        for name in table_names(lost):
            readers = [flow for flow, _ in self.new.graph.readers(Node("table", name))]
            change = Change(subject="table", action="removed", name=name)
            fed = _writes(self.new.graph.after(readers))
            yield _with_reach(_marked(change, dangers.UNWRITTEN_TABLE), {Node("table", name)}, fed)

    def _pipeline_likeness(self, was: str, name: str) -> float:
        """Above 0 only if they have all steps alike, or share most of their steps and outputs."""
        before, after = (
            self.old.pipeline(was, as_written=True),
            self.new.pipeline(name, as_written=True),
        )
        traits = [
            {*settings["steps"], *_written(version, each), repr(settings.get("trigger"))}
            for version, each, settings in ((self.old, was, before), (self.new, name, after))
        ]
        share = len(traits[0] & traits[1]) / len(traits[0] | traits[1])
        has_same_steps = not any(differences(before["steps"], after["steps"]))
        is_alike = has_same_steps or _written(self.old, was) & _written(self.new, name)
        return share + has_same_steps if is_alike else 0

    def _affecting(self, change: Change, is_affected: _Choice) -> Change:
        """What the steps fed before counts too, since a change may be that they feed it no more."""
        own: set[Node] = set()
        fed: set[Node] = set()
        for version in (self.old, self.new):
            chosen = {
                (pipeline.name, step.name)
                for pipeline in version.manifest.pipelines.values()
                for step in pipeline.plan.steps
                if is_affected(pipeline, step)
            }
            flows = [f for f in version.graph.flows if (f.step.pipeline, f.step.step) in chosen]
            reached = version.graph.after(flows)
            own |= _writes(flows)
            fed |= _writes(reached)
            if version is self.new:
                self.notes.update(unknown_in(reached))
        return _with_reach(change, own, fed)


_PROGRAMS = ("command", "dataproc")


def _steps_of(name: str, difference: Difference | None = None) -> _Choice:
    """Those of a pipeline that one of its own settings bears on."""
    match difference and difference.at:
        case ("description",):
            return lambda *_: False
        case ("vars", str(var), *_):
            return lambda pipeline, step: pipeline.name == name and _uses_var(step, var)
    return lambda pipeline, _: pipeline.name == name


def _steps_named(names: Collection[tuple[str, str | None]]) -> _Choice:
    return lambda pipeline, step: (pipeline.name, step.name) in names


def _uses_var(step: StepPlan, name: str) -> bool:
    used = keys_used("vars", [step.settings, step.files, step.for_each, step.condition])
    return name in used or "*" in used


def _subject_in_step(difference: Difference) -> Subject:
    if isinstance(difference.before, Sql) or isinstance(difference.after, Sql):
        return "sql"
    return "column" if difference.at[:2] == ("load", "columns") else "setting"


def _change(subject: Subject, difference: Difference) -> Change:
    def shown(value: Any) -> Any:
        # A credential that was typed into the YAML must not spread to a pull request.
        found = literal_secrets(value, None, difference.at)
        secrets = [secret for at, secret in found if at[-1] not in ("secret", "env")]
        return masked_in(_without_empty(value), secrets)

    return Change(
        subject=subject,
        action=difference.action,
        name=getattr(difference.after, "file", None) or ".".join(map(str, difference.at)),
        before=shown(difference.before),
        after=shown(difference.after),
    )


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_empty(v) for k, v in value.items() if v not in (None, [], {})}
    if isinstance(value, list):
        return list(map(_without_empty, value))
    return "".join(value) if isinstance(value, Sql) else value


def _marked(change: Change, reason: str | None) -> Change:
    return replace(change, dangerous=reason is not None, reason=reason)


def _with_reach(change: Change, own: set[Node], fed: set[Node]) -> Change:
    return replace(
        change,
        tables=tuple(table_names(own)),
        downstream=tuple(table_names(fed - own)),
        destinations=tuple(str(node) for node in sorted(fed) if node.kind != "table"),
    )


def _writes(flows: Iterable[Flow]) -> set[Node]:
    return {node for flow in flows for node in flow.writes}


def _written(version: Version, pipeline: str, step: str | None = None) -> set[Node]:
    flows = (flow for flow in version.graph.flows if flow.step.pipeline == pipeline)
    return _writes(flow for flow in flows if step in (None, flow.step.step))


def _pairs(
    gone: list[str], come: list[str], likeness: Callable[[str, str], float]
) -> dict[str, str]:
    """For each new name that is a renaming, the old one. The most alike are paired first."""
    scored = sorted((-likeness(was, name), was, name) for was in gone for name in come)
    former: dict[str, str] = {}
    for score, was, name in scored:
        if score and name not in former and was not in former.values():
            former[name] = was
    return former


def _content(path: Path) -> bytes:
    # Git may have changed the line endings of either.
    return path.read_bytes().replace(b"\r\n", b"\n")
