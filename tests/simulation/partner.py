"""A partner's SFTP server."""

from contextlib import nullcontext

from headrace.core.errors import PermanentError
from headrace.ports.remotes import RemoteFile
from headrace.testing.world import Remote


class Partner:
    def __init__(self, world):
        self._world, self._files, self._drafts = world, {}, {}
        # The path and content of every draft that was given its name.
        self.delivered = []

    def connect(self, server):
        return nullcontext(Remote(self._world, self))

    def put(self, seconds, path, data):
        self._world.after(seconds, lambda: self._store(path, data))

    def paths(self, prefix):
        return sorted(path for path in self._files if path.startswith(prefix))

    def files(self, prefix, may_hold):
        return [self.stat(path) for path in self.paths(prefix)]

    def stat(self, path):
        return self._files[path][0] if path in self._files else None

    def read(self, file, offset, size):
        return self._files.get(file.path, (None, b""))[1][offset : offset + size]

    def remove(self, file, archive):
        if (found := self._files.pop(file.path, None)) and archive:
            self._store(archive, found[1])

    def begin(self, path, token):
        self._drafts[token] = bytearray()
        return token

    def write(self, path, draft, offset, data):
        if draft not in self._drafts:
            raise PermanentError("No such file.")
        self._drafts[draft][offset : offset + len(data)] = data

    def finish(self, path, draft):
        if draft in self._drafts:
            self.delivered.append((path, bytes(self._drafts.pop(draft))))

    def discard(self, path, draft):
        self._drafts.pop(draft, None)

    def _store(self, path, data):
        self._files[path] = (
            RemoteFile(path=path, size=len(data), modified=self._world.seconds),
            data,
        )
