"""Each request that the functions send to Google, and the permissions that it needs.

The permissions are those of each API's reference. A request is known in two ways: by the call that
makes it in `headrace.adapters`, and by its route on the wire.
"""

import json
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sqlglot.dialects.bigquery import BigQuery

from headrace.project.sql_names import names_read
from tests.deploy.iam.policy import Need

_PROJECT = "projects/{project}"
_BUCKET = "projects/_/buckets/{bucket}"
_SOURCE = "projects/_/buckets/{source}"
_DATASET = "projects/{project}/datasets/{dataset}"
_ACCOUNT = "projects/{project}/serviceAccounts/{account}"
_JOB = "projects/{project}/locations/{region}/jobs/{job}"
_QUEUE = "projects/{project}/locations/{region}/queues/{queue}"
_BATCHES = "/v1/projects/{project}/locations/{region}/batches"
# To overwrite an object is to delete it.
_WRITE = {"storage.objects.create": _BUCKET, "storage.objects.delete": _BUCKET}
# Whoever started a job may read and cancel it, and its temporary tables are theirs.
_OWN_JOB = {}


class Method(NamedTuple):
    # As MODULE.METHOD, the module being one of `headrace.adapters` and the method a client's.
    calls: str
    route: str
    # From each permission to the resource on which it is needed.
    permissions: dict

    def needs(self, **names):
        return {Need(name, on.format(**names)) for name, on in self.permissions.items()}


_LOAD = Method(
    "bigquery.load_table_from_uri",
    "LOAD",
    {
        "bigquery.jobs.create": _PROJECT,
        "bigquery.tables.create": _DATASET,
        "bigquery.tables.update": _DATASET,
        "bigquery.tables.updateData": _DATASET,
        "storage.buckets.get": _SOURCE,
        "storage.objects.get": _SOURCE,
    },
)
METHODS = [
    Method(
        "storage.download_as_bytes storage.get_blob storage.reload",
        "GET (/download)?/storage/v1/b/{bucket}/o/.+",
        {"storage.objects.get": _BUCKET},
    ),
    Method("storage.list_blobs", "GET /storage/v1/b/{bucket}/o", {"storage.objects.list": _BUCKET}),
    Method(
        "storage.upload_from_string storage.upload_from_file",
        "(POST|PUT) /upload/storage/v1/b/{bucket}/o",
        _WRITE,
    ),
    Method(
        "storage.compose",
        "POST /storage/v1/b/{bucket}/o/.+/compose",
        _WRITE | {"storage.objects.get": _BUCKET},
    ),
    Method(
        "storage.rewrite",
        "POST /storage/v1/b/{source}/o/.+/rewriteTo/b/{bucket}/o/.+",
        _WRITE | {"storage.objects.get": _SOURCE},
    ),
    Method(
        "storage.delete", "DELETE /storage/v1/b/{bucket}/o/.+", {"storage.objects.delete": _BUCKET}
    ),
    Method(
        "tasks.call('POST', f'/v2/{queue}/tasks')",
        f"POST /v2/{_QUEUE}/tasks",
        {"cloudtasks.tasks.create": _QUEUE, "iam.serviceAccounts.actAs": _ACCOUNT},
    ),
    Method(
        "bigquery.get_dataset", f"GET /bigquery/v2/{_DATASET}", {"bigquery.datasets.get": _DATASET}
    ),
    # Sent only for a dataset that is missing. Terraform creates them, and the worker may not.
    Method("bigquery.create_dataset", "NEVER", {}),
    Method(
        "bigquery.get_table",
        f"GET /bigquery/v2/{_DATASET}/tables/[^/]+",
        {"bigquery.tables.get": _DATASET},
    ),
    Method(
        "bigquery.create_table",
        f"POST /bigquery/v2/{_DATASET}/tables",
        {"bigquery.tables.create": _DATASET},
    ),
    Method(
        "bigquery.update_table",
        f"PATCH /bigquery/v2/{_DATASET}/tables/[^/]+",
        {"bigquery.tables.update": _DATASET},
    ),
    Method(
        "bigquery.delete_table",
        f"DELETE /bigquery/v2/{_DATASET}/tables/[^/]+",
        {"bigquery.tables.delete": _DATASET},
    ),
    # What its SQL needs besides is in `needs_of_sql`.
    Method(
        "bigquery.query", f"POST /bigquery/v2/{_PROJECT}/jobs", {"bigquery.jobs.create": _PROJECT}
    ),
    _LOAD,
    Method("bigquery.get_job bigquery.done", f"GET /bigquery/v2/{_PROJECT}/jobs/[^/]+", _OWN_JOB),
    Method("bigquery.result", f"GET /bigquery/v2/{_PROJECT}/queries/[^/]+", _OWN_JOB),
    Method("bigquery.cancel_job", f"POST /bigquery/v2/{_PROJECT}/jobs/[^/]+/cancel", _OWN_JOB),
    Method(
        "pubsub.publish",
        "POST /v1/projects/{project}/topics/{topic}:publish",
        {"pubsub.topics.publish": "projects/{project}/topics/{topic}"},
    ),
    Method(
        "secrets.access_secret_version",
        "GET /v1/projects/{project}/secrets/{secret}/versions/latest:access",
        {"secretmanager.versions.access": "projects/{project}/secrets/{secret}"},
    ),
    Method(
        "dataproc.create_batch",
        f"POST {_BATCHES}",
        {"dataproc.batches.create": _PROJECT, "iam.serviceAccounts.actAs": _ACCOUNT},
    ),
    Method("dataproc.get_batch", f"GET {_BATCHES}/[^/]+", {"dataproc.batches.get": _PROJECT}),
    Method(
        "dataproc.delete_batch", f"DELETE {_BATCHES}/[^/]+", {"dataproc.batches.delete": _PROJECT}
    ),
    Method(
        "dataproc.cancel_operation",
        "POST /v1/projects/{project}/regions/{region}/operations/[^/]+:cancel",
        {"dataproc.operations.cancel": _PROJECT, "dataproc.batches.cancel": _PROJECT},
    ),
    Method(
        "run_jobs.run_job",
        f"POST /v2/{_JOB}:run",
        {"run.jobs.run": _JOB, "run.jobs.runWithOverrides": _JOB},
    ),
    Method(
        "run_jobs.get_execution", f"GET /v2/{_JOB}/executions/[^/]+", {"run.executions.get": _JOB}
    ),
    Method("run_jobs.list_executions", f"GET /v2/{_JOB}/executions", {"run.executions.list": _JOB}),
    Method(
        "run_jobs.cancel_execution",
        f"POST /v2/{_JOB}/executions/[^/]+:cancel",
        {"run.executions.cancel": _JOB},
    ),
    # Composer's proxy asks for this one permission. Airflow's own roles decide the rest.
    Method("airflow.request", "COMPOSER", {"composer.environments.get": _PROJECT}),
]
BY_CALL = {
    call: method for method in METHODS for call in re.findall(r"[\w.]+(?:\(.*\))?", method.calls)
}

