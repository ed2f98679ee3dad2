"""The variables that a company's rules call for. Each is set in some plans and not in others."""

import json

import pytest

from headrace.handlers.app import FUNCTIONS
from tests.deploy.iam.audit import Audit
from tests.deploy.iam.policy import Policy
from tests.deploy.projects import built
from tests.deploy.terraform import PROJECT, Terraform
from tests.harness.files import write_files

pytestmark = pytest.mark.servers

KEY = "projects/vault/locations/europe/keyRings/data/cryptoKeys/main"
REGIONAL_KEY = "projects/vault/locations/europe-north1/keyRings/data/cryptoKeys/main"
CONNECTOR = "projects/acme-data/locations/europe-north1/connectors/main"
POOL = "projects/acme-builds/locations/europe-north1/workerPools/private"
ACCOUNTS = {
    name: f"own-{name}@acme-data.iam.gserviceaccount.com"
    for name in ("entry", "worker", "invoker", "builder", "job", "webhook")
}
STRICT = {
    "region": "europe-north1",
    "tasks_region": "europe-west1",
    "scheduler_region": "europe-west3",
    "kms_key": KEY,
    "regional_kms_key": REGIONAL_KEY,
    "service_accounts": ACCOUNTS,
    "api_ingress": "internal",
    "vpc": {"network": "main", "subnetwork": "data", "tags": ["spark"]},
    "vpc_connector": {"id": CONNECTOR, "all_traffic": True},
    "build_worker_pool": POOL,
    "callers": ["group:apps@example.com"],
}
OVERRIDE = """
    resource "google_storage_bucket" "data" {
      storage_class = "NEARLINE"
    }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    write_files(root, {"deployments/buckets_override.tf": OVERRIDE})
    return built(root, "everything")


@pytest.fixture(scope="module")
def terraform(project):
    return Terraform(project[1])


@pytest.fixture(scope="module")
def strict(terraform):
    return terraform.plan(**PROJECT, **STRICT)


@pytest.fixture(scope="module")
def hands_off(terraform):
    return terraform.plan(**PROJECT, **STRICT, enable_apis=False, manage_iam=False)


@pytest.fixture(scope="module")
def partial(terraform):
    """One key for a multi-region, a region without queues, and one account for two purposes."""
    shared = dict.fromkeys(["entry", "worker"], ACCOUNTS["worker"])
    return terraform.plan(
        **PROJECT,
        region="europe-north1",
        kms_key=REGIONAL_KEY,
        service_accounts=shared,
        enable_apis=False,
        iam_wait_seconds=0,
        datasets={"finance": "read"},
    )


def test_with_every_option_the_grants_are_enough_and_each_has_a_use(project, strict):
    audit, policy = Audit(project[0], strict, {"apps@example.com": "caller"}), Policy.of(strict)
    assert strict.warnings == ""
    assert audit.lacking(policy) == audit.spare(policy) == audit.unexplained(policy) == set()


def test_the_queue_and_the_schedules_lie_apart_from_the_functions(strict):
    assert {strict.function(name)["location"] for name in FUNCTIONS} == {"europe-north1"}
    assert {queue["location"] for queue in strict.all("cloud_tasks_queue")} == {"europe-west1"}
    assert strict.settings.tasks_region == "europe-west1"
    assert {job["region"] for job in strict.all("cloud_scheduler_job")} == {"europe-west3"}


def test_everything_that_holds_data_has_the_key_of_its_location(strict):
    for bucket in strict.all("storage_bucket"):
        key = {"EU": KEY, "EUROPE-NORTH1": REGIONAL_KEY}[bucket["location"]]
        assert bucket["encryption"][0]["default_kms_key_name"] == key
    for dataset in strict.all("bigquery_dataset"):
        assert dataset["default_encryption_configuration"] == [{"kms_key_name": KEY}]
    assert {topic["kms_key_name"] for topic in strict.all("pubsub_topic")} == {KEY}
    repository = strict.one("artifact_registry_repository", kms_key_name=REGIONAL_KEY)
    for function in map(strict.function, FUNCTIONS):
        assert function["kms_key_name"] == REGIONAL_KEY
        assert function["build_config"][0]["docker_repository"] == (
            f"projects/acme-data/locations/europe-north1/repositories/{repository['repository_id']}"
        )
    [task] = strict.one("cloud_run_v2_job")["template"][0]["template"]
    assert task["encryption_key"] == strict.settings.batch_defaults["kms_key"] == REGIONAL_KEY


def test_each_service_may_use_its_key(strict):
    def users(key):
        grants = (grant for grant in Policy.of(strict).grants if grant.resource == key)
        return {grant.member.partition("@")[2].partition(".")[0] for grant in grants}

    assert users(KEY) == {"gs-project-accounts", "bigquery-encryption", "gcp-sa-pubsub"}
    assert users(REGIONAL_KEY) == {
        *("gs-project-accounts", "gcp-sa-artifactregistry", "gcf-admin-robot", "gcp-sa-eventarc"),
        *("serverless-robot-prod", "compute-system", "dataproc-accounts"),
    }
    created = (each["parent"] for each in strict.all("workload_identity_service_agent"))
    assert {parent.rpartition("/")[2].removesuffix(".googleapis.com") for parent in created} == {
        *("pubsub", "artifactregistry", "cloudfunctions", "eventarc", "run", "compute", "dataproc")
    }


def test_each_agent_that_is_granted_anything_is_created_and_given_its_own_role(strict, partial):
    for plan in (strict, partial):
        created = (each["parent"] for each in plan.all("workload_identity_service_agent"))
        services = {parent.rpartition("/")[2].partition(".")[0] for parent in created}
        agents = {member for member, _, _ in plan.grants() if member.startswith("service-")}
        # Cloud Storage's is created by being read, and has no role.
        agents = {agent for agent in agents if "@gs-project-accounts." not in agent}
        own = {grant for grant in plan.grants() if grant[1].endswith("erviceAgent")}
        assert sorted(member for member, _, _ in own) == sorted(agents)
        assert {(role.partition(".")[0], target) for _, role, target in own} == {
            (service, "acme-data") for service in services
        }


def test_no_command_is_run_to_wait_for_no_time_or_for_no_grant(strict, partial, hands_off):
    assert strict.pauses == {"keys_usable", "grants_usable"}
    assert partial.pauses == hands_off.pauses == set()


def test_existing_accounts_are_used_and_only_the_others_are_created(strict, partial):
    assert strict.all("service_account") == []
    assert strict.outputs["service_accounts"] == ACCOUNTS
    worker = strict.function("worker")
    assert worker["service_account_email"] == ACCOUNTS["worker"]
    assert worker["build_config"][0]["service_account"].endswith(f"/{ACCOUNTS['builder']}")
    assert strict.function("on_upload")["service_account_email"] == ACCOUNTS["entry"]
    [task] = strict.one("cloud_run_v2_job")["template"][0]["template"]
    assert task["service_account"] == strict.settings.job_account == ACCOUNTS["job"]
    created = {each["account_id"].rpartition("-")[2] for each in partial.all("service_account")}
    assert created == {"invoker", "builder", "job", "webhook"}


def test_an_account_with_two_purposes_gets_each_grant_once(project, partial):
    assert Audit(project[0], partial).lacking(Policy.of(partial)) == set()


def test_internal_functions_are_called_from_their_project_at_their_own_urls(strict, partial):
    assert partial.function("on_request")["ingress_settings"] == "ALLOW_ALL"
    assert {strict.function(n)["ingress_settings"] for n in FUNCTIONS} == {"ALLOW_INTERNAL_ONLY"}
    # Only then do Pub/Sub, Cloud Tasks and Cloud Scheduler count as internal.
    subscriptions, jobs = strict.all("pubsub_subscription"), strict.all("cloud_scheduler_job")
    senders = (*subscriptions, *jobs, *strict.all("cloud_tasks_queue"))
    assert {sender["project"] for sender in senders} == {"acme-data"}
    urls = [push["push_endpoint"] for each in subscriptions for push in each["push_config"]]
    urls += [target["uri"] for job in jobs for target in job["http_target"]]
    own = tuple(f"{strict.url(name)}/" for name in FUNCTIONS)
    assert all(url.startswith(own) for url in (*urls, f"{strict.settings.worker_url}/"))


def test_a_connector_serves_functions_and_containers_and_the_subnet_serves_batches(strict):
    for function in map(strict.function, FUNCTIONS):
        assert function["vpc_connector"] == CONNECTOR
        assert function["vpc_connector_egress_settings"] == "ALL_TRAFFIC"
        assert function["direct_vpc_network_interface"] == []
    [access] = strict.one("cloud_run_v2_job")["template"][0]["template"][0]["vpc_access"]
    assert (access["connector"], access["network_interfaces"]) == (CONNECTOR, [])
    defaults = strict.settings.batch_defaults
    assert (defaults["subnetwork_uri"], defaults["network_tags"]) == ("data", ["spark"])


def test_functions_are_built_in_the_private_pool(strict):
    assert {strict.function(name)["build_config"][0]["worker_pool"] for name in FUNCTIONS} == {POOL}
    agent = "service-123456789012@gcf-admin-robot.iam.gserviceaccount.com"
    assert ("cloudbuild.workerPoolUser", "acme-builds") in strict.access_of(agent)


def test_all_that_terraform_may_not_do_is_listed_for_the_administrator(strict, hands_off):
    assert hands_off.grants() == set()
    for kind in ("project_service", "project_iam_custom_role", "workload_identity_service_agent"):
        assert hands_off.all(kind) == []
    left, policy = hands_off.outputs["manual_setup"], Policy.of(strict)

    def full_name(kind, resource, **_):
        if kind == "dataset":
            return "projects/{}/datasets/{}".format(*resource.split("."))
        return {"project": "projects/", "bucket": "projects/_/buckets/"}.get(kind, "") + resource

    assert {
        (each["member"].split(":")[-1], each["role"], full_name(**each), each.get("condition", ""))
        for each in left["grants"]
        if each not in strict.outputs["manual_setup"]["grants"]
    } == policy.grants
    enabled = {api["service"] for api in strict.all("project_service")}
    assert set(left["apis"]) == enabled - {"workloadidentity.googleapis.com"}
    assert len(left["service_agents"]) == len(strict.all("workload_identity_service_agent"))
    [(role, permissions)] = left["custom_roles"].items()
    assert sorted(permissions) == sorted(policy.roles[role])


def test_a_key_or_a_region_that_google_would_refuse_is_named_in_the_plan(partial):
    assert "Set `kms_key` to a key in europe." in partial.warnings
    assert "may not be offered in europe-north1" in partial.warnings


def test_a_dataset_named_as_read_gets_its_own_grant(partial):
    assert ("bigquery.dataViewer", "finance") in partial.access_of(ACCOUNTS["worker"])
    assert not any("finance" in grant.condition for grant in Policy.of(partial).grants)


def test_an_override_file_changes_a_built_resource(strict):
    landing = strict.one("storage_bucket", name=strict.settings.bucket("landing"))
    assert landing["storage_class"] == "NEARLINE"


def test_a_value_in_the_wrong_form_is_refused_with_the_right_one(terraform):
    wrong = {
        "kms_key": (f"{KEY}/cryptoKeyVersions/1", "without a version"),
        "service_accounts": ({"workers": "serviceAccount:a@b.c"}, "The purposes are entry,"),
        "api_ingress": ("private", "Choose all, internal or"),
        "vpc_connector": ({"id": "main"}, "/connectors/NAME"),
        "build_worker_pool": ("private", "/workerPools/NAME"),
        "iam_wait_seconds": (-1, "whole number of seconds"),
    }
    variables = PROJECT | {name: value for name, (value, _) in wrong.items()}
    (terraform.root / "wrong.tfvars.json").write_text(json.dumps(variables))
    printed = terraform("plan", "-no-color", "-var-file=wrong.tfvars.json", status=1)
    assert [advice for _, advice in wrong.values() if advice not in " ".join(printed.split())] == []
