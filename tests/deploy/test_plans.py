"""What holds in the real provider's plan of every project."""

import base64
import json
import re

import msgspec
import pytest

from headrace.handlers.app import FUNCTIONS
from headrace.ports.services import Deployment
from tests.deploy.projects import NAMES
from tests.deploy.terraform import Terraform

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module", params=NAMES)
def project(request, planned):
    return planned(request.param)


@pytest.fixture(scope="module")
def terraform(project):
    return Terraform(project.build)


@pytest.fixture(scope="module")
def plan(project):
    return project.plan


@pytest.fixture
def pipelines(project):
    return project.manifest.pipelines.values()


@pytest.fixture
def settings(plan):
    return plan.settings


def assert_admitted(plan, function, target, url):
    [token] = target["oidc_token"]
    assert url.startswith(f"{plan.url(function)}/")
    assert token["audience"] == plan.url(function)
    grant = (token["service_account_email"], "run.invoker", plan.function(function)["name"])
    assert grant in plan.grants()


def assert_pushed(plan, topic, function, path):
    subscription = plan.one("pubsub_subscription", topic=topic)
    [push] = subscription["push_config"]
    assert push["push_endpoint"] == plan.url(function) + path
    assert_admitted(plan, function, push, push["push_endpoint"])
    assert subscription["expiration_policy"] == [{"ttl": ""}]
    dead = subscription["dead_letter_policy"][0]["dead_letter_topic"]
    assert plan.one("pubsub_subscription", topic=dead)["push_config"] == []
    agent = plan.access_of("service-123456789012@gcp-sa-pubsub.iam.gserviceaccount.com")
    assert ("pubsub.subscriber", subscription["name"]) in agent
    assert ("pubsub.publisher", dead.rpartition("/")[2]) in agent
    plan.one("pubsub_topic", name=topic.rpartition("/")[2])


def test_the_root_is_formatted_valid_and_passes_tflint_and_its_own_tests(terraform):
    terraform("fmt", "-check", "-diff", "-recursive")
    terraform("validate")
    terraform(program="tflint")
    assert "4 passed" in terraform("test")


def test_every_trigger_reaches_its_function(plan, pipelines, settings, project):
    jobs = {
        target["attributes"]["headrace-schedule"]: job | target
        for job in plan.all("cloud_scheduler_job")
        for target in job["pubsub_target"]
    }
    for pipeline in pipelines:
        triggers = pipeline.triggers
        if triggers.upload:
            bucket = settings.bucket(triggers.upload.bucket)
            notification = plan.one("storage_notification", bucket=bucket)
            assert triggers.upload.match.startswith(notification["object_name_prefix"] or "")
            assert notification["payload_format"] == "JSON_API_V1"
            assert plan.one("storage_bucket", name=bucket)["versioning"] == [{"enabled": True}]
            assert_pushed(plan, notification["topic"], "on_upload", "/")
        for topic, window in triggers.subscriptions.items():
            if window:
                [files] = plan.one("pubsub_subscription", topic=settings.topic(topic))[
                    "cloud_storage_config"
                ]
                assert (files["bucket"], files["max_duration"]) == (bucket, f"{window}s")
                assert (
                    f"{files['filename_prefix']}*{files['filename_suffix']}"
                    == triggers.upload.match
                )
                assert files["avro_config"][0]["write_metadata"]
            else:
                assert_pushed(plan, settings.topic(topic), "on_message", f"/topics/{topic}")
        if triggers.schedule and pipeline.orchestrator == "functions":
            job = jobs.pop(pipeline.name)
            assert (job["schedule"], job["time_zone"]) == (
                triggers.schedule,
                project.manifest.timezone,
            )
            assert_pushed(plan, job["topic_name"], "on_message", "/schedules")
    assert jobs == {}


def test_the_worker_is_told_to_sweep_and_to_make_its_daily_pass(plan):
    targets = [target for job in plan.all("cloud_scheduler_job") for target in job["http_target"]]
    bodies = [json.loads(base64.b64decode(target["body"])) for target in targets]
    assert sorted(bodies, key=str) == [{"daily": True}, {"sweep": True}]
    for target in targets:
        assert_admitted(plan, "worker", target, target["uri"])


