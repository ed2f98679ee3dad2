"""A deployment, as the command line finds it by name."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from headrace.adapters import PROVIDERS
from headrace.core.errors import UsageError
from headrace.handlers.app import MANIFEST_FILE, App
from headrace.manifest.plan import Manifest, Record
from headrace.ports.services import Deployment, Services
from headrace.project.folder import Project

FOLDER = "deployments"
FORMAT = 1
# In the deployment's code bucket, to which no function can write.
RECORD_OBJECT = "deployment.json"


class Address(Record, frozen=True, kw_only=True):
    """deployments/NAME.json. No later `terraform apply` changes it, so it cannot go stale."""

    project: str
    bucket: str


class Grant(Record, frozen=True, kw_only=True):
    kind: str
    resource: str
    role: str
    member: str
    # The expression of an IAM condition.
    condition: str = ""


class Applied(Record, frozen=True, kw_only=True):
    """What the last `terraform apply` recorded."""

    format: int
    settings: Deployment
    apis: list[str]
    grants: list[Grant]


class _Header(Record, frozen=True):
    format: int


class DeployedProject(Project):
    """Its manifest is the deployed one: the functions have no code or roles for any other."""

    def __init__(self, root: Path, name: str | None, environment: str | None = None) -> None:
        super().__init__(root)
        self.name = name = _only_name(self.root, environment) if name is None else name
        endpoints = msgspec.json.decode(os.environ.get("HEADRACE_ENDPOINTS", "{}"))
        address = _address(self.root, name)
        record, manifest = _fetch(address, endpoints, RECORD_OBJECT, MANIFEST_FILE)
        if msgspec.json.decode(record, type=_Header).format > FORMAT:
            raise UsageError(f"{name} was deployed by a newer Headrace. Upgrade this one.")
        self.applied = msgspec.json.decode(record, type=Applied)
        self._deployed = msgspec.json.decode(manifest, type=Manifest)
        self.environment = self._deployed.environment
        if environment not in (None, self.environment):
            built = f"for {self.environment}" if self.environment else "without an environment"
            raise UsageError(
                f"The deployment {name} was built {built}, and not for {environment}. "
                "Choose another deployment, or leave out --env and unset HEADRACE_ENV."
            )
        settings = msgspec.structs.replace(self.applied.settings, endpoints=endpoints)
        self.app = App(Services(settings, PROVIDERS), self.manifest)

    def manifest(self) -> Manifest:
        return self._deployed


def _names(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / FOLDER).glob("*.json") if "." not in path.stem)


def _only_name(root: Path, environment: str | None) -> str:
    first, *others = _names(root) or [environment or "prod"]
    if environment and environment in (first, *others):
        return environment
    if others:
        raise UsageError(f"Choose one with --deployment: {', '.join([first, *others])}.")
    return first


def _address(root: Path, name: str) -> Address:
    file = f"{FOLDER}/{name}.json"
    advice = f"After `terraform apply`, run: terraform -chdir=build output -json address > {file}"
    try:
        return msgspec.json.decode((root / file).read_bytes(), type=Address)
    except OSError:
        known = ", ".join(_names(root)) or "none"
        raise UsageError(
            f'There is no deployment "{name}". This project has: {known}.\n{advice}'
        ) from None
    except msgspec.MsgspecError as error:
        raise UsageError(f"{file} is no deployment's address: {error}.\n{advice}") from None


def _fetch(address: Address, endpoints: dict[str, str], *names: str) -> Iterator[bytes]:
    from headrace.adapters.failures import classified  # slow to import

    # The store needs only the project, and the record holds the rest.
    unknown = {field.name: "" for field in msgspec.structs.fields(Deployment) if field.required}
    known = {"project": address.project, "endpoints": endpoints}
    services = Services(msgspec.convert(unknown | known, Deployment), PROVIDERS)
    for name in names:
        uri = f"gs://{address.bucket}/{name}"
        with classified(f"read {uri}"):
            data = services.objects.read(address.bucket, name)
        if data is None:
            raise UsageError(f"{uri} does not exist. Has `terraform apply` run to its end?")
        yield data
