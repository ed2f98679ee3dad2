"""Which rows must leave a table, and which files must be read, when some of its uploads change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from headrace.core.errors import BadInput, ObjectMissing
from headrace.engine.step import StepContext
from headrace.ports.objects import ObjectInfo
from headrace.ports.warehouse import Table, TableRef
from headrace.state.archive import for_all, locate
from headrace.state.ledger import Entry, Ledger, is_duplicate
from headrace.state.uploads import Upload
from headrace.steps.load.checkpoint import Watch
from headrace.steps.load.extents import identifying, overlap, partition_column
from headrace.steps.load.history import History, history_of
from headrace.steps.load.rewrite.lookups import Lookups
from headrace.steps.load.settings import LoadSettings
from headrace.steps.load.uploads import with_corrections
from headrace.tables.rows import Rewrite

type PartitionsOf = Callable[[Upload], Collection[str]]


@dataclass
class RewritePlan:
    rewrite: Rewrite
    # What other loads must not have touched by the time that it is applied.
    watch: Watch
    # The uploads whose rows are staged, the changed ones among them.
    staged: list[Upload] = field(default_factory=list)
    # In replace_partitions: which of each upload's partitions.
    partitions: dict[str, set[str]] | None = None
    # From each former name of a column to the one that it was given.
    renames: dict[str, str] = field(default_factory=dict)


class Planner:
    def __init__(
        self,
        context: StepContext,
        settings: LoadSettings,
        table: TableRef,
        existing: Table | None,
        uploads: Sequence[Upload],
    ) -> None:
        self._context, self._settings, self._table = context, settings, table
        self._existing, self.lookups = existing, Lookups(context, settings, table, existing)
        self._causes = [upload.cause for upload in uploads]
        # Only in these modes does any file take the place of one with another name.
        self._history = self._read(None if settings.replaces else self._causes)

    @property
    def ledger(self) -> Ledger:
        """Until `plan` is called, as it was."""
        return self._history.ledger

    def plan(self, changed: Sequence[Upload], partitions_of: PartitionsOf) -> RewritePlan:
        """`partitions_of` is asked about the uploads whose partitions the ledger does not know."""
        run, settings = self._context.run, self._context.step.settings
        self._entry = Entry(
            table=self._table.id,
            run_id=run.id,
            trigger=run.trigger,
            at=run.created,
            uploads=tuple(changed),
            settings=settings,
            is_correction=run.correction is not None,
        )
        self._was = self._surviving(self.ledger)
        self._was_newest = _groups(self.ledger)[:1]
        self._displaced = self.ledger.add(self._entry)
        self._changed = [replace(upload, settings=settings) for upload in changed]
        self._names = {upload.name for upload in (*changed, *self._displaced)}
        if self._context.repeats and self._settings.source and not self._displaced:
            # A release without a ledger has made the first load.
            self._names |= self.lookups.uploads_of_run()
        if self._existing is None and all(upload.is_undone for upload in changed):
            plan = RewritePlan(Rewrite(is_idle=True), Watch(after=self._history.number))
        elif self._settings.mode == "replace":
            plan = self._of_table()
        elif self._settings.mode == "replace_partitions":
            plan = self._of_partitions(partitions_of)
        else:
            plan = self._of_keys() if self._settings.is_keyed else self._of_files()
        plan.renames = self.ledger.renames | plan.renames
        uris = {each.cause.uri for each in (*plan.staged, *changed, *self._displaced)}
        plan.watch = replace(plan.watch, uris=tuple(sorted(uris)))
        return plan

    def check_files(self, uploads: Iterable[Upload]) -> None:
        """Refuse unless all that it takes to read these again is still there."""

        def problem(file: ObjectInfo) -> str | None:
            try:
                locate(self._context.services, file)
            except ObjectMissing:
                return f"{file.uri} as uploaded at {file.created:%Y-%m-%d %H:%M:%S} UTC"
            return None

        needed = list(dict.fromkeys(file for upload in uploads for file in _files_of(upload)))
        if gone := list(filter(None, for_all(problem, needed))):
            more = f", and {len(gone) - 1:,} more" if len(gone) > 1 else ""
            raise BadInput(
                f"{self._table} would have to get rows from a file that is gone: {gone[0]}{more}. "
                "Nothing was changed. Give that file's run its content again, with "
                "`headrace fix RUN FILE --whole`, or upload a new file with the right rows."
            )

    def _of_files(self) -> RewritePlan:
        """Each upload has rows of its own, which go and come together."""
        surviving = self._surviving(self.ledger)
        uris = {upload.file.uri for upload in (*self._changed, *self._displaced)}
        related = [upload for upload in self.ledger if upload.file.uri in uris]
        now, was = ({u.name for u in each if u.file.uri in uris} for each in (surviving, self._was))
        names = self._names | (now ^ was)
        if self._settings.on_reupload == "replace":
            # Also those that were loaded before the setting was.
            names |= {upload.name for upload in related} - now
        staged = [upload for upload in surviving if upload.name in names]
        rewrite = Rewrite(
            withdrawn=tuple(sorted(names)),
            added=tuple(sorted({upload.name for upload in staged})),
            bounds=self._bounds(names, [*self._displaced, *related]),
        )
        return RewritePlan(rewrite, Watch(after=self._history.number), staged)

    def _of_keys(self) -> RewritePlan:
        """Rows that go may have hidden those of any other file with the same keys."""
        plan = self._of_files()
        withdrawn = set(plan.rewrite.withdrawn) - set(self._only_adding(plan.rewrite.added))
        rewrite = plan.rewrite = replace(plan.rewrite, withdrawn=tuple(sorted(withdrawn)))
        spans = self.lookups.spans_held(rewrite) if withdrawn else None
        if spans is None:
            return plan
        plan.watch = replace(plan.watch, spans=spans)
        if self._settings.mode == "history" and not self._settings.order_by:
            # A row's time is its upload's, which no other file shares.
            return plan
        whole = self._read(None)
        whole.ledger.add(self._entry)
        self._require_complete(whole)
        plan.renames = whole.ledger.renames
        plan.staged += [
            upload
            for upload in self._surviving(whole.ledger)
            if upload.name not in rewrite.added and upload.has_rows and overlap(upload.spans, spans)
        ]
        if self._existing and whole.is_recorded:
            own = (f.name for f in self._existing.fields if not f.name.startswith("_"))
            loaded = {
                *whole.ledger.columns,
                *whole.ledger.renames.values(),
                *self._settings.columns,
            }
            kept = tuple(name for name in own if name.lower() not in loaded)
            plan.rewrite = replace(rewrite, kept_columns=kept)
        return plan

    def _only_adding(self, added: Collection[str]) -> Iterable[str]:
        """The changed uploads that still give every row that they gave."""
        context, before = self._context, {upload.name: upload for upload in self._displaced}
        for upload in self._changed:
            old = before.get(upload.name)
            if upload.name not in added:
                continue
            if old is None or old.is_undone:
                is_the_same = old is not None or not context.repeats
            else:
                earlier, new = upload.fixes[: len(old.fixes)], upload.fixes[len(old.fixes) :]
                is_the_same = (
                    old.fixes == earlier
                    and not any(fix.is_whole for fix in new)
                    # As ever, a replay under other settings only writes over its own rows.
                    and (context.run.is_replay or _read_as(old) == _read_as(upload))
                )
            if is_the_same:
                yield upload.name

    def _of_table(self) -> RewritePlan:
        newest, watch = _groups(self.ledger)[:1], Watch(after=self._history.number, spans={})
        position, members = newest[0] if newest else ("", [])
        is_touched = any(upload.name in self._names for upload in members)
        if not is_touched and [p for p, _ in newest] == [p for p, _ in self._was_newest]:
            return RewritePlan(Rewrite(is_idle=True), watch)
        if not newest:
            self._require_complete(self._history)
        rewrite = Rewrite(withdrawn=tuple(sorted(self._names)), position=position)
        return RewritePlan(rewrite, watch, members)

    def _of_partitions(self, partitions_of: PartitionsOf) -> RewritePlan:
        undecided = {name for upload in self._changed for name in upload.partitions or ()}
        if known := [upload.partitions for upload in self._displaced]:
            undecided.update(*filter(None, known))
        if None in known or self._names - {u.name for u in (*self._displaced, *self._changed)}:
            undecided |= self.lookups.partitions_held(sorted(self._names))
        groups = {
            each.name: members for _, members in _groups(self.ledger)[::-1] for each in members
        }
        newest_changed, touched = max(self._names), set[str]()
        wanted, staged = defaultdict[str, set[str]](set), dict[tuple[str, str], Upload]()

        def among(upload: Upload, names: set[str]) -> set[str]:
            own = partitions_of(upload) if upload.partitions is None else upload.partitions
            return names.intersection(own)

        for name in sorted(groups, reverse=True):
            if not undecided:
                break
            members = [upload for upload in groups[name] if upload.has_rows]
            won = set[str]().union(*(among(m, undecided) for m in members if m.name == name))
            undecided -= won
            if won and (name <= newest_changed or any(m.name in self._names for m in members)):
                touched |= won
                for member in members:
                    if own := among(member, won):
                        wanted[member.name] |= own
                        staged[member.name, member.step] = member
        if undecided:
            self._require_complete(self._history)
        rewrite = Rewrite(
            withdrawn=tuple(sorted(self._names)),
            partitions=tuple(sorted(touched | undecided)),
            is_idle=not touched and not undecided,
        )
        watch = Watch(after=self._history.number, spans={})
        return RewritePlan(rewrite, watch, list(staged.values()), dict(wanted))

    def _surviving(self, ledger: Ledger) -> list[Upload]:
        by_uri = defaultdict(list)
        for upload in sorted(ledger, key=lambda upload: upload.name):
            if not upload.is_undone:
                by_uri[upload.file.uri].append(upload)
        surviving = []
        for versions in by_uri.values():
            if self._settings.on_reupload == "replace":
                newest = max((upload.name for upload in versions if upload.has_rows), default="")
                surviving += [upload for upload in versions if upload.name == newest]
            else:
                surviving += _without_duplicates(versions)
        return surviving

    def _bounds(self, names: set[str], records: Sequence[Upload]) -> tuple[str, str] | None:
        """Of the partitions in which these uploads have rows."""
        column = partition_column(self._settings)
        held = (self._existing.layout.partition_by or "") if self._existing else ""
        is_fixed = self._settings.mode == "append" or column in identifying(self._settings)
        spans = [each.spans.get(column) for each in records if each.name in names and each.has_rows]
        is_known = names <= {upload.name for upload in self._displaced} and None not in spans
        if column == held.lower() and is_fixed and spans and is_known:
            ends = [str(end) for span in filter(None, spans) for end in span]
            return min(ends), max(ends)
        return None

    def _read(self, files: Sequence[ObjectInfo] | None) -> History:
        context = self._context
        return history_of(context.services, self._table, self._existing, files, context.run.id)

    def _require_complete(self, history: History) -> None:
        if not history.is_complete:
            raise BadInput(
                f"An earlier release of Headrace loaded files into {self._table}, and no record "
                "says which. Their rows may have to come back, so nothing was changed. Upload a "
                "new file with the right rows, or `headrace replay` the files into a new table."
            )


def granted(
    context: StepContext, table: TableRef, planner: Planner, wishes: Sequence[Upload]
) -> list[Upload]:
    """The records of these uploads as they are to be, whatever has happened to them since."""

    def records() -> Iterator[tuple[Upload, Upload]]:
        unknown = []
        for wish in wishes:
            standing = planner.ledger.standing_for(replace(wish, settings=context.step.settings))
            yield from ((wish, held) for held in standing)
            unknown += [] if standing else [wish]
        bare = [replace(wish, fixes=(), fixed_at=None, undone_at=None) for wish in unknown]
        yield from zip(unknown, with_corrections(context, table, bare) if bare else (), strict=True)

    uploads = {}
    for wish, held in records():
        if _is_later(wish.fixed_at, held.fixed_at):
            values = wish.values | held.values
            held = replace(held, fixes=wish.fixes, fixed_at=wish.fixed_at, values=values)
        if _is_later(wish.undone_at, held.undone_at):
            held = replace(held, is_undone=wish.is_undone, undone_at=wish.undone_at)
        uploads[held.name] = replace(held, settings={})
    return list(uploads.values())


def _is_later(wish: datetime | None, held: datetime | None) -> bool:
    return wish is not None and (held is None or wish >= held)


def _groups(ledger: Ledger) -> list[tuple[str, list[Upload]]]:
    """The surviving files of each load that replaced, with its position. Newest first."""
    by_name = defaultdict(list)
    for upload in ledger:
        by_name[upload.name].append(upload)
    groups, seen = [], set[str]()
    for position, names in sorted(ledger.groups.items()):
        members = [upload for name in sorted(names) for upload in by_name[name]]
        alive = [upload for upload in members if not upload.is_undone]
        # Once all that a load brought is undone, the load before it counts again.
        if alive and (alive == members or any(upload.name not in seen for upload in alive)):
            groups.append((position, alive))
        seen |= names
    return groups[::-1]


def _without_duplicates(versions: Sequence[Upload]) -> Iterable[Upload]:
    first: dict[str, Upload] = {}
    for upload in versions:
        earlier = first.setdefault(upload.fingerprint, upload)
        is_replaced = any(fix.is_whole for fix in (*earlier.fixes, *upload.fixes))
        if earlier.name == upload.name or is_replaced or not is_duplicate(upload, earlier):
            yield upload


def _files_of(upload: Upload) -> list[ObjectInfo]:
    files = [upload.file]
    for fix in upload.fixes:
        files = [fix.file] if fix.is_whole else [*files, fix.file]
    return files


def _read_as(upload: Upload) -> tuple[object, ...]:
    return upload.file, upload.settings, upload.values
