"""Keeping what a load rejected beside its run, and reading it back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from headrace.core.ids import digest
from headrace.engine.step import StepContext
from headrace.files.rejects import (
    Fault,
    Form,
    RejectedRow,
    Rejects,
    fixable_archive,
    fixable_file,
    fixable_name,
)
from headrace.ports.objects import ObjectInfo
from headrace.state import layout
from headrace.state.records import Report
from headrace.state.runs import Journal
from headrace.state.store import StateStore, Versioned
from headrace.steps.load.settings import LoadSettings


class _Stored(Versioned, frozen=True, kw_only=True):
    needs_whole_file: bool
    rejects: list[Rejects]


@dataclass
class RejectedFile:
    step: str
    file: ObjectInfo
    # Uploading its rejected rows alone would replace its good ones, or leave them out.
    needs_whole_file: bool
    # Why none of it was loaded.
    refusal: str | None = None
    form: Form | None = None
    rows: list[RejectedRow] = field(default_factory=list)
    # Of an archive: the form of each member that has rejected rows.
    members: dict[str, Form] = field(default_factory=dict)

    def faults(self) -> Iterator[Fault]:
        return (Fault(row.line, *fault, row.member) for row in self.rows for fault in row.faults)

    @property
    def verdict(self) -> str | None:
        """The refusal, for a reader who is shown the faults beside it."""
        if self.refusal and "max_rejected" in self.refusal:
            return self.refusal.splitlines()[-1]
        return self.refusal

    def to_fix(self) -> tuple[str, bytes] | None:
        """The name and content of a file of its rejected rows, if that can be uploaded alone."""
        if self.needs_whole_file or self.form is None:
            return None
        if len(self.members) < 2:
            originals = [row.original for row in self.rows]
            return fixable_name(self.form, self.file.name), fixable_file(self.form, originals)
        by_member = defaultdict(list)
        for row in self.rows:
            by_member[row.member].append(row.original)
        files = {path: fixable_file(form, by_member[path]) for path, form in self.members.items()}
        return self.file.name.rpartition("/")[2], fixable_archive(files)


def store(context: StepContext, settings: LoadSettings, rejects: list[Rejects]) -> str:
    needs_whole_file = settings.replaces or settings.on_reupload == "replace"
    record = _Stored(needs_whole_file=needs_whole_file, rejects=rejects)
    # Named by content, so that staging the same files again adds nothing.
    name = layout.REJECTS.format(
        run=context.run.id, hash=digest(msgspec.json.encode(record).decode())
    )
    StateStore(context.services).create(name, record)
    return name


def rejected_files(journal: Journal) -> list[RejectedFile]:
    """Of each step's latest attempt."""
    store, files = StateStore(journal.services), dict[tuple[str, int, ObjectInfo], RejectedFile]()
    for step in journal.plan.steps:
        for index, item in enumerate(journal.state.items_of(step.name)):
            names = journal.unpack(item.report, Report).rejects if item.report else ()
            for record in filter(None, (store.read(name, _Stored) for name in names)):
                for rejects in record.rejects:
                    new = RejectedFile(step.name, rejects.file, record.needs_whole_file)
                    file = files.setdefault((step.name, index, rejects.file), new)
                    file.refusal = file.refusal or rejects.refusal
                    file.needs_whole_file |= bool(file.refusal)
                    file.form = file.form or rejects.form
                    file.rows += rejects.rows
                    if rejects.form and rejects.form.member:
                        file.members[rejects.form.member] = rejects.form
    return list(files.values())
