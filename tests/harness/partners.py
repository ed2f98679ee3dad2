"""A partner's SFTP server and S3 store on loopback, and a line to them that can be cut."""

import asyncio
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE

import asyncssh
import boto3

from tests.harness.files import as_bytes
from tests.harness.loopback import free_port, is_listening
from tests.harness.programs import conda_environment, python_environment
from tests.harness.terminal import eventually

PASSWORD = "open sesame"
_USER_KEY = asyncssh.generate_private_key("ssh-ed25519")
PRIVATE_KEY = _USER_KEY.export_private_key(
    passphrase=PASSWORD, rounds=1, ignore_few_rounds=True
).decode()


class Line:
    """It passes bytes on both ways, and cuts a connection at each of the counts in `cuts`."""

    def __init__(self, port):
        self.cuts, self.passed, self._target = [], 0, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(2**16):
                self.passed += len(data)
                if self.cuts and self.passed >= self.cuts[0]:
                    self.cuts.pop(0)
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Folder:
    """The files of an SFTP server."""

    def __init__(self, root, port, **settings):
        self.root, self.line = root, Line(port)
        self.connection = {"type": "sftp", "host": "127.0.0.1", "port": self.line.port, **settings}

    def put(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(as_bytes(content))

    def files(self):
        found = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes() for path in found}


class _Login(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("acme", PASSWORD)


class _OpenSsh(asyncssh.SSHServerSession):
    """OpenSSH's own SFTP server. Its sshd would need an account on the machine."""

    def __init__(self, root):
        [program] = conda_environment("openssh", "openssh").rglob("sftp-server")
        self._process = subprocess.Popen([program], cwd=root, stdin=PIPE, stdout=PIPE, bufsize=0)

    def connection_made(self, channel):
        self._channel, self._loop = channel, asyncio.get_running_loop()
        self._loop.add_reader(self._process.stdout, self._answer)

    def subsystem_requested(self, subsystem):
        return True

    def data_received(self, data, datatype):
        self._process.stdin.write(data)

    def _answer(self):
        self._channel.write(self._process.stdout.read(2**20))

    def connection_lost(self, error):
        self._loop.remove_reader(self._process.stdout)
        with self._process:
            self._process.kill()


@contextmanager
def sftp_server(root, *, is_openssh=False):
    """It takes PASSWORD as the secret `partner`. OpenSSH's takes PRIVATE_KEY as `key` too."""
    root.mkdir()
    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    login = {"user": "acme", "password": {"secret": "partner"}}
    options = {
        "server_factory": _Login,
        "sftp_factory": lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(root)),
    }
    if is_openssh:

        class Server(asyncssh.SSHServer):
            def session_requested(self):
                return _OpenSsh(root)

        login["private_key"] = {"secret": "key"}
        trusted = asyncssh.import_authorized_keys(_USER_KEY.export_public_key().decode())
        options = {"server_factory": Server, "authorized_client_keys": trusted, "encoding": None}

    async def listening():
        return await asyncssh.listen("127.0.0.1", server_host_keys=[key], gss_host=None, **options)

    server = loop.run_until_complete(listening())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    folder = Folder(root, server.get_port(), host_key=key.export_public_key().decode(), **login)
    try:
        yield folder
    finally:
        folder.line.close()
        loop.call_soon_threadsafe(server.close)


class Bucket:
    def __init__(self, port, name):
        self.line, self._name = Line(port), name
        session = boto3.Session("acme", PASSWORD, None, "us-east-1")
        self.s3 = session.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        self.s3.create_bucket(Bucket=name)
        self.connection = {
            "type": "s3",
            "bucket": name,
            "endpoint": f"http://127.0.0.1:{self.line.port}",
            "access_key_id": "acme",
            "secret_access_key": {"secret": "partner"},
        }

    def put(self, name, content):
        self.s3.put_object(Bucket=self._name, Key=name, Body=as_bytes(content))

    def files(self):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self._name)
        return {
            key: self.s3.get_object(Bucket=self._name, Key=key)["Body"].read()
            for key in pages.search("Contents[].Key")
            if key
        }


@contextmanager
def s3_server():
    """The port of moto's."""
    moto, port = python_environment("moto", "moto[s3]==5.*", "flask", "flask-cors"), free_port()
    command = [moto / "bin" / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            yield port
        finally:
            process.terminate()
