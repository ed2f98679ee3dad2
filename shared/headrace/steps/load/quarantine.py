"""Keeping what a load rejected beside its run, and reading it back."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.files.rejects import (
    Fault,
    Form,
    RejectedRow,
    Rejects,
    faults_of,
    fixable_archive,
    fixable_file,
    fixable_name,
)
from headrace.files.settings import FileSettings
from headrace.ports.objects import ObjectInfo
from headrace.state import layout
from headrace.state.records import Report
from headrace.state.runs import Journal
from headrace.state.store import StateStore, Versioned
from headrace.steps.load.events import input_file


class _Stored(Versioned, frozen=True, kw_only=True):
    # Read only by the first release, in which rejected rows came back as a new upload.
    needs_whole_file: bool
    rejects: list[Rejects]


@dataclass
class RejectedFile:
    step: str
    file: ObjectInfo
    # The position in the step's `for_each`, or 0.
    index: int = 0
    # Why none of it was loaded.
    refusal: str | None = None
    form: Form | None = None
    rows: list[RejectedRow] = field(default_factory=list)
    # Of an archive: the form of each member that has rejected rows.
    members: dict[str, Form] = field(default_factory=dict)

    def faults(self) -> Iterator[Fault]:
        return faults_of(self.rows)

    @property
    def verdict(self) -> str | None:
        """The refusal, for a reader who is shown the faults beside it."""
        if self.refusal and "max_rejected" in self.refusal:
            return self.refusal.splitlines()[-1]
        return self.refusal

    def to_fix(self, journal: Journal) -> tuple[str, bytes] | None:
        """The name and content of a file of its rejected rows, if the others were loaded."""
        if self.refusal or self.form is None:
            return None
        rows = defaultdict[Form, dict[int, str]](dict)
        for row in self.rows:
            rows[self.members.get(row.member or "", self.form)][row.line] = row.original
        forms = list(self._read_again(journal, rows) if self.form.is_private else rows.items())
        files = {form.member or "": fixable_file(form, [*its.values()]) for form, its in forms}
        if len(files) > 1:
            return self.file.name.rpartition("/")[2], fixable_archive(files)
        return fixable_name(self.form, self.file.name), files.popitem()[1]

    def _read_again(
        self, journal: Journal, rows: Mapping[Form, Collection[int]]
    ) -> Iterator[tuple[Form, dict[int, str]]]:
        from headrace.files.originals import originals  # imports Polars

        [step] = (step for step in journal.plan.steps if step.name == self.step)
        written = {k: v for k, v in step.settings.items() if k in FileSettings.model_fields}
        source = input_file(journal.services, self.file)
        for form, found in originals(source, FileSettings.model_validate(written), rows):
            yield form, dict(sorted(found.items()))


def store(context: StepContext, rejects: list[Rejects]) -> str:
    record = _Stored(needs_whole_file=False, rejects=rejects)
    # Named by content, so that staging the same files again adds nothing.
    name = layout.REJECTS.format(
        run=context.run.id, hash=digest(msgspec.json.encode(record).decode())
    )
    StateStore(context.services).create(name, record)
    return name


def refused_files(context: StepContext) -> list[ObjectInfo]:
    """Those of which this attempt loads nothing."""
    records = (StateStore(context.services).read(name, _Stored) for name in context.report.rejects)
    return [each.file for record in records if record for each in record.rejects if each.refusal]


def rejected_files(journal: Journal) -> list[RejectedFile]:
    """Of each step's latest attempt."""
    store, files = StateStore(journal.services), dict[tuple[str, int, ObjectInfo], RejectedFile]()
    for step in journal.plan.steps:
        for index, item in enumerate(journal.state.items_of(step.name)):
            names = journal.unpack(item.report, Report).rejects if item.report else ()
            for record in filter(None, (store.read(name, _Stored) for name in names)):
                for rejects in record.rejects:
                    new = RejectedFile(step.name, rejects.file, index)
                    file = files.setdefault((step.name, index, rejects.file), new)
                    file.refusal = file.refusal or rejects.refusal
                    file.form = file.form or rejects.form
                    file.rows += rejects.rows
                    if rejects.form and rejects.form.member:
                        file.members[rejects.form.member] = rejects.form
    return list(files.values())
