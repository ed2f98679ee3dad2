"""SFTP through asyncssh, which keeps many requests in flight and so fills a long line."""

import asyncio
import logging
import posixpath
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import asyncssh
from asyncssh import constants

from headrace.core.errors import PermanentError
from headrace.ports.remotes import TIMEOUT_SECONDS, ConnectionBroken, RemoteFile, SftpServer
from headrace.ports.services import Services

# A chunk may take this long on a slow line. A dead line shows sooner, by its keepalives.
_CALL_SECONDS = 600
_HOST_KEYS = ("ssh-ed25519", "ecdsa-sha2-nistp256", "rsa-sha2-256", "ssh-rsa")
_MISSING = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath)
_BROKEN = (OSError, asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.ConnectionLost)


class AsyncSsh:
    def __init__(self, services: Services) -> None:
        logging.getLogger("asyncssh").setLevel(logging.ERROR)

    @contextmanager
    def connect(self, server: SftpServer) -> Iterator["_Session"]:
        with asyncio.Runner() as runner:
            session = _Session(server, runner)
            try:
                session.open()
                yield session
            finally:
                session.close()


class _Client(asyncssh.SSHClient):
    def __init__(self, expected: asyncssh.SSHKey) -> None:
        self._expected, self.offered = expected, ""

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.offered = f"{key.get_algorithm()} {key.get_fingerprint()}"
        return key.public_data == self._expected.public_data


