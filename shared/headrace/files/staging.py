"""Streaming files to typed Parquet parts, in one pass unless a later value refutes a guess."""

import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl
from msgspec import structs

from headrace.core.errors import BadInput
from headrace.files.columns import Columns
from headrace.files.conversion import Convention
from headrace.files.input_file import Choices, InputFile
from headrace.files.names import PROVENANCE, RUN_ID, SOURCE_MEMBER, SOURCE_URI, UPLOADED_AT
from headrace.files.private import hiding, is_hiding
from headrace.files.readers import fetched_ahead, open_sheet
from headrace.files.readers.archives import files_in
from headrace.files.readers.base import BLOCK_BYTES, Block, Request, Sheet
from headrace.files.rejects import Fault, Form, RejectedRow, Rejects
from headrace.files.settings import FileSettings
from headrace.files.typed import Conventions, TypedFile
from headrace.files.values.bulk import DTYPES
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Field
from headrace.spec.secrets import Secret

# Of a file that has failed, no more rejected rows are kept than this.
KEPT_OF_FAILED = 1000
_RECORD_BYTES = 4_000_000
_FAULTS_IN_MESSAGE = 3
PART_BYTES = 12_000_000
# What a cell costs beyond its value, and a column of a frame beyond its cells.
_CELL_BYTES, _COLUMN_BYTES = 8, 400


@dataclass
class Staging:
    fields: tuple[Field, ...] = ()
    # The names that `keep` and `quarantine` gave to what is to be used. They may have had more.
    parts: tuple[str, ...] = ()
    rejects: list[str] = field(default_factory=list)
    rows: int = 0
    # With the rows of refused files.
    rejected: int = 0
    # The files of which nothing is staged, and why.
    refused: dict[ObjectInfo, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The new columns that may have become STRING by accident, and why.
    text_by_default: dict[str, str] = field(default_factory=dict)
    # Of an archive, that of its first member.
    forms: dict[ObjectInfo, Form] = field(default_factory=dict)
    # The columns that each file with good rows has.
    filled: dict[ObjectInfo, set[str]] = field(default_factory=dict)
    # The uploads that have good rows.
    with_rows: set[ObjectInfo] = field(default_factory=set)
    # Of the last upload, by member.
    choices: dict[str, Choices] = field(default_factory=dict)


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
) -> Staging:
    """Hand `keep` each part, and `quarantine` the rejected rows. Both return a name.

    The table's columns that no file has are left out, unless they are `wanted`.
    A bad file raises Refused; with `sets_aside`, only if no file is good.
    """
    columns = Columns(settings, table_fields, keys, wanted, is_embedded=is_embedded)
    hash_keys = {name: reveal(c.hash).encode() for name, c in settings.columns.items() if c.hash}
    memory = _Memory(columns, excerpts or {}, hash_keys)
    memory.conventions.update({file: each.conventions for file, each in memory.excerpts.items()})
    while True:
        with hiding(bool(settings.private_columns)), ThreadPoolExecutor(2) as pool:
            attempt = _Pass(memory, Parts(keep, pool, run_id), quarantine, pool)
            if staging := attempt.run(sources, sets_aside):
                return staging


@dataclass
class _Memory:
    """What one pass over the files has learnt for the next."""

    columns: Columns
    excerpts: Mapping[ObjectInfo, Excerpt]
    hash_keys: Mapping[str, bytes]
    conventions: defaultdict[ObjectInfo, Conventions] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # For each refused file: why, how many rows it has, and those of them that are kept.
    refused: dict[ObjectInfo, tuple[str, int, list[Rejects]]] = field(default_factory=dict)
    has_members: bool = False

    def fields(self) -> list[Field]:
        return [*self.columns.fields(), *([SOURCE_MEMBER] if self.has_members else [])]


@dataclass
class _Tally:
    """Of one upload. The members of an archive load together, or not at all."""

    version: ObjectInfo
    read: int = 0
    # Of `read`, the rows outside an excerpt.
    elsewhere: int = 0
    rejected: int = 0
    faults: list[Fault] = field(default_factory=list)
    first_rejects: list[Rejects] = field(default_factory=list)
    is_misread: bool = False
    # The columns of each file in it that has good rows.
    filled: dict[ObjectInfo, set[str]] = field(default_factory=dict)