_STATEMENTS = {
    "INSERT": ["updateData"],
    **{verb: ["updateData", "getData"] for verb in ("UPDATE", "DELETE", "MERGE", "TRUNCATE")},
    "CREATE": ["create", "updateData"],
    "ALTER": ["update"],
    "DROP": ["delete"],
}
_BEFORE_A_NAME = {"INTO", "FROM", "TABLE", "VIEW", "IF", "NOT", "EXISTS", "OR", "REPLACE"}


class _Tokenizer(BigQuery.Tokenizer):
    # Or all that follows BEGIN would be one string.
    COMMANDS = set()


def table_need(verb, name, project):
    *_, project, dataset, table = project, *name.split(".")
    return Need(f"bigquery.tables.{verb}", f"projects/{project}/datasets/{dataset}/tables/{table}")


def needs_of_sql(sql, project):
    needs = {table_need("getData", name, project) for name in names_read(sql)}
    words = [token.text for token in _Tokenizer("bigquery").tokenize(sql)] + ["", ""]
    for at, word in enumerate(words):
        if word.startswith("gs://") and "EXPORT" in words:
            needs |= {Need(each, _BUCKET.format(bucket=word.split("/")[2])) for each in _WRITE}
        if verbs := _STATEMENTS.get(word.upper()):
            first = next(n for n in range(at + 1, len(words)) if words[n] not in _BEFORE_A_NAME)
            last = first
            while words[last + 1] == ".":
                last += 2
            if "." in (name := "".join(words[first : last + 1])):
                needs |= {table_need(verb, name, project) for verb in verbs}
    return needs


def needs_of_request(verb, url, body):
    """What a request that a real client sent needs. One that is not in METHODS is an error."""
    route = f"{verb} {unquote(urlsplit(url).path)}"
    for method in METHODS:
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/:]+)", method.route)
        if found := re.fullmatch(pattern, route):
            return _with_body(method, found.groupdict(), body)
    raise AssertionError(f"{route} is not mapped. Add it to METHODS, with its permissions.")


def _with_body(method, names, body):
    if "iam.serviceAccounts.actAs" in method.permissions:
        text = json.dumps(json.loads(body))
        [names["account"]] = re.findall(r'"serviceAccount(?:Email)?": "([^"]+)"', text)
    needs = method.needs(**names)
    if "bigquery.jobs.create" not in method.permissions:
        return needs
    configuration = json.loads(body)["configuration"]
    if load := configuration.get("load"):
        dataset = load["destinationTable"]["datasetId"]
        sources = {uri.split("/")[2] for uri in load["sourceUris"]}
        return needs.union(*(_LOAD.needs(**names, dataset=dataset, source=s) for s in sources))
    query = configuration["query"]
    if destination := query.get("destinationTable"):
        name = "{projectId}.{datasetId}.{tableId}".format(**destination)
        needs |= {table_need(verb, name, None) for verb in ("create", "updateData")}
    return needs | needs_of_sql(query["query"], names["project"])
