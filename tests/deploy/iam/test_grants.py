"""The plan of every project grants what its functions need, and nothing without a reason."""

import pytest

from tests.deploy.iam.audit import Audit
from tests.deploy.iam.policy import ROLES, Grant, Need, Policy
from tests.deploy.iam.traffic import Traffic
from tests.deploy.projects import NAMES

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module", params=NAMES)
def project(request, planned):
    return planned(request.param)


@pytest.fixture(scope="module")
def policy(project):
    return Policy.of(project.plan)


@pytest.fixture(scope="module")
def audit(project):
    return Audit(project.manifest, project.plan)


def test_every_request_of_the_functions_is_allowed(audit, policy):
    assert audit.lacking(policy) == set()


def test_taking_away_any_grant_of_a_function_s_account_is_noticed(audit, policy):
    assert audit.lacking(policy) == set()
    assert audit.spare(policy) == set()


def test_every_other_grant_has_a_reason(audit, policy):
    assert audit.unexplained(policy) == set()


def test_only_the_functions_can_touch_state(audit, policy):
    members = {grant.member for grant in policy.grants}
    on_state = audit.on_state(policy)
    assert {each for each in members if policy.allowed(each, on_state)} == {
        audit.entry,
        audit.worker,
    }


def test_an_entry_function_cannot_run_a_query_or_use_anything_of_the_steps(audit, policy):
    query = Need("bigquery.jobs.create", f"projects/{audit.settings.project}")
    of_steps = audit.needs[audit.worker] - audit.needs[audit.entry]
    assert policy.allowed(audit.entry, {query, *of_steps}) == set()


def test_no_account_can_change_the_deployed_code_or_grant_itself_more(audit, policy):
    code = "projects/_/buckets/" + audit.settings.code_uri.split("/")[2]
    project = f"projects/{audit.settings.project}"
    forbidden = {
        *(Need(f"storage.objects.{verb}", code) for verb in ("create", "delete", "update")),
        Need("resourcemanager.projects.setIamPolicy", project),
        Need("bigquery.datasets.create", project),
        *(
            Need(f"iam.serviceAccounts.{verb}", f"{project}/serviceAccounts/{audit.worker}")
            for verb in ("actAs", "getAccessToken")
        ),
    }
    for account in audit.accounts.values():
        assert policy.allowed(account, forbidden) == set()


def test_spark_has_all_of_dataprocs_worker_role_but_storage_and_that_role_would_be_caught(planned):
    project = planned("sme_loans")
    audit, policy = Audit(project.manifest, project.plan), Policy.of(project.plan)
    job, home = audit.accounts["job"], "projects/acme-data"
    of_role = {Need(name, home) for name in ROLES["roles/dataproc.worker"]}
    assert policy.refused(job, of_role) == {n for n in of_role if n.permission[:8] == "storage."}
    staging = "projects/_/buckets/" + audit.settings.batch_defaults["staging_bucket"]
    names = ("buckets.get", "objects.create", "objects.get", "objects.list", "objects.delete")
    assert policy.refused(job, {Need(f"storage.{name}", staging) for name in names}) == set()
    assert Grant(audit.worker, "roles/dataproc.serverlessEditor", home) in policy.grants

    predefined = Grant(job, "roles/dataproc.worker", home)
    wider = Policy({*policy.grants, predefined}, policy.roles)
    assert wider.allowed(job, audit.on_state(wider))
    assert audit.unexplained(wider) == {predefined}


def test_a_python_function_runs_as_the_job_account_and_gets_only_the_steps_secrets(planned):
    project = planned("everything")
    audit, policy = Audit(project.manifest, project.plan), Policy.of(project.plan)
    [name] = (f"python_{each}" for each in audit.settings.python_functions)
    function, job = project.plan.function(name), audit.accounts["job"]
    assert job.endswith(function["service_account_email"])
    assert policy.refused(job, Traffic(project.manifest, audit.settings).python_function()) == set()
    assert policy.allowed(job, audit.on_state(policy)) == set()
    secrets = {each["secret"] for each in function["secret_environment_variables"]}
    assert secrets == {"api-token", "DB_PASSWORD"}


def test_only_a_project_with_a_webhook_has_a_public_function(project, policy):
    public = {grant.resource for grant in policy.grants if grant.member == "allUsers"}
    hooked = [name for name, each in project.manifest.pipelines.items() if each.triggers.webhook]
    assert [name.endswith("-on-webhook") for name in public] == [True] * bool(hooked)