class Parts:
    """Each part is written while the next is gathered. BigQuery needs all to have one schema."""

    def __init__(
        self, keep: Callable[[io.BytesIO], str], pool: ThreadPoolExecutor, run_id: str
    ) -> None:
        self._keep, self._pool, self._run_id = keep, pool, run_id
        self._waiting: list[tuple[ObjectInfo, pl.DataFrame]] = []
        self._size = 0
        self._written: list[Future[str]] = []
        self._written_files: set[ObjectInfo] = set()
        self._fields: Sequence[Field] | None = None
        # What has been written is wrong, so that the files must be read again.
        self.is_spoilt = False

    def add(self, file: ObjectInfo, rows: pl.DataFrame, fields: Callable[[], list[Field]]) -> None:
        if self.is_spoilt or rows.is_empty():
            return
        if self._size > PART_BYTES and self._may_write(current := fields()):
            if self._written:
                self._written[-1].result()
            self._written_files.update(file for file, _ in self._waiting)
            self._written.append(self._pool.submit(self._write, self._waiting, current))
            self._waiting, self._size = [], 0
        self._waiting.append((file, rows))
        width = len(self._fields or ()) or rows.width
        self._size += int(rows.estimated_size()) + width * (
            rows.height * _CELL_BYTES + _COLUMN_BYTES
        )

    def withdraw(self, file: ObjectInfo) -> None:
        self._waiting = [(other, rows) for other, rows in self._waiting if other != file]
        self.is_spoilt |= file in self._written_files

    def finish(self, fields: Sequence[Field]) -> tuple[str, ...] | None:
        """The names that `keep` gave the parts. None if they are spoilt."""
        names = [part.result() for part in self._written]
        if not self._may_write(fields):
            return None
        return (*names, self._write(self._waiting, fields)) if self._waiting else tuple(names)

    def _may_write(self, fields: Sequence[Field]) -> bool:
        self.is_spoilt |= self._fields is not None and self._fields != fields
        self._fields = fields
        return not self.is_spoilt

    def _write(
        self, waiting: list[tuple[ObjectInfo, pl.DataFrame]], fields: Sequence[Field]
    ) -> str:
        rows = pl.concat([rows for _, rows in waiting], how="diagonal", rechunk=len(waiting) > 100)
        files = pl.DataFrame(
            [(file.uri, file.created, self._run_id, each.height) for file, each in waiting],
            schema={
                # As categories they are written once a part, instead of once a row.
                SOURCE_URI: pl.Enum(list(dict.fromkeys(file.uri for file, _ in waiting))),
                UPLOADED_AT: DTYPES["TIMESTAMP"],
                RUN_ID: pl.Enum([self._run_id]),
                "rows": pl.Int64,
            },
            orient="row",
        )
        positions = pl.select(
            pl.int_range(files.height).repeat_by(files["rows"]).explode()
        ).to_series()
        rows = rows.hstack(files.drop("rows")[positions])
        present = set(rows.columns)
        columns = (as_staged(field, field.name in present) for field in (*fields, *PROVENANCE))
        return self._keep(write_part(rows.select(columns)))


