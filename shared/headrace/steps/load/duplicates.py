"""Recognising a file whose name and content an append has loaded before, from the same sheet.

Before it writes, each run leaves a note that it may have loaded a file. Whether it did is asked of
the table itself. So a failed load or a dropped table never makes a file look loaded, and only a
file that has been seen before costs a scan.

A note is named RUN, or for a workbook RUN~CHOICE~SHEET. The choice stands for the step and its
settings, so that the same step need not open the workbook to know its sheet. The first release
named a workbook's note RUN too.
"""

import dataclasses
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from headrace.core.ids import digest, pipeline_of
from headrace.engine.step import StepContext
from headrace.files.names import SOURCE_SHEET, SOURCE_URI
from headrace.manifest.plan import Record
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Parameter, Query, Table, TableRef
from headrace.state import layout
from headrace.state.archive import wherever
from headrace.state.records import Run
from headrace.state.runs import run_record
from headrace.state.store import StateStore
from headrace.steps.load.settings import LoadSettings
from headrace.tables.jobs import read_rows
from headrace.tables.modes.append import files_loaded_by
from headrace.tables.rows import FileRows


class Content(Record, frozen=True, kw_only=True):
    uri: str
    fingerprint: str
    # Once a workbook has been read: its sheet, or empty for the first.
    sheet: str | None = None


class Duplicates:
    def __init__(self, context: StepContext, settings: LoadSettings, table: TableRef) -> None:
        self._context, self._settings, self._table = context, settings, table
        self._store, self._alike = StateStore(context.services), dict[str, bool]()
        step = (context.plan.pipeline, context.step.name)
        self._choice = digest(*step, settings.read.sheet, list(settings.columns), length=12)
        # A batch cannot afford the calls for each file, and a file that replaces has no need.
        self._are_tracked = settings.on_reupload != "replace" and (
            not context.run.batch or settings.source is not None
        )
        self.are_skipped = self._are_tracked and not (context.run.is_replay or context.repeats)

    def identify(self, version: ObjectInfo) -> Content:
        if not self._are_tracked:
            return Content(uri=version.uri, fingerprint="")
        services = self._context.services
        checksum = wherever(services, version, services.objects.checksum)
        return Content(uri=version.uri, fingerprint=digest(version.uri, version.size, checksum))

    def announce(self, contents: Sequence[Content]) -> None:
        for content in contents if self._are_tracked else ():
            of_sheet = "" if content.sheet is None else f"~{self._choice}~{_tag(content.sheet)}"
            self._store.mark(self._notes(content) + self._context.run.id + of_sheet)

    def earlier_loads(self, contents: Sequence[Content]) -> list[str]:
        """`RUN URI SHEET` for each other run that may have loaded one of these."""
        return [
            f"{run_id} {content.uri} {sheet}"
            for content in (contents if self._are_tracked else ())
            for run_id, sheet in self._earlier_runs(content)
            if run_id != self._context.run.id
        ]

    def loaded(self, contents: Sequence[Content], existing: Table | None) -> set[str]:
        """The URIs of those that the table has from other runs."""
        duplicates = self.earlier_loads(contents) if self.are_skipped else []
        query = Query(
            sql=files_loaded_by(self._table, existing),
            parameters={"duplicates": Parameter(type="STRING", value=duplicates)},
            labels=self._context.labels,
        )
        return {row[SOURCE_URI] for row in read_rows(self._context, query)} if duplicates else set()

    def _earlier_runs(self, content: Content) -> Iterator[tuple[str, str]]:
        for note in self._store.names(self._notes(content)):
            run_id, *of_sheet = note.split("~")
            if not of_sheet:
                if run_id not in self._alike:
                    self._alike[run_id] = self._read_alike(run_id)
                if self._alike[run_id]:
                    yield run_id, ""
                continue
            choice, sheet = of_sheet[0], urlsafe_b64decode(of_sheet[1]).decode()
            if choice == self._choice if content.sheet is None else sheet == content.sheet:
                yield run_id, sheet

    def _read_alike(self, run_id: str) -> bool:
        """For a note that names no sheet, the run's plan tells, for as long as that is kept."""
        context, part = self._context, _part(self._settings.read.model_dump())
        is_ours = pipeline_of(run_id) == pipeline_of(context.run.id)
        run = self._store.read(run_record(run_id), Run)
        if run is None:
            return is_ours or not any(part)
        return any(
            (is_ours and step.name == context.step.name)
            or _part(step.settings.get("read", {})) == part
            for step in run.plan.steps
            if step.kind == "load"
        )

    def _notes(self, content: Content) -> str:
        return layout.APPENDS.format(table=self._table.id, fingerprint=content.fingerprint)


def with_sheets(rows: FileRows, contents: Sequence[Content]) -> FileRows:
    """The rows with a column for their sheet, if any is from one that is not the first."""
    uris = defaultdict(list)
    for content in contents:
        if content.sheet:
            uris[content.sheet].append(content.uri)
    if not uris:
        return rows
    cases, parameters = [], {}
    for n, (sheet, names) in enumerate(uris.items()):
        cases.append(f"WHEN {SOURCE_URI} IN UNNEST(@workbooks_{n}) THEN @sheet_{n}")
        parameters[f"workbooks_{n}"] = Parameter(type="STRING", value=names)
        parameters[f"sheet_{n}"] = Parameter(type="STRING", value=sheet)
    sheet = f"CASE {' '.join(cases)} END AS {SOURCE_SHEET.name}"
    sql = f"SELECT * FROM (SELECT *, {sheet} FROM ({rows.query.sql}))"
    query = replace(rows.query, sql=sql, parameters=parameters)
    return dataclasses.replace(rows, fields=(*rows.fields, SOURCE_SHEET), query=query)


def _part(read: Mapping[str, Any]) -> tuple[str, ...]:
    """The `read` settings that choose a part of a file."""
    sheet, *others = (str(read.get(key) or "") for key in ("sheet", "members", "records"))
    return sheet.strip().lower(), *others


def _tag(sheet: str) -> str:
    return urlsafe_b64encode(sheet.encode()).decode()
