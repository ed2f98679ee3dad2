"""Plays the supplier: serves data/ on this machine, and runs a command meanwhile."""

import asyncio
import os
import sys
from pathlib import Path

import asyncssh
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

# Anyone can make this key. It is always the same so that headrace.yaml can name it.
HOST_KEY = Ed25519PrivateKey.from_private_bytes(bytes(32)).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)


class Login(asyncssh.SSHServer):
    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return password == os.environ["HEADRACE_SECRET_SUPPLIER"]


async def main() -> int:
    async with asyncssh.listen(
        "127.0.0.1",
        8022,
        server_factory=Login,
        server_host_keys=[asyncssh.import_private_key(HOST_KEY)],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(Path("data"))),
    ):
        command = await asyncio.create_subprocess_exec(*sys.argv[1:])
        return await command.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
