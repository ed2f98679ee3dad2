"""The connections of a `transfer`."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from headrace.core.errors import PermanentError
from headrace.manifest.plan import Requirements
from headrace.ports.remotes import S3, RemoteStore, S3Bucket, Sftp, SftpServer
from headrace.ports.services import Services
from headrace.spec.base import named
from headrace.spec.kinds import ConnectionSettings
from headrace.spec.secrets import Secret

_HOST_KEY = r"(ssh|ecdsa)-[\w@.-]+ AAAA[A-Za-z0-9+/]+=*(\s.*)?"
_HOW = "give the server's whole public key, like ssh-ed25519 AAAA... `ssh-keyscan HOST` prints it"


class RemoteConnection(ConnectionSettings):
    # Whether a file can be seen before all of it is there.
    has_growing_files: ClassVar[bool] = False

    @abstractmethod
    def connect(self, services: Services) -> AbstractContextManager[RemoteStore]: ...


class SftpConnection(RemoteConnection):
    has_growing_files = True

    type: Literal["sftp"]
    host: Annotated[str, named(r"[\w.:-]+", "give only the server's name or address")]
    port: Annotated[int, Field(ge=1, le=65535)] = 22
    user: str
    password: Secret | None = None
    """Beside `private_key`, it is that key's passphrase."""
    private_key: Secret | None = None
    host_key: Annotated[str, AfterValidator(str.strip), named(_HOST_KEY, _HOW)]
    """The server's public key. A server with another is refused."""

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if not (self.password or self.private_key):
            raise ValueError("give a `password` or a `private_key`, as {secret: NAME}.")
        return self

    def requirements(self) -> Requirements:
        # OpenSSH protects a private key with bcrypt.
        return Requirements(packages=frozenset({"asyncssh", "bcrypt"}))

    def connect(self, services: Services) -> AbstractContextManager[RemoteStore]:
        server = SftpServer(
            host=self.host,
            port=self.port,
            user=self.user,
            host_key=self.host_key,
            password=self.password.reveal(services) if self.password else None,
            private_key=self.private_key.reveal(services) if self.private_key else None,
        )
        return services.use(Sftp).connect(server)


class S3Connection(RemoteConnection):
    type: Literal["s3"]
    bucket: Annotated[str, named(r"[\w.-]{3,255}", "give only the bucket's name, without s3://")]
    region: Annotated[str, named(r"[a-z0-9-]+", "write it like eu-west-1")] = "us-east-1"
    endpoint: Annotated[str, named(r"https?://[^\s/@]+/?", "write it like https://HOST")] | None = (
        None
    )
    """The address of a compatible store. Default: Amazon's."""
    access_key_id: Secret | str
    secret_access_key: Secret

    def requirements(self) -> Requirements:
        return Requirements(packages=frozenset({"boto3"}))

    def connect(self, services: Services) -> AbstractContextManager[RemoteStore]:
        key = self.access_key_id
        bucket = S3Bucket(
            bucket=self.bucket,
            region=self.region,
            endpoint=self.endpoint,
            access_key_id=key if isinstance(key, str) else key.reveal(services),
            secret_access_key=self.secret_access_key.reveal(services),
        )
        # Or the client would go looking for this machine's own.
        if not (bucket.access_key_id and bucket.secret_access_key):
            raise PermanentError(f"A key of the S3 bucket {self.bucket} is empty. Set it.")
        return services.use(S3).connect(bucket)


KINDS: dict[str, type[RemoteConnection]] = {"sftp": SftpConnection, "s3": S3Connection}


def remote_connection(settings: dict[str, Any]) -> RemoteConnection:
    return KINDS[settings["type"]].model_validate(settings)
