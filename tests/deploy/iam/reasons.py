"""The grants that no request of the functions explains, each with its reason."""

import re

from headrace.steps import make_step
from tests.deploy.iam.policy import Grant

_PROJECT = "projects/[^/]+"
_STATE = "projects/_/buckets/.+_state"
_CODE = "projects/_/buckets/.+_code"
_SCRATCH = "projects/_/buckets/.+_(jobs|spark)"
_DATA = "projects/_/buckets/(?!.+_(state|code|jobs|spark)$).+"
_DATASET = "projects/[^/]+/datasets/(?!headrace_staging).+"
_INVOKER = ".+/serviceAccounts/[^@]*invoker@.+"
_KEY = ("cloudkms.cryptoKeyEncrypterDecrypter", ".+/cryptoKeys/.+")
_REQUESTED = "An agent that is created on request has no role."

# By holder: a role, a pattern of the resources on which it may be granted, and why.
REASONS = {
    "gcp-sa-pubsub": [
        ("pubsub.serviceAgent", _PROJECT, _REQUESTED),
        ("pubsub.publisher", ".+/topics/.+-dead-letters", "It forwards what was not delivered."),
        ("pubsub.subscriber", ".+/subscriptions/.+", "It acknowledges what it has forwarded."),
        ("iam.serviceAccountTokenCreator", _INVOKER, "It signs each push as the invoker."),
        (
            "storage.(objectCreator|legacyBucketReader)",
            "projects/_/buckets/.+events.*",
            "It writes the files of batched messages.",
        ),
        (*_KEY, "It encrypts messages."),
    ],
    "gs-project-accounts": [
        ("pubsub.publisher", ".+/topics/.+-uploads", "It announces uploads."),
        (*_KEY, "It encrypts objects, and the sources of functions."),
    ],
    "gcf-admin-robot": [
        ("cloudfunctions.standardServiceAgent", _PROJECT, _REQUESTED),
        ("cloudbuild.workerPoolUser", _PROJECT, "It starts builds in the private pool."),
        (*_KEY, "It encrypts functions."),
    ],
    "bigquery-encryption": [(*_KEY, "It encrypts tables.")],
    "gcp-sa-artifactregistry": [
        ("artifactregistry.serviceAgent", _PROJECT, _REQUESTED),
        (*_KEY, "It encrypts the images of functions."),
    ],
    "serverless-robot-prod": [
        ("run.serviceAgent", _PROJECT, _REQUESTED),
        (*_KEY, "It encrypts the instances of functions and jobs."),
    ],
    "gcp-sa-eventarc": [
        ("eventarc.serviceAgent", _PROJECT, _REQUESTED),
        (*_KEY, "Google lists it for every function that has a key."),
    ],
    "compute-system": [
        ("compute.serviceAgent", _PROJECT, _REQUESTED),
        (*_KEY, "It encrypts the disks of batches."),
    ],
    "dataproc-accounts": [
        ("dataproc.serviceAgent", _PROJECT, _REQUESTED),
        (*_KEY, "It encrypts the data of batches."),
    ],
    "invoker": [
        (
            "run.invoker",
            ".+/services/.+-(on-upload|on-message|worker|python-[0-9a-f]+)",
            "Pub/Sub, Cloud Tasks and Cloud Scheduler call the functions as it.",
        ),
    ],
    "builder": [
        ("logging.logWriter", _PROJECT, "A build writes its log."),
        ("artifactregistry.writer", _PROJECT, "A build stores its image."),
        ("storage.objectViewer", _CODE, "A build reads its bundle."),
        (
            "storage.objectViewer",
            _PROJECT + r" if (\S+buckets/(gcf-v2|run)-\S+( \|\| )?)+",
            "Cloud Functions copies the bundle to a bucket of its own.",
        ),
    ],
    "job": [
        (".+/roles/headrace_.+_spark", _PROJECT, "A batch's machines take work from Dataproc."),
        ("bigquery.jobUser", _PROJECT, "Users' code, such as dbt, runs queries."),
        ("bigquery.readSessionUser", _PROJECT, "Spark's connector reads tables in streams."),
        ("bigquery.data(Editor|Viewer)", _DATASET, "Users' code uses the project's tables."),
        ("storage.objectUser", _DATA, "Users' code uses the project's buckets."),
        ("storage.objectUser", _SCRATCH, "A container's files, and what Dataproc stages."),
        ("storage.objectViewer", _CODE, "A job reads its own files."),
        (
            "storage.legacyBucketReader",
            f"{_DATA}|{_SCRATCH}|{_CODE}",
            "Spark's connector and a mount look at the bucket itself.",
        ),
        ("secretmanager.secretAccessor", ".+/secrets/.+", "Cloud Run gives containers secrets."),
        ("cloudsql.client", _PROJECT, "Cloud Run opens the sockets of `cloud_sql_instances`."),
    ],
    "operator": [
        ("storage.objectViewer", _CODE, "`--deployment` reads the deployment's record."),
        ("storage.objectUser", _STATE, "`runs`, `run`, `retry` and `cancel` use run records."),
        ("cloudtasks.enqueuer", ".+/queues/.+", "`run`, `retry` and `cancel` wake the worker."),
        ("iam.serviceAccountUser", _INVOKER, "Their tasks call the worker as the invoker."),
        ("storage.objectUser", _DATA, "`upload` writes files, and a replay lists them."),
        ("bigquery.jobUser", _PROJECT, "`query` runs a job."),
        ("bigquery.dataViewer", _DATASET, "`query` reads what the steps wrote."),
        ("pubsub.publisher", ".+/topics/.+", "`publish` sends a message."),
    ],
    "allUsers": [("run.invoker", ".+/services/.+-on-webhook", "It verifies each request itself.")],
    "caller": [("run.invoker", ".+/services/.+-on-request", "They call the HTTP API.")],
}


def reason_for(grant, holder):
    resource = f"{grant.resource} if {grant.condition}" if grant.condition else grant.resource
    for role, pattern, reason in REASONS.get(holder, ()):
        if re.fullmatch(f"(roles/)?{role}", grant.role) and re.fullmatch(pattern, resource):
            return reason


def declared_for_users_code(manifest, settings, worker):
    """The worker gets all that a step declares, also where only the step's own job uses it."""
    grants = set()
    for step in (step for each in manifest.pipelines.values() for step in each.plan.steps):
        declared = make_step(step).requirements(step.files)
        if step.kind == "dataproc":
            # Nothing tells what a Spark job does with a bucket.
            buckets = (settings.bucket(path[:-1]) for path in declared.writes_objects)
            grants |= {("storage.objectUser", f"projects/_/buckets/{name}") for name in buckets}
    return {Grant(worker, f"roles/{role}", resource) for role, resource in grants}
