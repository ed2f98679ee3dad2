"""Reading and writing records in the state bucket. `layout` says under which names."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from headrace.core.errors import PermanentError
from headrace.core.ids import newest_first, number_of
from headrace.manifest.plan import Record
from headrace.ports.services import Services

# A field may be added to a record with a default. Any other change raises this, with a migration.
FORMAT = 1
# Of a run that has an incarnation. A worker that ignored the field would name other jobs, and so do
# the work twice. During an upgrade it refuses the run instead, and leaves it to its successor.
INCARNATED_FORMAT = 2
# Of a state whose base has a base. A worker that read only one would take done items for queued.
LAYERED_FORMAT = 3
# Of a fix, an undo, and a state in which a load runs again. An older worker would only add rows.
CORRECTING_FORMAT = 4
_NEWEST_FORMAT = CORRECTING_FORMAT

# Retention deletes only records that are weeks old, so none that follows a number seen this lately.
_MEMORY = timedelta(hours=1)
_MAX_REMEMBERED = 10_000


class Versioned(Record, frozen=True, kw_only=True):
    # From a factory, since a plain default would be left out of what is stored.
    format: int = msgspec.field(default_factory=lambda: FORMAT)


class Numbered(Versioned, frozen=True, kw_only=True):
    number: int = 0


class StateStore:
    def __init__(self, services: Services) -> None:
        self._objects = services.objects
        self._bucket = services.deployment.state_bucket

    def create(self, name: str, record: object) -> bool:
        """Whether the name now holds this record, rather than another writer's."""
        data = msgspec.json.encode(record)
        if self._objects.create(self._bucket, name, data):
            return True
        # The client retries a write whose response was lost, and then collides with itself.
        return self._objects.read(self._bucket, name) == data

    def mark(self, name: str) -> None:
        """Create a record whose name is all that it has to say."""
        self._objects.create(self._bucket, name, msgspec.json.encode(Versioned()))

    def is_marked(self, name: str) -> bool:
        return self.read(name, Versioned) is not None

    def read[T](self, name: str, kind: type[T]) -> T | None:
        data = self._objects.read(self._bucket, name)
        if data is None:
            return None
        if (found := msgspec.json.decode(data, type=Versioned).format) > _NEWEST_FORMAT:
            raise PermanentError(
                f"{name} has format {found}, and this Headrace reads up to {_NEWEST_FORMAT}. "
                "Upgrade it."
            )
        return msgspec.json.decode(data, type=kind)

    def names(self, prefix: str, limit: int | None = None) -> list[str]:
        """What follows the prefix in each name that has it."""
        found = self._objects.list(self._bucket, prefix, limit=limit)
        return [entry.name.removeprefix(prefix) for entry in found]

    def folders(self, prefix: str) -> list[str]:
        return list(self._objects.folders(self._bucket, prefix))

    def delete(self, name: str) -> None:
        self._objects.delete(self._bucket, name)


class Series[T]:
    """A record that changes. Each version has the next number, which only one writer can get."""

    def __init__(self, services: Services, name: str, kind: type[T]) -> None:
        self._store, self._prefix, self._kind = StateStore(services), f"{name}/", kind
        self._clock, self._seen = services.clock, services.numbers_seen

    def newest(self, likely: int | None = None) -> T | None:
        """A listing costs as much as twelve reads, so first try the number that was last seen.

        `likely` stands in for that, in a series that keeps all its records. 0 means none yet.
        """
        now = self._clock.now()
        if (seen := self._seen.get(self._prefix)) and now < seen[1] + _MEMORY:
            likely = max(seen[0], likely or 0)
        if likely is not None and self.at(likely + 1) is None:
            record = self.at(likely) if likely else None
            if record is not None or not likely:
                return record
        names = self._store.names(self._prefix, limit=1)
        if not names:
            return None
        self._remember(number_of(names[0]), now)
        return self._store.read(self._prefix + names[0], self._kind)

    def at(self, number: int) -> T | None:
        return self._store.read(self._prefix + newest_first(number), self._kind)

    def put(self, number: int, record: T) -> bool:
        now = self._clock.now()
        is_ours = self._store.create(self._prefix + newest_first(number), record)
        if is_ours:
            self._remember(number, now)
        return is_ours

    def append(self, seen: Numbered | None, **fields: Any) -> bool:
        """Write the version after `seen`. False if another writer has been quicker."""
        number = seen.number + 1 if seen else 1
        return self.put(number, self._kind(**fields | {"number": number}))

    def _remember(self, number: int, now: datetime) -> None:
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        self._seen[self._prefix] = number, now
