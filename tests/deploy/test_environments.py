"""One project, built and compiled for staging and for production in one Google project."""

import json
import shutil
import zipfile
from contextlib import chdir

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from headrace.cli.main import app
from headrace.core.errors import UsageError
from tests.deploy.terraform import PROJECT, Terraform
from tests.harness.files import write_files

FILES = {
    "headrace.yaml": """
        name: shop
        connections:
          mail:
            type: smtp
            host: mail.example.com
            from: data@example.com
            username: data
            password: {secret: mail-password}
        environments:
          production:
            pipelines:
              report: {steps: {tell: {email: {to: board@example.com}}}}
          staging:
            datasets: "*_staging"
            topics: "*-staging"
            secrets: "*-staging"
            buckets: {landing: acme-staging-inbox}
            pipelines:
              report:
                trigger: {schedule: "30 9 * * 1"}
                steps: {tell: {email: {to: testers@example.com}}}
    """,
    "pipelines/orders.yaml": """
        trigger: {upload: {bucket: landing}}
        steps:
          load: {load: {table: raw.orders}}
          say: {needs: load, publish: {topic: loaded}}
          copy:
            command:
              run: [cp, "{{ inputs.a }}", "{{ outputs.b }}"]
              image: alpine:3
              inputs: {a: landing/a}
              outputs: {b: archive/b}
              secrets: {TOKEN: {env: TOKEN}}
    """,
    "pipelines/report.yaml": """
        trigger: {schedule: "0 6 * * *", message: {topic: loaded}}
        steps:
          total: {sql: {query: "SELECT * FROM raw.orders, crm.people", table: marts.total}}
          tell: {needs: total, email: {connection: mail, to: nobody@example.com, subject: Total}}
    """,
}
ENVIRONMENTS = ("staging", "production")


def command(root, *arguments):
    with chdir(root):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_files(root := tmp_path_factory.mktemp("shop"), FILES)
    for name in ENVIRONMENTS:
        command(root, "build", "--env", name)
    return root


@pytest.fixture(scope="module")
def plans(root):
    return [Terraform(root / f"build-{name}").plan(**PROJECT) for name in ENVIRONMENTS]


def settings_in(build):
    texts = [(build / name).read_bytes() for name in ("headrace.json", "manifest.json")]
    texts += [zipfile.ZipFile(path).read("manifest.json") for path in build.glob("bundles/*.zip")]
    return b"".join(texts).decode()


def test_a_build_holds_only_its_own_resolved_settings(root):
    staging, production = (settings_in(root / f"build-{name}") for name in ENVIRONMENTS)
    for own in ("testers@", "30 9 * * 1", "raw_staging.orders", "mail-password-staging", "staging"):
        assert (own in staging, own in production) == (True, False), own
    for own in ("board@", "0 6 * * *", "raw.orders", '"mail-password"', "production"):
        assert (own in staging, own in production) == (False, True), own
    assert "nobody@" not in staging + production


def test_a_folder_with_one_environments_state_takes_no_other_build(root, tmp_path):
    out = shutil.copytree(root / "build-staging", tmp_path / "out", symlinks=True)
    (out / "terraform.tfstate").write_text("{}")
    for other in (["--env", "production"], []):
        with pytest.raises(UsageError, match="has the Terraform state of staging"):
            command(root, "build", "--out", str(out), *other)
    assert settings_in(out) == settings_in(root / "build-staging")


def names_in(plan):
    """Each resource by its kind and what identifies it at Google."""
    keys = ("bucket", "name", "dataset_id", "account_id", "display_name", "role_id", "topic")
    keys += ("subscription", "secret_id", "service_account_id", "role", "member", "user_by_email")
    return {
        (each["type"], *(each["values"].get(key) for key in keys))
        for each in plan.resources
        if each["type"] != "terraform_data"
    }


