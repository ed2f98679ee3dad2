"""Streaming files to typed Parquet parts, in one pass unless a later value refutes a guess."""

import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial

import polars as pl
from msgspec import structs

from headrace.core.errors import BadInput
from headrace.files.columns import Columns
from headrace.files.conversion import Convention
from headrace.files.input_file import InputFile
from headrace.files.names import EVENT_FIELDS, PROVENANCE, SOURCE_LINE, SOURCE_MEMBER
from headrace.files.parts import Parts, write_part
from headrace.files.private import hiding, is_hiding
from headrace.files.progress import FileProgress, Paused, Progress, Staging, Tally
from headrace.files.readers import fetched_ahead, open_sheet
from headrace.files.readers.archives import files_in
from headrace.files.readers.base import BLOCK_BYTES, Block, Request, Sheet, originals_of
from headrace.files.rejects import Fault, RejectedRow, Rejects
from headrace.files.settings import FileSettings
from headrace.files.typed import Conventions, TypedFile
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field
from headrace.spec.secrets import Secret

# Of a file that has failed, no more rejected rows are kept than this.
KEPT_OF_FAILED = 1000
_RECORD_BYTES = 4_000_000
_FAULTS_IN_MESSAGE = 3

# Whether to pause, given the parts so far and whether going on from here would be cheap.
type Pausing = Callable[[int, bool], bool]


@dataclass(frozen=True)
class Excerpt:
    """Some rows of a file, to be read in place of all. Their lines are not known."""

    blocks: Callable[[Sheet, Request], Iterator[Block]]
    # How many good rows the file has besides, and what those have shown.
    other_rows: int
    conventions: Conventions


class Refused(BadInput):
    """Nothing is staged, because of a file. `staging` tells what was rejected."""

    def __init__(self, message: str, staging: Staging) -> None:
        super().__init__(message)
        self.staging = staging


def to_parquet(
    sources: Sequence[InputFile],
    settings: FileSettings,
    *,
    keep: Callable[[io.BytesIO], str],
    quarantine: Callable[[list[Rejects]], str] = lambda _: "",
    table_fields: Sequence[Field] = (),
    keys: Sequence[str] = (),
    wanted: Sequence[str] = (),
    run_id: str = "",
    sets_aside: bool = False,
    is_embedded: bool = False,
    excerpts: Mapping[ObjectInfo, Excerpt] | None = None,
    reveal: Callable[[Secret], str] = lambda _: "",
    measure: Callable[[str, pl.DataFrame], None] = lambda *_: None,
    progress: Progress | None = None,
    should_pause: Pausing = lambda *_: False,
) -> Staging:
    """Hand `keep` each part, and `quarantine` the rejected rows. Both return a name.

    The table's columns that no file has are left out, unless they are `wanted`.
    A bad file raises Refused; with `sets_aside`, only if no file is good.
    After it has raised Paused, call it again with the same arguments and that `progress`.
    """
    columns = Columns(settings, table_fields, keys, wanted, is_embedded=is_embedded)
    hash_keys = {name: reveal(c.hash).encode() for name, c in settings.columns.items() if c.hash}
    job, progress = (
        _Job(columns, excerpts or {}, hash_keys, quarantine, should_pause),
        progress or Progress(),
    )
    columns.found = progress.learnt.found
    progress.learnt.conventions |= {file: each.conventions for file, each in job.excerpts.items()}

    def store(rows: pl.DataFrame) -> str:
        measure(name := keep(write_part(rows)), rows)
        return name

    while True:
        with hiding(bool(settings.private_columns)), ThreadPoolExecutor(2) as pool:
            parts = Parts(progress.written, store, pool, run_id)
            if staging := _Pass(job, progress, parts, pool).run(sources, sets_aside):
                return staging
        progress = Progress(progress.learnt)


@dataclass(frozen=True)
class _Job:
    columns: Columns
    excerpts: Mapping[ObjectInfo, Excerpt]
    hash_keys: Mapping[str, bytes]
    quarantine: Callable[[list[Rejects]], str]
    should_pause: Pausing


