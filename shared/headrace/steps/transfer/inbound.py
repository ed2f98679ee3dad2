"""From a partner's server to a bucket. A file is gathered in scratch, where no trigger sees it."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from headrace.core.errors import AttemptLost, BadInput
from headrace.manifest.patterns import compile_pattern, shown
from headrace.manifest.templates import object_pattern
from headrace.ports.remotes import CHUNK_BYTES, RemoteStore
from headrace.state.archive import listing
from headrace.steps.atomic_output import AtomicOutput, deliver, prepare
from headrace.steps.transfer.journey import Claim, Item, Journey

_GROWING = "it is still being written"
_SKEW = timedelta(seconds=1)


class Inbound(Journey):
    def found(self, remote: RemoteStore) -> Iterator[Item]:
        written = object_pattern(self.settings.remote[1], self.context.scope)
        root, written = ("/" if written.startswith("/") else ""), written.lstrip("/")
        try:
            pattern = compile_pattern(written.removeprefix("./"))
        except ValueError as error:
            raise BadInput(f"In {shown(written)}, {error}.") from None
        top = root + pattern.prefix[: pattern.prefix.rfind("/") + 1]
        if ".." in top.split("/"):
            raise BadInput(f"{shown(written)} leads out of its folder. Check the values in it.")
        depth = (root + written).count("/")
        for file in remote.files(
            root + pattern.prefix, lambda folder: "**" in written or folder.count("/") <= depth
        ):
            if pattern.match(file.path.removeprefix(root)) is not None:
                yield Item(file=file, name=file.path.removeprefix(top))

    def step(self, remote: RemoteStore, item: Item) -> None:
        at, file = self.at, item.file
        size = min(CHUNK_BYTES, file.size - at.offset)
        if not at.offset and remote.stat(file.path) != file:
            return self.leave(item, _GROWING)
        if size:
            if len(data := remote.read(file, at.offset, size)) != size:
                return self.leave(item, _GROWING)
            at.pieces.append(self.context.write_scratch(data))
            at.offset += size
        return self._land(remote, item) if at.offset == file.size else None

    def _land(self, remote: RemoteStore, item: Item) -> None:
        context, settings, file = self.context, self.settings, item.file
        logical, _, folder = self.folder(settings.to).partition("/")
        bucket = context.services.deployment.bucket(logical)
        output = prepare(context, self.at.pieces, bucket, folder + item.name)
        # After the look at the bucket, so that this version cannot replace a newer one.
        if remote.stat(file.path) != file:
            return self.leave(item, _GROWING)
        claims = self.claims(item, output.checksum)
        claim, is_own = claims.newest(likely=0), False
        while claim is None or claim.is_void:
            now = context.services.clock.now()
            is_own = claims.append(claim, at=now, replacing=output.replacing, uri=output.uri)
            claim = claims.newest()
        if not claim.is_done:
            bucket, _, name = claim.uri.removeprefix("gs://").partition("/")
            output = replace(output, bucket=bucket, name=name, replacing=claim.replacing)
            try:
                if is_own or not self._was_moved_on(output, claim):
                    deliver(context, output)
            except AttemptLost:
                claims.append(claim, is_void=True)
                return self.leave(item, f"something else has just written {output.uri}")
            claims.append(claim, is_done=True)
        if settings.move and remote.stat(file.path) == file:
            archive = settings.move
            remote.remove(file, None if archive is True else self.folder(archive) + item.name)
        return self.arrive(item, is_new=not claim.is_done)

    def _was_moved_on(self, output: AtomicOutput, claim: Claim) -> bool:
        """Whether the copy has arrived, and a load has archived it since."""
        assert claim.at
        services, since = self.context.services, claim.at - _SKEW
        _, moved = listing(services, output.bucket, output.name, moved_since=since)
        return any(
            (each.name, each.size) == (output.name, output.source.size)
            and each.generation != claim.replacing
            and each.created >= since
            for each in moved
        )