class _Pass:
    def __init__(
        self,
        memory: _Memory,
        parts: Parts,
        quarantine: Callable[[list[Rejects]], str],
        pool: ThreadPoolExecutor,
    ) -> None:
        self._memory, self._parts, self._quarantine, self._pool = memory, parts, quarantine, pool
        self._columns, self._settings = memory.columns, memory.columns.settings
        self._result = Staging()
        self._rejects: list[Rejects] = []
        self._rejects_size = 0

    def run(self, sources: Sequence[InputFile], sets_aside: bool) -> Staging | None:
        """None if another pass is needed."""
        memory, result = self._memory, self._result
        remaining = [source for source in sources if source.version not in memory.refused]
        with closing(fetched_ahead(remaining)) as fetched:
            for source in fetched:
                if not self._stage(source) and not sets_aside:
                    break
        is_failure = bool(memory.refused) and (
            not sets_aside or len(memory.refused) == len(sources)
        )
        fields = memory.fields()
        if is_failure:
            self._result = result = Staging()
            self._rejects = []
        elif (parts := self._parts.finish(fields)) is None:
            return None
        else:
            result.parts = parts
        for version, (cause, rows, rejects) in memory.refused.items():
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

    def _stage(self, source: InputFile) -> bool:
        version, tally = source.version, _Tally(source.version)
        found, stored = dict(self._columns.found), len(self._result.rejects)
        files = files_in(source, self._settings.read.members, self._result.notes)
        try:
            with closing(files):
                for file in files:
                    self._read(file, tally)
            self._judge(tally)
        except BadInput as error:
            # The file must leave no trace, not even in the types of the others' columns.
            self._parts.is_spoilt |= stored < len(self._result.rejects)
            self._parts.withdraw(version)
            self._columns.found = found
            self._rejects = [each for each in self._rejects if each.file != version]
            self._memory.refused[version] = str(error), tally.read, tally.first_rejects
            return False
        self._result.rows += tally.read - tally.elsewhere - tally.rejected
        self._result.rejected += tally.rejected
        self._result.filled |= tally.filled
        self._result.with_rows.update([version] if tally.filled else [])
        return True

    def _read(self, source: InputFile, tally: _Tally) -> None:
        version, good_before = source.version, tally.read - tally.rejected
        self._memory.has_members |= source.member is not None
        request, excerpt = self._columns.request(version.name), self._memory.excerpts.get(version)
        with open_sheet(source, request) as whole:
            sheet = replace(whole, blocks=excerpt.blocks(whole, request)) if excerpt else whole
            if is_hiding():
                form = structs.replace(sheet.form, heading="", is_private=True)
                sheet = replace(sheet, form=form)
            if excerpt:
                tally.read = tally.elsewhere = excerpt.other_rows
            conventions = self._memory.conventions[version]
            given = source.choices.get(source.member or "") or source.choices.get("", {})
            for column, choices in given.items():
                conventions.setdefault(column, {k: Convention(c) for k, c in choices.items()})
            file = TypedFile(
                source,
                sheet,
                self._columns,
                conventions,
                has_lines=not excerpt,
                hash_keys=self._memory.hash_keys,
            )
            is_large = version.size > BLOCK_BYTES or (sheet.form.is_packed and not source.member)
            with closing(self._ahead(sheet.blocks, is_large)) as blocks:
                for block in blocks:
                    rows, faults = file.convert(block)
                    self._parts.is_spoilt |= file.is_retyped or file.is_misread
                    tally.read += block.cells.height + len(block.faults)
                    if faults:
                        self._reject(file, block, faults, tally)
                    if source.member is not None:
                        rows = rows.with_columns(pl.lit(source.member).alias(SOURCE_MEMBER.name))
                    if not self._has_failed(tally):
                        self._parts.add(tally.version, rows, self._memory.fields)
        self._result.notes += file.review()
        self._result.forms.setdefault(tally.version, sheet.form)
        self._result.choices[source.member or ""] = {
            column: {kind: c.choice for kind, c in each.items() if c.choice is not None}
            for column, each in conventions.items()
        }
        tally.is_misread |= file.is_misread
        if tally.read - tally.rejected > good_before:
            tally.filled[version] = {*file.binding.headers, *source.values}

    def _judge(self, tally: _Tally) -> None:
        name, settings = tally.version.name, self._settings
        # What was rejected under a wrong guess may be good, so the next pass judges.
        if not tally.is_misread and not settings.tolerates(tally.rejected, tally.read):
            verdict = too_many(name, tally.faults, tally.rejected, tally.read, settings)
            drift = self._columns.drift(tally.faults)
            raise BadInput(f"{verdict} Fix the file and upload it again.{drift}")

    def _has_failed(self, tally: _Tally) -> bool:
        """A share can only be judged at the end."""
        limit = self._settings.max_rejected
        return isinstance(limit, int) and tally.rejected > limit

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

    def _reject(self, file: TypedFile, block: Block, faults: list[Fault], tally: _Tally) -> None:
        if is_private := is_hiding():
            faults = [fault._replace(value=None) for fault in faults]
        room = max(KEPT_OF_FAILED - tally.rejected, 0)
        tally.rejected += len({fault.line for fault in faults})
        tally.faults += [
            fault._replace(line=fault.line if file.has_lines else 0, member=file.source.member)
            for fault in faults[: _FAULTS_IN_MESSAGE - len(tally.faults)]
        ]
        is_wanted = not (self._has_failed(tally) or self._parts.is_spoilt)
        by_line = itertools.groupby(faults, lambda fault: fault.line)
        rows = [
            RejectedRow(
                line=line if file.has_lines else 0,
                faults=[(fault.column, fault.value, fault.reason) for fault in its_faults],
                original="" if is_private else block.original(line),
                member=file.source.member,
            )
            for line, its_faults in itertools.islice(by_line, None if is_wanted else room)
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
            self._result.rejects.append(self._quarantine(self._rejects))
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


def write_part(rows: pl.DataFrame) -> io.BytesIO:
    part = io.BytesIO()
    rows.write_parquet(part, compression="snappy", statistics=False)
    part.seek(0)
    return part


def notes_on_text(reasons: dict[str, str]) -> list[str]:
    alike = defaultdict(list)
    for name, why in reasons.items():
        alike[why].append(name)
    return [f"{', '.join(names):.1000} became STRING {why}" for why, names in alike.items()]


def as_staged(field: Field, is_present: bool) -> pl.Expr:
    column = (
        pl.col(field.name) if is_present else pl.lit(None, DTYPES[field.type]).alias(field.name)
    )
    if field.type == "TIME":
        return column.dt.to_string("%H:%M:%S%.6f").str.strip_suffix(".000000")
    return column