class _Pass:
    def __init__(
        self, job: _Job, progress: Progress, parts: Parts, pool: ThreadPoolExecutor
    ) -> None:
        self._job, self._progress, self._parts, self._pool = job, progress, parts, pool
        self._columns, self._settings = job.columns, job.columns.settings
        self._learnt, self._written, self._result = (
            progress.learnt,
            progress.written,
            progress.result,
        )
        self._rejects: list[Rejects] = []
        self._rejects_size = 0
        # No pause comes before some work, or a staging might never end.
        self._has_worked = False

    def run(self, sources: Sequence[InputFile], sets_aside: bool) -> Staging | None:
        """None if another pass is needed."""
        progress, refused, result = self._progress, self._learnt.refused, self._result
        with closing(fetched_ahead(sources[progress.uploads_done :])) as fetched:
            for source in fetched:
                if source.version not in refused and not self._stage(source) and not sets_aside:
                    break
                progress.uploads_done, progress.tally = progress.uploads_done + 1, None
        is_failure = bool(refused) and (not sets_aside or len(refused) == len(sources))
        fields = self._fields()
        if is_failure:
            self._result = result = Staging()
            self._rejects = []
        else:
            self._parts.flush(fields)
            if self._written.is_spoilt:
                return None
            result.parts = tuple(self._written.names)
        for version, (cause, rows, rejects) in refused.items():
            result.refused[version] = cause
            result.rejected += rows
            for each in (Rejects(file=version, refusal=cause), *rejects):
                self._set_aside(each)
        self._store_rejects()
        if is_failure:
            cause, *others = result.refused.values()
            more = f"\nEach of the {len(sources):,} files was refused." if others else ""
            raise Refused(f"{cause}{more}\nNothing was loaded.", result)
        if not result.rows:
            fields = [each for each in fields if each.name in self._settings.columns]
        else:
            result.text_by_default = self._columns.text_by_default()
            result.notes += notes_on_text(result.text_by_default)
        result.fields = (*fields, *PROVENANCE)
        return result

    def _fields(self) -> list[Field]:
        members = [SOURCE_MEMBER] if self._learnt.has_members else []
        return [
            *self._columns.fields(),
            *members,
            *(EVENT_FIELDS if self._learnt.has_events else ()),
        ]

    def _pause_if_due(self, *, is_cheap: bool) -> None:
        if self._has_worked and self._job.should_pause(len(self._written.names), is_cheap):
            self._parts.flush(self._fields())
            self._store_rejects()
            self._learnt.found = self._columns.found
            raise Paused(self._progress)

    def _stage(self, source: InputFile) -> bool:
        version, result = source.version, self._result
        self._pause_if_due(is_cheap=True)
        tally = self._progress.tally or Tally(
            version, dict(self._columns.found), len(result.rejects)
        )
        notes, self._progress.tally = [] if self._progress.tally else result.notes, tally
        try:
            with closing(files_in(source, self._settings.read.members, notes)) as files:
                for file in itertools.islice(files, tally.members_done, None):
                    self._read(file, tally)
                    tally.members_done, tally.file = tally.members_done + 1, None
            self._judge(tally)
        except BadInput as error:
            # The file must leave no trace, not even in the types of the others' columns.
            self._written.is_spoilt |= tally.stored < len(result.rejects)
            self._parts.withdraw(version)
            self._columns.found = tally.found
            self._rejects = [each for each in self._rejects if each.file != version]
            self._learnt.refused[version] = str(error), tally.read, tally.first_rejects
            return False
        result.rows += tally.read - tally.elsewhere - tally.rejected
        result.rejected += tally.rejected
        result.filled |= tally.filled
        result.with_rows.update([version] if tally.filled else [])
        return True

    def _read(self, source: InputFile, tally: Tally) -> None:
        version, excerpt = source.version, self._job.excerpts.get(source.version)
        self._learnt.has_members |= source.member is not None
        at = tally.file or FileProgress(dict(self._columns.found), tally.read - tally.rejected)
        tally.file, request = at, self._columns.request(version.name, at.found)
        if at.place:
            request = replace(request, start=at.place, rows_above=at.totals.rows)
        with open_sheet(source, request) as sheet:
            blocks = excerpt.blocks(sheet, request) if excerpt else sheet.blocks
            blocks = itertools.islice(blocks, 0 if at.place else at.blocks, None)
            form = (
                structs.replace(sheet.form, heading="", is_private=True)
                if is_hiding()
                else sheet.form
            )
            if excerpt:
                tally.read = tally.elsewhere = excerpt.other_rows
            file = TypedFile(
                source,
                replace(sheet, blocks=blocks, form=form),
                self._columns,
                self._conventions_of(source),
                is_misread=tally.is_misread,
                binding=at.binding,
                has_lines=not excerpt,
                hash_keys=self._job.hash_keys,
                totals=at.totals,
            )
            self._convert(file, at, tally)
        self._result.notes += file.review()
        self._result.forms.setdefault(tally.version, form)
        self._result.choices[source.member or ""] = {
            column: {kind: c.choice for kind, c in each.items() if c.choice is not None}
            for column, each in file.conventions.items()
        }
        if tally.read - tally.rejected > at.good_before:
            tally.filled[version] = {*file.binding.headers, *source.values}

    def _conventions_of(self, source: InputFile) -> Conventions:
        conventions = self._learnt.conventions.setdefault(source.version, {})
        given = source.choices.get(source.member or "") or source.choices.get("", {})
        for column, choices in given.items():
            conventions.setdefault(column, {kind: Convention(c) for kind, c in choices.items()})
        return conventions

    def _convert(self, file: TypedFile, at: FileProgress, tally: Tally) -> None:
        source, form = file.source, file.sheet.form
        is_large = source.version.size > BLOCK_BYTES or (form.is_packed and not source.member)
        can_seek = not form.is_packed and form.encoding.lower().startswith(("utf-8", "utf8"))
        with closing(self._ahead(file.sheet.blocks, is_large)) as blocks:
            for block in blocks:
                # Without any place, a reader goes on by passing over the blocks that it has given.
                if block.place or not at.place:
                    at.place = block.place
                    self._pause_if_due(is_cheap=can_seek and block.place is not None)
                rows, faults = file.convert(block)
                self._written.is_spoilt |= file.is_retyped or file.is_misread
                tally.is_misread |= file.is_misread
                tally.read += block.cells.height + len(block.faults)
                if block.events is not None:
                    rows = rows.join(block.events, on=SOURCE_LINE, maintain_order="left")
                    tally.excused, self._learnt.has_events = tally.excused + len(block.faults), True
                if faults:
                    self._reject(file, block, faults, tally)
                if source.member is not None:
                    rows = rows.with_columns(pl.lit(source.member).alias(SOURCE_MEMBER.name))
                if not self._has_failed(tally):
                    self._parts.add(tally.version, rows, self._fields)
                at.blocks, self._has_worked = at.blocks + 1, True

    def _judge(self, tally: Tally) -> None:
        name, settings = tally.version.name, self._settings
        # What was rejected under a wrong guess may be good, so the next pass judges.
        if not tally.is_misread and not settings.tolerates(
            tally.rejected - tally.excused, tally.read
        ):
            verdict = too_many(name, tally.faults, tally.rejected, tally.read, settings)
            drift = self._columns.drift(tally.faults)
            raise BadInput(f"{verdict} Fix the file and upload it again.{drift}")

    def _has_failed(self, tally: Tally) -> bool:
        """A share can only be judged at the end."""
        limit = self._settings.max_rejected
        return isinstance(limit, int) and tally.rejected - tally.excused > limit

    def _ahead(self, blocks: Iterator[Block], is_large: bool) -> Generator[Block]:
        """Fetch and split the next block while this one is typed."""
        if not is_large:
            yield from blocks
            return
        # In this context, which says whether the reader's messages may quote the file.
        fetch = partial(copy_context().run, next, blocks, None)
        coming = self._pool.submit(fetch)
        try:
            while (block := coming.result()) is not None:
                coming = self._pool.submit(fetch)
                yield block
        finally:
            # The file must not be closed under its reader.
            coming.exception()

    def _reject(self, file: TypedFile, block: Block, faults: list[Fault], tally: Tally) -> None:
        if is_private := is_hiding():
            faults = [fault._replace(value=None) for fault in faults]
        room = max(KEPT_OF_FAILED - tally.rejected, 0)
        tally.rejected += len({fault.line for fault in faults})
        tally.faults += [
            fault._replace(line=fault.line if file.has_lines else 0, member=file.source.member)
            for fault in faults[: _FAULTS_IN_MESSAGE - len(tally.faults)]
        ]
        is_wanted = not (self._has_failed(tally) or self._written.is_spoilt)
        grouped = itertools.groupby(faults, lambda fault: fault.line)
        by_line = {
            line: list(its) for line, its in itertools.islice(grouped, None if is_wanted else room)
        }
        texts = [""] * len(by_line) if is_private else originals_of(block, list(by_line))
        rows = [
            RejectedRow(
                line=line if file.has_lines else 0,
                faults=[(fault.column, fault.value, fault.reason) for fault in its_faults],
                original=text,
                member=file.source.member,
            )
            for (line, its_faults), text in zip(by_line.items(), texts, strict=True)
        ]
        version, form = tally.version, file.sheet.form
        if room:
            tally.first_rejects.append(Rejects(file=version, form=form, rows=rows[:room]))
        if is_wanted:
            self._set_aside(Rejects(file=version, form=form, rows=rows))

    def _set_aside(self, rejects: Rejects) -> None:
        self._rejects.append(rejects)
        self._rejects_size += 500 + sum(len(row.original) + 200 for row in rejects.rows)
        if self._rejects_size > _RECORD_BYTES:
            self._store_rejects()

    def _store_rejects(self) -> None:
        if self._rejects:
            self._result.rejects.append(self._job.quarantine(self._rejects))
        self._rejects, self._rejects_size = [], 0


def too_many(
    name: str, faults: Sequence[Fault], rejected: int, read: int, settings: FileSettings
) -> str:
    shown = faults[:_FAULTS_IN_MESSAGE]
    lines = "".join(f"{name}{'/' if fault.member else ' '}{fault}\n" for fault in shown)
    return (
        f"{lines}{rejected:,} of its {read:,} rows {'is' if rejected == 1 else 'are'} bad, "
        f"and max_rejected is {settings.max_rejected}."
    )


def notes_on_text(reasons: dict[str, str]) -> list[str]:
    alike = defaultdict(list)
    for name, why in reasons.items():
        alike[why].append(name)
    return [f"{', '.join(names):.1000} became STRING {why}" for why, names in alike.items()]
