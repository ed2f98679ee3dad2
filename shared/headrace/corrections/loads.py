"""What each load of a run was given, and the run that corrects some of that."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from headrace.core.errors import BadInput, NotFound, UsageError
from headrace.engine.step import StepContext, context_of
from headrace.manifest.plan import Manifest, StepPlan
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import TableRef
from headrace.project.folder import invalid_in
from headrace.state.ledger import entries_of
from headrace.state.records import Run, SourceFile, Status
from headrace.state.runs import Journal
from headrace.state.store import CORRECTING_FORMAT
from headrace.state.uploads import Correction, Target, Upload
from headrace.steps.load.history import entry_from_run
from headrace.steps.load.pinning import pin
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import table_of, triggering_files, uploads_of, with_corrections
from headrace.tables.lock import TableLock
from headrace.triggers.runs import new_run


@dataclass
class Load:
    """A load step of a run, or one item of it."""

    journal: Journal
    context: StepContext
    table: TableRef
    # The step as the project has it now, if it still writes this table.
    current: StepPlan

    @property
    def name(self) -> str:
        return self.context.step.name

    @property
    def has_succeeded(self) -> bool:
        return self.journal.state.item(self.name, self.context.index).status is Status.SUCCEEDED

    @cached_property
    def loaded(self) -> list[Upload]:
        """As the run recorded them."""
        services, run_id = self.journal.services, self.journal.run.id
        stored = entries_of(services, self.table.id)
        for entry in reversed(stored.read([e for e in stored.listed() if e.run_id == run_id])):
            first = entry.uploads[0]
            if first.step == self.name and (self.journal.run.correction or self._is_own(first)):
                return list(entry.uploads)
        if not (self.has_succeeded and self.context.report.rows_read):
            return []
        if not TableLock(services, self.table).predates_ledger():
            return []
        if self.context.step.settings.get("from"):
            raise UsageError(
                f"An earlier release of Headrace ran {self.name} in {run_id}, and did not store "
                "which files its `from` found. Nothing was changed. Load the right files with "
                f"`headrace retry {run_id} --from {self.name}`."
            )
        return list(entry_from_run(self.journal, self.context, self.table).uploads)

    @cached_property
    def given(self) -> list[Upload]:
        """Also those that it refused, and those that it never came to."""
        known = {upload.name: upload for upload in self.loaded}
        if self.journal.run.correction:
            target = self.journal.run.correction.targets[self.name][self.context.index]
            return [known.get(upload.name, upload) for upload in target.uploads]
        context = context_of(self.journal, self.current, self.context.index)
        settings = LoadSettings.model_validate(self.current.settings)
        files: Sequence[SourceFile] = ()
        if not settings.source:
            files = triggering_files(context, settings)
        elif not known:
            # As its next attempt would find them.
            again = dataclasses.replace(context, attempt=context.attempt + 1)
            files = pin(again, settings.model_copy(update={"allow_empty": True}))
        item = self.journal.state.item(self.name, context.index)
        looked = (item.started or self.journal.run.created) if settings.source else None
        fresh = {upload.name: upload for upload in uploads_of(context, settings, files, looked)}
        return list((fresh | known).values())

    def as_they_stand(self, uploads: Sequence[Upload]) -> list[Upload]:
        return with_corrections(self.context, self.table, uploads)

    def _is_own(self, upload: Upload) -> bool:
        return upload.index == self.context.index


def loads_of(journal: Journal, manifest: Manifest) -> Iterator[Load]:
    run, state = journal.run, journal.state
    if not state.status.ended:
        raise UsageError(f"Run {run.id} is {state.status}. Let it end, or cancel it.")
    if invalid := invalid_in(manifest).get(journal.plan.pipeline):
        raise invalid.refusal()
    pipeline = manifest.pipelines.get(journal.plan.pipeline)
    now = {step.name: step for step in pipeline.plan.steps} if pipeline else {}
    for step in (step for step in journal.plan.steps if step.kind == "load"):
        if step.for_each is not None and step.name not in state.fanouts:
            continue
        current = now.get(step.name, step)
        if current.kind != "load" or current.settings["table"] != step.settings["table"]:
            current = step
        for index, _ in enumerate(state.items_of(step.name)):
            context = context_of(journal, step, index)
            try:
                table = table_of(context, LoadSettings.model_validate(step.settings))
            except BadInput:
                # It has no table, so it has written none.
                continue
            yield Load(journal, context, table, current)


def only_named(uploads: Sequence[Upload], name: str | None) -> list[Upload]:
    """By its URI, or by the end of that from a slash on."""
    ending = f"/{(name or '').removeprefix('gs://')}"
    return [
        u
        for u in uploads
        if not name or u.file.uri.endswith(ending) or u.cause.uri.endswith(ending)
    ]


def no_such_file(journal: Journal, name: str) -> NotFound:
    return NotFound(
        f'Run {journal.run.id} has no file "{name}". `headrace runs RUN --json` lists them.'
    )


def correcting_run(
    journal: Journal,
    trigger: str,
    key: str,
    wishes: Sequence[tuple[Load, Mapping[str, Any], Sequence[Upload]]],
) -> Run:
    """Each wish is a load, the settings with which it is to work, and its uploads as wanted."""
    steps, targets, files = {}, defaultdict(list), dict[ObjectInfo, SourceFile]()
    for load, settings, uploads in wishes:
        targets[load.name].append(Target(table=load.table.id, uploads=tuple(uploads)))
        count = len(targets[load.name])
        steps[load.name] = replace(
            load.current,
            settings=dict(settings),
            needs=(),
            condition=None,
            always=False,
            for_each=None if count == 1 else [target.table for target in targets[load.name]],
        )
        files |= {upload.cause: SourceFile(version=upload.cause) for upload in uploads}
    plan = replace(journal.plan, steps=tuple(steps.values()), airflow_connection=None)
    old, of = journal.run, journal.run.correction.of if journal.run.correction else journal.run.id
    run = new_run(journal.services, plan, trigger, key, logical_time=old.logical_time)
    return replace(
        run,
        format=CORRECTING_FORMAT,
        files=tuple(files.values()),
        params=old.params,
        vars=old.vars,
        # Whoever asked for it is watching.
        quiet=True,
        correction=Correction(of=of, targets={name: tuple(each) for name, each in targets.items()}),
    )
