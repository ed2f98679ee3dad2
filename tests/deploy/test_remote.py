"""Commands with --deployment, against loopback servers."""

import io
import json

import msgspec
import pytest
from google.auth.exceptions import DefaultCredentialsError
from msgspec.structs import replace
from typer.testing import CliRunner

from headrace.adapters import PROVIDERS
from headrace.cli.main import app
from headrace.core.errors import HeadraceError, UsageError
from headrace.deploy.bundles import manifest_json
from headrace.deploy.remote import Applied, Grant
from headrace.engine.worker import advance
from headrace.orchestrated.gate import OrchestratorGate
from headrace.ports.services import Services
from headrace.project.folder import Project
from headrace.state.records import Status
from headrace.state.runs import Journal
from headrace.steps import make_step
from tests.deploy.google import SERVICES, ProjectServer
from tests.harness.files import write_files
from tests.harness.loopback import CloudTasksServer, deployment, fake_gcs, make_bucket, served

WORKER = "serviceAccount:worker@acme.iam.gserviceaccount.com"
APPLIED = Applied(
    format=1,
    settings=replace(deployment(), buckets={"landing": "acme-inbox"}),
    apis=["bigquery.googleapis.com", "run.googleapis.com"],
    grants=[
        Grant(kind=kind, resource=resource, role=f"roles/{role}", member=WORKER)
        for kind, resource, role in [
            ("project", "acme", "bigquery.jobUser"),
            ("dataset", "acme.raw", "bigquery.dataEditor"),
            ("secret", "projects/acme/secrets/token", "secretmanager.secretAccessor"),
        ]
    ],
)
FILES = {
    "headrace.yaml": "name: shop",
    "pipelines/look.yaml": """
        trigger: {upload: {bucket: landing}}
        steps: {folders: {list: {prefixes: landing/}}}
    """,
    "deployments/prod.json": '{"project": "acme", "bucket": "acme-code"}',
    "a.csv": "id\n1\n",
}


def command(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def google(project, monkeypatch):
    """The project as it is deployed, with a queue that has a worker take each task at once."""
    server, queue = ProjectServer(APPLIED), CloudTasksServer()

    def tasks(request):
        result = queue(request)
        if result.status_code == 200:
            task = json.loads(list(queue.tasks.values())[-1].http_request.body)
            advance(server.services, make_step, OrchestratorGate(), task["run"], task["number"])
        return result

    with fake_gcs() as storage, served(server) as url, served(tasks) as tasks_url:
        endpoints = dict.fromkeys(SERVICES, url) | {"storage": storage, "tasks": tasks_url}
        monkeypatch.setenv("HEADRACE_ENDPOINTS", json.dumps(endpoints))
        server.services = Services(replace(APPLIED.settings, endpoints=endpoints), PROVIDERS)
        for bucket in ("acme-code", "acme-state", "acme-inbox"):
            make_bucket(storage, bucket)
        objects = server.services.objects
        objects.create("acme-code", "deployment.json", msgspec.json.encode(APPLIED))
        objects.create("acme-code", "manifest.json", manifest_json(project.manifest()))
        yield server


def test_an_upload_goes_to_the_real_bucket_and_its_run_is_listed(google, tmp_path):
    command("upload", "a.csv", "landing/x/", "--deployment", "prod")
    [run] = json.loads(command("runs", "--json", "--deployment", "prod").stdout)
    assert run["files"] == ["gs://acme-inbox/x/a.csv"]
    assert Journal(google.services, run["id"]).state.status is Status.SUCCEEDED
    assert not (tmp_path / ".headrace").exists()
    assert json.loads(command("runs", "--json").stdout) == []


def test_a_deployment_knows_its_environment_and_refuses_another(google, tmp_path, monkeypatch):
    write_files(tmp_path, {"headrace.yaml": "name: shop\nenvironments: {live: {}, staging: {}}"})
    with pytest.raises(UsageError, match="prod was built without an environment, and not for live"):
        command("runs", "--deployment", "prod", "--env", "live")
    deployed = manifest_json(Project(tmp_path, "live").manifest())
    google.services.objects.write("acme-code", "manifest.json", io.BytesIO(deployed))
    monkeypatch.setenv("HEADRACE_ENV", "staging")
    for refused in (["run", "look", "--deployment", "prod"], ["doctor"]):
        with pytest.raises(UsageError, match="prod was built for live, and not for staging"):
            command(*refused)
    assert command("runs", "--json", "--deployment", "prod", "--env", "live").stdout == "[]\n"
    monkeypatch.delenv("HEADRACE_ENV")
    assert "environment: live" in command("render", "look", "--deployment", "prod").stdout


def test_a_run_takes_the_deployed_pipeline_and_not_the_edited_one(google, tmp_path):
    write_files(tmp_path, {"pipelines/look.yaml": "steps: {other: {sql: {query: SELECT 1}}}"})
    assert "folders succeeded" in command("run", "look", "--deployment", "prod").stdout
    assert "Changed since the last deploy: look." in command("doctor").stderr


@pytest.mark.parametrize(
    "line",
    [
        "runs",
        "retry RUN",
        "cancel RUN",
        "rejects RUN",
        "query SQL",
        "publish TOPIC",
        "backfill look --from 2026-01-01 --to 2026-01-02",
        "doctor",
    ],
)
def test_an_unknown_deployment_is_refused_with_the_known_ones(line):
    with pytest.raises(UsageError, match=r'no deployment "prd"\. This project has: prod'):
        command(*line.split(), "--deployment", "prd")


def test_missing_credentials_are_explained(monkeypatch):
    def none_found(*arguments, **named):
        raise DefaultCredentialsError("None were found.")

    monkeypatch.setattr("google.auth.default", none_found)
    with pytest.raises(HeadraceError, match="Could not get credentials"):
        command("runs", "--deployment", "prod")


def test_a_deployment_by_a_later_release_is_refused(google):
    google.services.objects.write("acme-code", "deployment.json", io.BytesIO(b'{"format": 2}'))
    with pytest.raises(UsageError, match="newer Headrace"):
        command("runs", "--deployment", "prod")


def test_doctor_passes_a_whole_deployment(google):
    assert command("doctor").stdout == "prod has all of its 2 APIs and 3 grants.\n"


def test_doctor_names_all_that_is_lacking_and_what_it_could_not_check(google):
    google.apis.remove("run.googleapis.com")
    del google.grants[1]
    google.grants.append(replace(google.grants[1], member="allUsers"))
    google.secret_state, google.forbidden = "DISABLED", {"project"}
    api, unchecked, role, public, secret = command("doctor", status=1).stdout.splitlines()
    assert api == "The API run.googleapis.com is not enabled in acme."
    assert unchecked.startswith("Could not read who may use the project acme")
    assert role == f"{WORKER} lacks roles/bigquery.dataEditor on the dataset acme.raw."
    assert public.startswith("Anyone has roles/secretmanager.secretAccessor")
    assert "secrets/token is not enabled" in secret
