"""Cloud Storage."""

import base64
import bisect
import io
from contextlib import nullcontext
from itertools import islice, takewhile

import google_crc32c

from headrace.core.errors import TransientError
from headrace.core.ids import digest
from headrace.ports.objects import ObjectInfo, vanished


class Objects:
    def __init__(self, world, on_write):
        self._world, self._on_write = world, on_write
        self._live, self._content, self._written_at = {}, {}, {}
        self._sorted_keys, self._purged = [], set()

    def create(self, bucket, name, data):
        if (bucket, name) in self._live:
            return False
        self._put(bucket, name, data)
        return True

    def write(self, bucket, name, source):
        source.seek(0)
        return self._put(bucket, name, source.read())

    def compose(self, parts, name):
        return self._put(parts[0].bucket, name, b"".join(map(self._live_bytes, parts)))

    def copy(self, source, bucket, name, *, replacing, media_type):
        live = self.stat(bucket, name)
        if (live and live.generation) != replacing:
            return None
        data = self._bytes(source) if source.bucket == "landing" else self._live_bytes(source)
        return self._put(bucket, name, data)

    def read(self, bucket, name):
        return self._content.get(self.stat(bucket, name))

    def open(self, version):
        return nullcontext(io.BytesIO(self._bytes(version)))

    def checksum(self, version):
        return base64.b64encode(google_crc32c.Checksum(self._bytes(version)).digest()).decode()

    def stat(self, bucket, name):
        return self._live.get((bucket, name))

    def list(self, bucket, prefix, *, limit=None):
        after = self._sorted_keys[bisect.bisect_left(self._sorted_keys, (bucket, prefix)) :]
        keys = takewhile(lambda key: key[0] == bucket and key[1].startswith(prefix), after)
        return islice((self._live[key] for key in keys), limit)

    def folders(self, bucket, prefix):
        rests = (found.name.removeprefix(prefix) for found in self.list(bucket, prefix))
        return iter(sorted({rest.partition("/")[0] for rest in rests if "/" in rest}))

    def delete(self, bucket, name, generation=None):
        live = self.stat(bucket, name)
        if live and generation in (None, live.generation):
            del self._live[bucket, name]
            if generation:
                # As a bucket without versioning would, so that only the archive has the bytes.
                self._purged.add(live)
            self._sorted_keys.remove((bucket, name))

    def matching(self, uri):
        """The content of each object that a URI names. It may end in `*`."""
        bucket, name = uri.removeprefix("gs://").split("/", 1)
        found = self.list(bucket, name.removesuffix("*"))
        return [self._content[each] for each in found if name.endswith("*") or each.name == name]

    def history(self, bucket):
        """The name and the lines of every generation that was ever written."""
        written = (each for each in self._content if each.bucket == bucket)
        return [(each.name, self._content[each].decode().splitlines()) for each in written]

    def _live_bytes(self, version):
        """The state bucket keeps no old generations."""
        if self.stat(version.bucket, version.name) != version:
            raise vanished(version)
        return self._content[version]

    def _bytes(self, version):
        if version not in self._content or version in self._purged:
            raise vanished(version)
        return self._content[version]

    def _put(self, bucket, name, data):
        key, world = (bucket, name), self._world
        if world.seconds < self._written_at.get(key, -1) + 1:
            raise TransientError(f"429: {name} was written less than a second ago")
        self._written_at[key] = world.seconds
        version = ObjectInfo(
            bucket=bucket,
            name=name,
            # Unique, and in no order.
            generation=str(int(digest(key, world.seconds, length=12), 16)),
            size=len(data),
            created=world.now(),
        )
        if key not in self._live:
            bisect.insort(self._sorted_keys, key)
        self._live[key], self._content[version] = version, data
        self._on_write(version, data)
        return version
