"""Which events of a subscription's files have come before, in those files or in earlier ones.

A pipeline has a series that lists the ids of the last days. Whoever writes its next record has
judged some files against all those ids, and adds theirs. A file's verdict then stands for good, so
every later reading of it, as for a replay or an undo, gives the same rows.
"""

import functools
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import TYPE_CHECKING

from headrace.core.errors import PermanentError
from headrace.core.ids import digest
from headrace.files.input_file import InputFile
from headrace.manifest.plan import EVENTS_BUCKET, Record
from headrace.ports.objects import ObjectInfo
from headrace.ports.services import Services
from headrace.state import layout
from headrace.state.archive import for_all, open_upload
from headrace.state.store import Numbered, Series, StateStore, Versioned

if TYPE_CHECKING:
    import polars as pl

# As long as Pub/Sub keeps a message, and longer than Stripe, GitHub or Shopify deliver one again.
REMEMBERED = timedelta(days=7)
# Small segments are joined up to this many ids, so that a batch reads few and holds one.
_SEGMENT_IDS = 500_000
# Files are judged together up to this size, which bounds the ids in memory.
_BYTES_AT_ONCE = 50_000_000


class Verdict(Versioned, frozen=True, kw_only=True):
    events: int
    # Their lines.
    duplicates: tuple[int, ...] = ()


class _Segment(Record, frozen=True, kw_only=True):
    """An object with the hashes of some ids."""

    name: str
    ids: int
    first: datetime
    last: datetime


class _Seen(Numbered, frozen=True, kw_only=True):
    segments: tuple[_Segment, ...] = ()
    # Those that this record has passed, by their names.
    verdicts: dict[str, Verdict] = {}
    # The segments that it no longer needs.
    dropped: tuple[str, ...] = ()


class _Overtaken(Exception):
    pass


def holds_events(services: Services, version: ObjectInfo) -> bool:
    return version.bucket == services.deployment.bucket(EVENTS_BUCKET)


def input_file(services: Services, version: ObjectInfo) -> InputFile:
    def duplicates() -> frozenset[int]:
        return frozenset(verdicts_of(services, [version])[version].duplicates)

    opening = functools.partial(open_upload, services, version)
    return InputFile(
        version, opening, duplicates=duplicates if holds_events(services, version) else None
    )


def verdicts_of(services: Services, files: Iterable[ObjectInfo]) -> dict[ObjectInfo, Verdict]:
    by_pipeline = defaultdict(list)
    for file in files:
        by_pipeline[file.name.partition("/")[0]].append(file)
    return {
        file: verdict
        for pipeline, own in by_pipeline.items()
        for file, verdict in _Memory(services, pipeline).verdicts(own).items()
    }


class _Memory:
    def __init__(self, services: Services, pipeline: str) -> None:
        self._services, self._store, self._pipeline = services, StateStore(services), pipeline
        self._bucket = services.deployment.state_bucket
        self._series = Series(services, layout.SEEN_EVENTS.format(pipeline=pipeline), _Seen)

    def verdicts(self, files: Sequence[ObjectInfo]) -> dict[ObjectInfo, Verdict]:
        found = self._stored(files)
        while waiting := [file for file in files if file not in found]:
            seen = self._series.newest() or _Seen()
            # Its writer may have died. All before it were settled by whoever came next.
            self._settle(seen)
            found |= {f: its for f in waiting if (its := seen.verdicts.get(self._name(f)))}
            found |= self._stored([file for file in waiting if file not in found])
            if waiting := [file for file in waiting if file not in found]:
                self._judge(seen, list(_first_few(waiting)))
        return found

    def _stored(self, files: Sequence[ObjectInfo]) -> dict[ObjectInfo, Verdict]:
        verdicts = for_all(lambda file: self._store.read(self._name(file), Verdict), files)
        return {file: verdict for file, verdict in zip(files, verdicts, strict=True) if verdict}

    def _name(self, file: ObjectInfo) -> str:
        return layout.EVENT_VERDICTS.format(
            pipeline=self._pipeline, hash=digest(file.uri, file.generation)
        )

    def _settle(self, seen: _Seen) -> None:
        for_all(lambda name: self._store.create(name, seen.verdicts[name]), list(seen.verdicts))
        for name in seen.dropped:
            self._store.delete(name)

    def _judge(self, seen: _Seen, files: Sequence[ObjectInfo]) -> None:
        import polars as pl  # slow to import

        now = self._services.clock.now()
        # By the files' time, so that a late run still knows what came shortly before them.
        since = min(file.created for file in files) - REMEMBERED
        kept = [segment for segment in seen.segments if segment.last >= since]
        hashes = [self._hashes(file) for file in files]
        ids = pl.concat(hashes)
        is_new = ids.is_first_distinct()
        try:
            for segment in kept:
                known = self._read(segment, seen)
                is_new &= ~ids.is_in(known.filter(known.is_in(ids.implode())).implode())
            segments = self._with(kept, ids.filter(is_new), now, seen)
        except _Overtaken:
            return
        verdicts, start = {}, 0
        for file, own in zip(files, hashes, strict=True):
            lines = (~is_new.slice(start, len(own))).arg_true() + 1
            verdicts[self._name(file)] = Verdict(events=len(own), duplicates=tuple(lines))
            start += len(own)
        dropped = tuple(segment.name for segment in seen.segments if segment not in segments)
        if not self._series.append(seen, segments=segments, verdicts=verdicts, dropped=dropped):
            self._store.delete(segments[-1].name)

    def _hashes(self, file: ObjectInfo) -> "pl.Series":
        import polars as pl

        from headrace.files.events import events_in

        with open_upload(self._services, file) as stream:
            ids = (event.id.encode() for _, event in events_in(stream, file.name))
            return pl.Series("id", [blake2b(i, digest_size=16).digest() for i in ids], pl.Binary)

    def _with(
        self, segments: Sequence[_Segment], ids: "pl.Series", now: datetime, seen: _Seen
    ) -> tuple[_Segment, ...]:
        """Joining those of like size keeps their number logarithmic. None spans over a day."""
        kept, first = list(segments), now
        while (
            kept
            and kept[-1].ids <= min(2 * len(ids) + 100, _SEGMENT_IDS - len(ids))
            and kept[-1].first > now - timedelta(days=1)
        ):
            first, ids = kept[-1].first, self._read(kept.pop(), seen).append(ids)
        name = layout.EVENT_IDS.format(pipeline=self._pipeline, token=self._services.clock.token())
        data = io.BytesIO()
        ids.to_frame().write_parquet(data, compression="uncompressed", statistics=False)
        self._services.objects.create(self._bucket, name, data.getvalue())
        return (*kept, _Segment(name=name, ids=len(ids), first=first, last=now))

    def _read(self, segment: _Segment, seen: _Seen) -> "pl.Series":
        import polars as pl

        if (data := self._services.objects.read(self._bucket, segment.name)) is not None:
            return pl.read_parquet(data).to_series()
        if self._series.at(seen.number + 1):
            raise _Overtaken
        raise PermanentError(f"{segment.name} has been deleted from the state bucket. Restore it.")


def _first_few(files: Sequence[ObjectInfo]) -> Iterator[ObjectInfo]:
    size = 0
    for file in files:
        if size > _BYTES_AT_ONCE:
            return
        size += file.size
        yield file