@pytest.mark.servers
def test_no_resource_has_the_same_name_in_the_two(plans):
    staging, production = map(names_in, plans)
    assert min(len(staging), len(production)) > 60
    # Google's own: the project's APIs, and its one Pub/Sub agent with that agent's role.
    shared = {(kind, *filter(None, rest)) for kind, *rest in staging & production}
    agent = "serviceAccount:service-123456789012@gcp-sa-pubsub.iam.gserviceaccount.com"
    assert shared == {
        ("google_project_service",),
        ("google_workload_identity_service_agent",),
        ("google_project_iam_member", "roles/pubsub.serviceAgent", agent),
    }


@pytest.mark.servers
def test_each_plan_has_its_own_schedule_datasets_topics_buckets_and_secrets(plans):
    staging, production = plans
    staging.one("cloud_scheduler_job", name="shop-staging-pipeline-report", schedule="30 9 * * 1")
    production.one("cloud_scheduler_job", schedule="0 6 * * *")
    assert (staging.settings.alias, staging.settings.env) == ("staging", "staging")
    assert staging.settings.topic("loaded") == "projects/acme-data/topics/loaded-staging"
    staging.one("pubsub_subscription", topic=staging.settings.topic("loaded"))
    staging.one("storage_notification", bucket="acme-staging-inbox")
    assert staging.settings.bucket("landing") == "acme-staging-inbox"
    theirs = {"raw", "marts", "loaded", "mail-password", "TOKEN"}
    own = {"raw_staging", "marts_staging", "loaded-staging", "mail-password-staging"}
    own |= {"TOKEN-staging"}
    assert {target for _, _, target in staging.grants()} & (own | theirs) == own
    assert {target for _, _, target in production.grants()} & (own | theirs) == theirs
    assert "datasets/crm_staging/" in json.dumps(staging.all("project_iam_member"))


@pytest.mark.servers
def test_a_build_is_applied_neither_under_another_environments_name_nor_to_its_state(root, plans):
    staging, production = (Terraform(root / f"build-{name}") for name in ENVIRONMENTS)
    given = ["-var-file=given.tfvars.json", "-no-color"]
    refusal = staging("plan", *given, "-var=deployment=production", status=1)
    assert "headrace build --env production" in " ".join(refusal.split())
    state = f"-state={root / 'production.tfstate'}"
    production("apply", *given, state, "-auto-approve", "-target=terraform_data.environment")
    refusal = staging("plan", *given, state, status=1)
    assert "is that of the environment production" in " ".join(refusal.split())


def test_compiled_workflows_have_their_environments_names_and_schedules(root):
    found = {}
    for name in ENVIRONMENTS:
        command(root, "compile", "argo", "--env", name)
        for each in YAML(typ="safe").load_all(root / f"compiled/argo-{name}/report.yaml"):
            if each["kind"] == "CronWorkflow":
                found[each["metadata"]["name"]] = each["spec"]["schedules"]
    assert found == {"shop-staging-report": ["30 9 * * 1"], "shop-production-report": ["0 6 * * *"]}
    with pytest.raises(UsageError, match="Choose another --out"):
        command(root, "compile", "argo", "--env", "production", "--out", "compiled/argo-staging")


def test_a_dag_has_its_environments_name_and_goes_when_its_pipeline_is_left_out(tmp_path):
    write_files(tmp_path, FILES)
    command(tmp_path, "compile", "airflow", "--env", "staging", "--out", "dags")
    dag = (tmp_path / "dags/orders.py").read_text()
    assert 'with DAG(\n    "orders__staging",' in dag
    assert '"pipeline": "orders", "url_variable": "headrace_shop_staging_url"' in dag
    settings = tmp_path / "headrace.yaml"
    settings.write_text(f"{settings.read_text().rstrip()}\n      orders: null")
    command(tmp_path, "compile", "airflow", "--env", "staging", "--out", "dags")
    assert [path.name for path in (tmp_path / "dags").iterdir()] == ["report.py"]
