"""From a bucket to a partner's server. A file is written as a draft, and then given its name."""

from collections.abc import Iterator
from datetime import UTC, datetime

from headrace.core.errors import ObjectMissing, PermanentError
from headrace.manifest.patterns import compile_pattern
from headrace.manifest.templates import object_pattern
from headrace.ports.objects import ObjectInfo
from headrace.ports.remotes import CHUNK_BYTES, RemoteFile, RemoteStore
from headrace.steps.transfer.journey import Item, Journey


class Outbound(Journey):
    def found(self, remote: RemoteStore) -> Iterator[Item]:
        path = object_pattern(self.settings.source, self.context.scope)
        for version, _ in self.context.services.find(path):
            top = compile_pattern(path.partition("/")[2]).prefix.rfind("/") + 1
            file = RemoteFile(
                path=version.uri,
                size=version.size,
                modified=version.created.timestamp(),
                tag=version.generation,
            )
            if not version.name.endswith("/"):
                yield Item(file=file, name=version.name[top:])

    def step(self, remote: RemoteStore, item: Item) -> None:
        at, claims = self.at, self.claims(item)
        claim = claims.newest(likely=0)
        if claim is None or claim.is_void:
            if claim and claim.draft == at.draft:
                at.draft, at.offset = None, 0
            try:
                is_whole = self._write(remote, item)
            except ObjectMissing:
                self.discard(remote)
                return self.leave(item, "it has been overwritten or deleted")
            if is_whole:
                claims.append(claim, draft=at.draft)
            return None
        if claim.draft:
            try:
                remote.finish(*claim.draft)
            except PermanentError:
                # Or the draft would count as delivered once somebody has cleared it away.
                claims.append(claim, is_void=True, draft=claim.draft)
                remote.discard(*claim.draft)
                raise
            claims.append(claim, is_done=True)
        if at.draft != claim.draft:
            self.discard(remote)
        return self.arrive(item, is_new=not claim.is_done)

    def discard(self, remote: RemoteStore) -> None:
        if self.at.draft:
            remote.discard(*self.at.draft)

    def _write(self, remote: RemoteStore, item: Item) -> bool:
        """One more chunk. True if it was the last."""
        services, at, file = self.context.services, self.at, item.file
        if at.draft is None:
            path = self.folder(self.settings.remote[1]) + item.name
            at.draft = path, remote.begin(path, services.clock.token())
        bucket, _, name = file.path.removeprefix("gs://").partition("/")
        created = datetime.fromtimestamp(file.modified, UTC)
        version = ObjectInfo(
            bucket=bucket, name=name, generation=file.tag, size=file.size, created=created
        )
        if at.offset < file.size or not file.size:
            with services.objects.open(version) as stream:
                stream.seek(at.offset)
                data = stream.read(CHUNK_BYTES)
            remote.write(*at.draft, at.offset, data)
            at.offset += len(data)
        return at.offset >= file.size
