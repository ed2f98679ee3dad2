"""What a deployment lacks of all that `terraform apply` gave it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from headrace.adapters.inspection import Inspector, address_of
from headrace.core.errors import HeadraceError
from headrace.deploy.remote import Applied, Grant
from headrace.handlers.app import App
from headrace.manifest.plan import Manifest
from headrace.steps.transfer.connections import KINDS, RemoteConnection, remote_connection

_EVERYONE = {"allusers", "allauthenticatedusers"}


def diagnose(applied: Applied, inspector: Inspector) -> list[str]:
    """Each fault, and each check that could not be made, as a sentence."""
    on: dict[tuple[str, str], list[Grant]] = defaultdict(list)
    for grant in applied.grants:
        on[grant.kind, grant.resource].append(grant)
    project = applied.settings.project
    checks = [
        *(functools.partial(_api, inspector, project, api) for api in applied.apis),
        *(functools.partial(_policy, inspector, *key, grants) for key, grants in on.items()),
        *(functools.partial(_secret, inspector, name) for kind, name in on if kind == "secret"),
    ]
    with ThreadPoolExecutor(8) as pool:
        return [finding for findings in pool.map(_findings, checks) for finding in findings]


def remote_connections(manifest: Manifest) -> dict[str, RemoteConnection]:
    """Those that a `transfer` uses."""
    return {
        name: remote_connection(settings)
        for pipeline in manifest.pipelines.values()
        for name, settings in pipeline.plan.connections.items()
        if settings["type"] in KINDS
    }


def try_connections(app: App) -> dict[str, str | None]:
    """Why each fails from this machine, if it does."""

    def problem(connection: RemoteConnection) -> str | None:
        try:
            with connection.connect(app.services) as remote:
                remote.check()
        except HeadraceError as error:
            return str(error)
        return None

    return {name: problem(each) for name, each in remote_connections(app.manifest()).items()}


def _findings(check: Callable[[], Iterator[str]]) -> list[str]:
    try:
        return list(check())
    except HeadraceError as error:
        return [str(error)]


def _api(inspector: Inspector, project: str, api: str) -> Iterator[str]:
    if not inspector.is_enabled(api):
        yield f"The API {api} is not enabled in {project}."


def _policy(inspector: Inspector, kind: str, resource: str, grants: list[Grant]) -> Iterator[str]:
    held = inspector.holders(kind, resource)
    for grant in grants:
        member = address_of(grant.member)
        if not held & {(grant.role, member, ""), (grant.role, member, grant.condition)}:
            where = f" where {grant.condition}" if grant.condition else ""
            yield f"{grant.member} lacks {grant.role} on the {kind} {resource}{where}."
    # Only on_webhook is planned to be public.
    planned = {(grant.role, address_of(grant.member)) for grant in grants}
    public = {(role, holder) for role, holder, _ in held if holder in _EVERYONE}
    for role in sorted({role for role, _ in public - planned}):
        yield f"Anyone has {role} on the {kind} {resource}. Take it away."


def _secret(inspector: Inspector, secret: str) -> Iterator[str]:
    if not inspector.has_value(secret):
        yield f"The latest version of {secret} is not enabled. Add a version."