class _Session:
    def __init__(self, server: SftpServer, runner: asyncio.Runner) -> None:
        self._server, self._runner = server, runner
        self._connection: asyncssh.SSHClientConnection | None = None

    def open(self) -> None:
        self._connection = connection = self._run("connect", self._connecting())
        # Any bytes may be a file's name, and must not fail the listing of the others.
        starting = connection.start_sftp_client(path_errors="surrogateescape")
        self._sftp = self._run("start SFTP", starting)

    def close(self) -> None:
        if self._connection:
            self._connection.abort()
            self._runner.run(self._connection.wait_closed())

    def check(self) -> None:
        """Opening it has shown that."""

    def files(self, prefix: str, may_hold: Callable[[str], bool]) -> Iterator[RemoteFile]:
        waiting = [prefix[: prefix.rfind("/") + 1]]
        while waiting:
            folder = waiting.pop()
            for entry in self._run(f"list {folder or '.'}", self._sftp.readdir(folder or ".")):
                path = folder + (name := str(entry.filename))
                if name in (".", "..") or "/" in name:
                    continue
                if entry.attrs.type == constants.FILEXFER_TYPE_DIRECTORY:
                    waiting += [f"{path}/"] if may_hold(f"{path}/") else []
                elif file := _file(path, entry.attrs) or self.stat(path):
                    yield file

    def stat(self, path: str) -> RemoteFile | None:
        attributes = self._run(f"look at {path}", _unless_missing(self._sftp.stat(path)))
        return _file(path, attributes) if attributes else None

    def read(self, file: RemoteFile, offset: int, size: int) -> bytes:
        async def reading() -> bytes:
            async with self._sftp.open(file.path, "rb") as stream:
                data: bytes = await stream.read(size, offset)
                return data

        return self._run(f"read {file.path}", _unless_missing(reading())) or b""

    def remove(self, file: RemoteFile, archive: str | None) -> None:
        if archive:
            self._make_folder_of(archive)
            self.finish(archive, file.path)
        else:
            self.discard(file.path, file.path)

    def begin(self, path: str, token: str) -> str:
        async def creating() -> None:
            async with self._sftp.open(draft, "wb"):
                pass

        draft = posixpath.join(posixpath.dirname(path), f".headrace-{token}.part")
        self._make_folder_of(path)
        self._run(f"write {draft}", creating())
        return draft

    def write(self, path: str, draft: str, offset: int, data: bytes) -> None:
        async def writing() -> None:
            # It is never created here, or a late worker could bring back a finished draft.
            async with self._sftp.open(draft, constants.FXF_WRITE, encoding=None) as stream:
                await stream.write(data, offset)

        self._run(f"write {draft}", writing())

    def finish(self, path: str, draft: str) -> None:
        async def renaming() -> None:
            try:
                await self._sftp.posix_rename(draft, path)
            except asyncssh.SFTPOpUnsupported:
                # The plain request never overwrites.
                await self._sftp.stat(draft)
                await _unless_missing(self._sftp.remove(path))
                await self._sftp.rename(draft, path)

        try:
            self._run(f"rename {draft} to {path}", renaming())
        except PermanentError:
            if self.stat(draft):
                raise

    def discard(self, path: str, draft: str) -> None:
        self._run(f"remove {draft}", _unless_missing(self._sftp.remove(draft)))

    def _make_folder_of(self, path: str) -> None:
        # An account may be allowed to write a folder that it cannot look at.
        with suppress(PermanentError):
            folder = posixpath.dirname(path) or "."
            self._run(f"create {folder}", self._sftp.makedirs(folder, exist_ok=True))

    async def _connecting(self) -> asyncssh.SSHClientConnection:
        server = self._server
        try:
            expected = asyncssh.import_public_key(server.host_key)
            own = server.private_key and asyncssh.import_private_key(
                server.private_key, server.password
            )
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            raise PermanentError(
                f"The host_key or the private_key for {server.host} cannot be read: {error}."
            ) from None
        client = _Client(expected)
        try:
            return await asyncssh.connect(
                server.host,
                server.port,
                username=server.user,
                password=None if own else server.password,
                client_keys=[own] if own else None,
                client_factory=lambda: client,
                # With no key known, the client above is asked about every one.
                known_hosts=([], [], []),
                # The expected kind first. Any other is taken only to say what it is.
                server_host_key_algs=[*map(bytes.decode, expected.sig_algorithms), *_HOST_KEYS],
                # Nothing of this machine's own SSH setup counts.
                config=None,
                agent_path=None,
                gss_host=None,
                x509_trusted_certs=None,
                connect_timeout=TIMEOUT_SECONDS,
                keepalive_interval=TIMEOUT_SECONDS / 4,
            )
        except asyncssh.HostKeyNotVerifiable:
            raise PermanentError(
                f"{server.host} has the host key {client.offered}, and host_key is "
                f"{expected.get_algorithm()} {expected.get_fingerprint()}. No credential was sent. "
                "Ask the server's owner whether its key has changed."
            ) from None
        except asyncssh.PermissionDenied:
            what = "private_key" if own else "password"
            raise PermanentError(
                f"{server.host} does not let {server.user} in. Check `user` and `{what}`."
            ) from None

    def _run[T](self, doing: str, call: Awaitable[T]) -> T:
        failure = f"Could not {doing} on {self._server.host}:{self._server.port}"
        failure = failure.encode(errors="backslashreplace").decode()
        try:
            return self._runner.run(asyncio.wait_for(call, _CALL_SECONDS))
        except _BROKEN as error:
            raise ConnectionBroken(f"{failure}: {str(error) or 'no response in time'}.") from None
        except (asyncssh.Error, asyncssh.ChannelOpenError) as error:
            is_cut = self._connection is not None and self._connection.is_closed()
            kind = ConnectionBroken if is_cut else PermanentError
            raise kind(f"{failure}: {error.reason:.200}.") from None


async def _unless_missing[T](call: Awaitable[T]) -> T | None:
    with suppress(*_MISSING):
        return await call
    return None


def _file(path: str, attributes: asyncssh.SFTPAttrs) -> RemoteFile | None:
    is_file = attributes.type in (constants.FILEXFER_TYPE_REGULAR, constants.FILEXFER_TYPE_UNKNOWN)
    if not is_file or attributes.size is None:
        return None
    return RemoteFile(path=path, size=attributes.size, modified=attributes.mtime or 0)
