"""A project's APIs, policies and secrets, at the routes of Google's REST references."""

import json
import re

import requests
from werkzeug import Response

from headrace.adapters import PROVIDERS
from headrace.ports.services import Services
from tests.harness.files import write_files
from tests.harness.loopback import deployment, google_error

SERVICES = [
    "bigquery",
    "cloudkms",
    "cloudresourcemanager",
    "iam",
    "pubsub",
    "run",
    "secretmanager",
    "serviceusage",
    "storage",
    "tasks",
]
_POLICIES = {
    "project": r"POST /v1/projects/([^/]+):getIamPolicy",
    "bucket": r"GET /storage/v1/b/([^/]+)/iam",
    "topic": r"GET /v1/(projects/[^/]+/topics/[^/]+):getIamPolicy",
    "subscription": r"GET /v1/(projects/[^/]+/subscriptions/[^/]+):getIamPolicy",
    "queue": r"POST /v2/(projects/[^/]+/locations/[^/]+/queues/[^/]+):getIamPolicy",
    "account": r"POST /v1/(projects/[^/]+/serviceAccounts/[^/]+):getIamPolicy",
    "secret": r"GET /v1/(projects/[^/]+/secrets/[^/]+):getIamPolicy",
    "job": r"GET /v2/(projects/[^/]+/locations/[^/]+/jobs/[^/]+):getIamPolicy",
    "service": r"GET /v2/(projects/[^/]+/locations/[^/]+/services/[^/]+):getIamPolicy",
    "key": r"GET /v1/(projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+):getIamPolicy",
    "dataset": r"GET /bigquery/v2/projects/([^/]+)/datasets/([^/]+)",
}


class ProjectServer:
    """It starts with all that was applied."""

    def __init__(self, applied):
        self.apis, self.grants = list(applied.apis), list(applied.grants)
        self.secret_state, self.forbidden = "ENABLED", set()

    def __call__(self, request):
        route = f"{request.method} {request.path}"
        if found := re.fullmatch(r"GET /v1/projects/[^/]+/services/(.+)", route):
            return _json(state="ENABLED" if found[1] in self.apis else "DISABLED")
        if re.fullmatch(r"GET /v1/projects/[^/]+/secrets/[^/]+/versions/latest", route):
            return _json(state=self.secret_state)
        for kind, pattern in _POLICIES.items():
            if found := re.fullmatch(pattern, route):
                return self._policy(kind, ".".join(found.groups()))
        return google_error(404, "NOT_FOUND", route)

    def _policy(self, kind, resource):
        if kind in self.forbidden:
            return google_error(403, "PERMISSION_DENIED", "Permission getIamPolicy denied")
        held = [each for each in self.grants if (each.kind, each.resource) == (kind, resource)]
        if kind != "dataset":
            return _json(bindings=list(map(_binding, held)))
        # BigQuery responds with its older names of roles.
        roles = {"roles/bigquery.dataEditor": "WRITER", "roles/bigquery.dataViewer": "READER"}
        return _json(
            access=[{"role": roles[e.role], "userByEmail": e.member.split(":")[1]} for e in held]
        )


def reading_from(storage, bigquery, folder, bucket="acme-state", exports=None):
    """The embedded BigQuery has gs:// in a folder. Staged objects go in, and exports come out."""
    objects = Services(deployment(storage=storage), PROVIDERS).objects

    def forward(request):
        is_load = b'"sourceUris"' in request.get_data()
        for part in objects.list(bucket, "staging/") if is_load else ():
            write_files(folder / "buckets" / bucket, {part.name: objects.read(bucket, part.name)})
        url, headers = bigquery.url + request.full_path, {"Content-Type": "application/json"}
        response = requests.request(request.method, url, data=request.get_data(), headers=headers)
        if exports and b'"DONE"' in response.content:
            root = folder / "buckets" / exports
            for path in [path for path in root.rglob("*") if path.is_file()]:
                objects.create(exports, path.relative_to(root).as_posix(), path.read_bytes())
                path.unlink()
        return Response(response.content, response.status_code, content_type="application/json")

    return forward


def _binding(grant):
    condition = {"condition": {"expression": grant.condition}} if grant.condition else {}
    return {"role": grant.role, "members": [grant.member]} | condition


def _json(**body):
    return Response(json.dumps(body), content_type="application/json")
