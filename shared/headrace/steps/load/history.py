"""Reading which uploads a table has loaded: from its ledger, and from runs that are older."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from headrace.core.errors import NotFound
from headrace.engine.step import StepContext, context_of
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.ports.warehouse import Table, TableRef
from headrace.state.archive import for_all
from headrace.state.ledger import Entry, Ledger, entries_of
from headrace.state.records import Status
from headrace.state.retention import RetentionCutoff
from headrace.state.runs import Journal, RunIndex
from headrace.steps.load.quarantine import rejected_files
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import triggering_files, uploads_of
from headrace.tables.lock import TableLock


@dataclass
class History:
    ledger: Ledger
    # Of the newest entry.
    number: int
    # Otherwise an earlier release has loaded files of which no record is left.
    is_complete: bool = True
    # Otherwise some of its loads are known only from their runs, which do not name the columns.
    is_recorded: bool = True


def history_of(
    services: Services,
    table: TableRef,
    existing: Table | None,
    files: Collection[ObjectInfo] | None = None,
    run_id: str = "",
) -> History:
    """With `files`, only as far as it concerns their names, or this run."""
    stored = entries_of(services, table.id)
    history = History(Ledger(), 0)
    if listed := stored.listed():
        history.number = listed[0].number
    if existing is None:
        return history
    found = stored.read(listed, None if files is None else [file.uri for file in files], run_id)
    entries = [entry for entry in found if entry.table_created == existing.created]
    if TableLock(services, table).predates_ledger() and not any(e.creates_table for e in entries):
        history.is_recorded = False
        history.is_complete = not RetentionCutoff(services).has_passed(existing.created)
        recorded, index = {each.run_id for each in listed}, RunIndex(services)
        if files is None or len(files) > 20:
            run_ids = list(index.created_before(entries[0].at)) if entries else index.recent()
        else:
            run_ids = [run for file in files for run in index.of_file(file.name)]
        unrecorded = sorted(set(run_ids) - recorded)
        earlier = for_all(lambda run: list(_loads(services, run, table, existing)), unrecorded)
        loads = [entry for of_run in earlier for entry in of_run]
        history.is_complete &= all(entry.uploads for entry in loads)
        entries = [*sorted(loads, key=lambda entry: entry.at), *entries]
    for entry in entries:
        history.ledger.add(entry)
    return history


def _loads(services: Services, run_id: str, table: TableRef, existing: Table) -> Iterator[Entry]:
    try:
        journal = Journal(services, run_id)
    except NotFound:
        return
    for step in journal.plan.steps:
        for index, item in enumerate(journal.state.items_of(step.name)):
            has_loaded = step.kind == "load" and item.status is Status.SUCCEEDED
            if has_loaded and item.ended and item.ended >= existing.created:
                context = context_of(journal, step, index)
                if context.table(step.settings["table"]) == table:
                    yield entry_from_run(journal, context, table)


def entry_from_run(journal: Journal, context: StepContext, table: TableRef) -> Entry:
    """For a load by a release that kept no ledger. That never stored which files `from` found."""
    settings, report = LoadSettings.model_validate(context.step.settings), context.report
    rejected = rejected_files(journal) if report.rejects else ()
    refused = {each.file for each in rejected if each.refusal and each.step == context.step.name}
    files = () if settings.source else triggering_files(context, settings)
    uploads = uploads_of(context, settings, [file for file in files if file.version not in refused])
    has_rows = (report.rows_read or 0) > (report.rows_rejected or 0)
    return Entry(
        table=table.id,
        run_id=journal.run.id,
        trigger=journal.run.trigger,
        at=journal.state.item(context.step.name, context.index).ended or journal.run.created,
        uploads=tuple(replace(upload, has_rows=has_rows) for upload in uploads),
        settings=context.step.settings,
    )