def test_every_setting_is_set_and_names_what_is_created(plan, settings):
    fields = {field.name for field in msgspec.structs.fields(Deployment)} - {"endpoints"}
    for name in FUNCTIONS:
        function = plan.function(name)
        variables = function["environment_variables"]
        given = {key for key in variables if key.startswith("HEADRACE_")}
        assert given == {f"HEADRACE_{field.upper()}" for field in fields}
        assert Deployment.from_environment(variables) == settings
        assert plan.access_of(function["service_account_email"]) >= {
            ("storage.objectUser", settings.state_bucket),
            ("cloudtasks.enqueuer", settings.queue),
            ("iam.serviceAccountUser", settings.invoker),
        }
    plan.one("storage_bucket", name=settings.state_bucket)
    plan.one("bigquery_dataset", dataset_id=settings.staging_dataset, location=settings.location)
    plan.one("cloud_tasks_queue", name=settings.queue, location=settings.region)
    assert settings.worker_url == plan.url("worker")
    assert settings.command("runs") == "headrace runs --deployment prod"
    assert ("run.invoker", plan.function("worker")["name"]) in plan.access_of(settings.invoker)


def test_the_worker_gets_what_each_step_declares(plan, pipelines, settings):
    access = plan.access_of(plan.function("worker")["service_account_email"])
    objects = {f"gs://{o['bucket']}/{o['name']}" for o in plan.all("storage_bucket_object")}
    for needs in (pipeline.requirements for pipeline in pipelines):
        assert {(role.removeprefix("roles/"), "acme-data") for role in needs.roles} <= access
        assert {("secretmanager.secretAccessor", name) for name in needs.secrets} <= access
        assert {("pubsub.publisher", name) for name in needs.topics} <= access
        assert needs.apis <= {api["service"] for api in plan.all("project_service")}
        for table in needs.writes_tables:
            assert ("bigquery.dataEditor", table.partition("{")[0].split(".")[-2]) in access
        for path in needs.writes_objects:
            assert ("storage.objectUser", settings.bucket(path.partition("/")[0])) in access
        for path in needs.reads_objects:
            bucket = settings.bucket(path.partition("/")[0])
            assert {("storage.objectViewer", bucket), ("storage.objectUser", bucket)} & access
        for name in needs.uploads:
            assert any(f"{uri}/".startswith(f"{settings.code_uri}/{name}/") for uri in objects)
        for image in needs.images:
            plan.one("cloud_run_v2_job", name=settings.jobs[image])
            assert ("run.jobsExecutorWithOverrides", settings.jobs[image]) in access


def test_only_a_webhook_is_public_and_nobody_is_owner_or_editor(plan):
    members, roles, _ = map(set, zip(*plan.grants(), strict=True))
    assert "allAuthenticatedUsers" not in members
    assert all(on.endswith("on-webhook") for who, _, on in plan.grants() if who == "allUsers")
    assert not roles & {"owner", "editor"}
    assert {each["public_access_prevention"] for each in plan.all("storage_bucket")} == {"enforced"}


def test_entry_functions_can_only_record_and_enqueue(plan):
    [entry] = {plan.function(name)["service_account_email"] for name in FUNCTIONS[:3]}
    assert entry != plan.function("worker")["service_account_email"]
    assert len(plan.access_of(entry)) == 3


def test_only_staged_files_expire_from_the_state_bucket(plan, settings):
    [rule] = plan.one("storage_bucket", name=settings.state_bucket)["lifecycle_rule"]
    assert rule["condition"][0]["matches_prefix"] == ["staging/"]


def test_deleted_records_and_scratch_files_are_not_billed_for_another_week(plan, settings):
    scratch = {settings.job_bucket, settings.batch_defaults.get("staging_bucket", "")} - {""}
    for name in (settings.state_bucket, *scratch):
        [policy] = plan.one("storage_bucket", name=name)["soft_delete_policy"]
        assert policy["retention_duration_seconds"] == 0


def test_a_plan_gives_no_warning_and_leaves_nothing_of_its_own_project_to_do(plan):
    assert plan.warnings == ""
    left = plan.outputs["manual_setup"]
    assert not any(left[key] for key in ("apis", "service_agents", "custom_roles"))
    assert {grant["resource"] for grant in left["grants"]} <= {"partner-data.sales"}


def test_names_are_within_googles_rules_which_a_plan_does_not_check(plan):
    for kind, key, rule in [
        ("storage_bucket", "name", r"[a-z][a-z0-9_-]{1,61}[a-z0-9]"),
        ("service_account", "account_id", r"[a-z][a-z0-9-]{4,28}[a-z0-9]"),
        ("cloudfunctions2_function", "name", r"[a-z][a-z0-9-]{0,47}[a-z0-9]"),
        ("cloud_scheduler_job", "name", r"[A-Za-z0-9_-]{1,500}"),
        ("project_iam_custom_role", "role_id", r"[A-Za-z0-9_.]{3,64}"),
        ("pubsub_subscription", "name", r"[A-Za-z][A-Za-z0-9_.-]{2,254}"),
    ]:
        for name in (each[key] for each in plan.all(kind)):
            assert re.fullmatch(rule, name)
            assert not re.search("^goog|google", name)
