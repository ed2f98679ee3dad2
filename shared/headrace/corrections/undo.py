"""The run that takes a run's files out of its tables, or brings them back."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from headrace.core.errors import BadInput, UsageError
from headrace.corrections.loads import Load, correcting_run, loads_of, no_such_file, only_named
from headrace.engine.step import StepContext
from headrace.manifest.plan import Manifest
from headrace.ports.services import Services
from headrace.state.records import Report, Run
from headrace.state.runs import Journal
from headrace.state.uploads import Upload
from headrace.steps.load.rewrite.planning import Planner, granted
from headrace.steps.load.rewrite.settings import as_first_read
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import table_of
from headrace.tables.rows import Rewrite


@dataclass
class Effect:
    """On one table."""

    step: str
    table: str
    files: list[str]
    # How many of the table's rows are from those files.
    rows_held: int
    # The other files from which rows may come back.
    reread: list[str]


def undo_run(
    journal: Journal, manifest: Manifest, *, file: str | None = None, restores: bool = False
) -> Run | None:
    """None if there is nothing to do."""
    run, services = journal.run, journal.services
    if run.correction:
        mend = "Replace a fix with another, or undo its file"
        mend = mend if run.trigger == "fix" else "Undo or --restore its files"
        raise UsageError(
            f"Run {run.id} is itself a correction. {mend} by the run {run.correction.of}."
        )
    wishes, now, has_file = [], services.clock.now(), False
    for load in loads_of(journal, manifest):
        uploads = only_named((load.loaded or load.given) if restores else _in_table(load), file)
        has_file |= bool(uploads)
        changing = [
            replace(upload, is_undone=not restores, undone_at=now, fixed_at=None)
            for upload in load.as_they_stand(uploads)
            if upload.is_undone == restores
        ]
        if changing:
            settings = as_first_read(load.context.step.settings, load.current.settings, {})
            wishes.append((load, settings, changing))
    if file and not has_file:
        raise no_such_file(journal, file)
    trigger = "restore" if restores else "undo"
    return correcting_run(journal, trigger, services.clock.token(), wishes) if wishes else None


def _in_table(load: Load) -> list[Upload]:
    """A file that its own run refused is there if a fix has replaced it."""
    if len(load.loaded) >= max(len(load.journal.run.files), 1):
        return load.loaded
    loaded = {upload.name for upload in load.loaded}
    return [u for u in load.as_they_stand(load.given) if u.name in loaded or u.fixes]


def effects(services: Services, run: Run) -> list[Effect]:
    """What the run would do now. Raises if any of its steps would refuse."""
    try:
        return list(_effects(services, run))
    except BadInput as error:
        raise UsageError(str(error)) from None


def _effects(services: Services, run: Run) -> Iterator[Effect]:
    assert run.correction
    for step in run.plan.steps:
        settings = LoadSettings.model_validate(step.settings)
        for index, target in enumerate(run.correction.targets[step.name]):
            context = StepContext(services, run, run.plan, step, index, 1, {}, Report(), None)
            table = table_of(context, settings)
            planner = Planner(
                context, settings, table, services.warehouse.table(table), target.uploads
            )
            changed = granted(context, table, planner, target.uploads)
            # Only the worker reads files, so it may yet find that more are needed.
            plan = planner.plan(changed, partitions_of=lambda _: ())
            planner.check_files(plan.staged)
            names = {upload.name for upload in changed}
            yield Effect(
                step.name,
                str(table),
                files=sorted({upload.file.uri for upload in changed}),
                rows_held=planner.lookups.rows_held(
                    Rewrite(withdrawn=tuple(sorted(names)), bounds=plan.rewrite.bounds)
                ),
                reread=sorted({each.file.uri for each in plan.staged if each.name not in names}),
            )
