import json
import re
import zipfile

import pytest

from headrace.core.errors import UsageError
from headrace.deploy.build import build
from headrace.deploy.needs import needs_of
from headrace.deploy.pins import pinned
from headrace.handlers.app import FUNCTIONS
from headrace.project.folder import Project
from tests.deploy.projects import EVERYTHING, built, project_in
from tests.harness.files import REPOSITORY, write_files


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return built(tmp_path_factory.mktemp("project"), "everything")[1]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def bundle(out, function):
    return zipfile.Path(out / "bundles" / f"{function}.zip")


def packages(out, function):
    pins = (bundle(out, function) / "requirements.txt").read_text().split()
    return {pin.split("==")[0] for pin in pins}


def test_another_process_in_another_folder_builds_the_same_bytes(out, headrace):
    headrace.write(EVERYTHING)
    headrace("build", "--out", "elsewhere")
    assert contents(headrace.root / "elsewhere") == contents(out)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_bundle_holds_what_only_a_laptop_needs(out, function):
    held = {path.name for path in (bundle(out, function) / "headrace").iterdir()}
    assert "handlers" in held
    assert not held & {"local", "cli", "console", "deploy"}
    assert not packages(out, function) & {"pandas", "duckdb", "typer", "ruamel-yaml"}


@pytest.mark.parametrize("function", FUNCTIONS[:3])
def test_an_entry_bundle_holds_nothing_of_the_steps(out, function):
    assert not (bundle(out, function) / "headrace/steps/").exists()
    assert not packages(out, function) & {"pydantic", "polars", "google-cloud-bigquery", "grpcio"}


def test_a_worker_installs_only_the_packages_of_its_own_steps(out, tmp_path):
    write_files(tmp_path, {"headrace.yaml": "name: a", "pipelines/a.yaml": _sql("SELECT 1")})
    build(Project(tmp_path), tmp_path / "build")
    more = packages(out, "worker") - packages(tmp_path / "build", "worker")
    assert more >= {"polars", "google-cloud-dataproc", "google-cloud-run"}


def test_a_package_that_is_not_installed_is_named():
    with pytest.raises(UsageError, match="pip install no-such-driver"):
        pinned(["no-such-driver"])


def test_declared_columns_keep_their_order(out):
    manifest = json.loads((bundle(out, "on_upload") / "manifest.json").read_text())
    settings = manifest["pipelines"]["orders"]["plan"]["steps"][0]["settings"]
    assert list(settings["columns"]) == ["zone", "amount"]


def test_the_files_of_jobs_are_taken_along_without_hidden_ones(out):
    names = set(map(str, contents(out / "files")))
    assert names == {"jobs/a.py", "tools/run.sh", "tools/lib/more.sh"}


def test_building_again_drops_what_is_stale_and_keeps_terraforms_state(tmp_path):
    write_files(tmp_path, {"deployments/backend.tf": "terraform {}"})
    _, out = built(tmp_path, "everything")
    write_files(out, {"terraform.tfstate": "precious"})
    (tmp_path / "pipelines/nightly.yaml").unlink()
    build(Project(tmp_path), out)
    assert contents(out / "files") == {}
    assert (out / "terraform.tfstate").read_text() == "precious"
    assert (out / "backend.tf").read_text() == "terraform {}"


@pytest.mark.parametrize("folder", ["build", "tools/out"])
def test_an_argument_that_names_the_builds_folder_does_not_deploy_it(tmp_path, folder):
    pipeline = "steps: {a: {command: {run: [dbt, build, tools], image: dbt}}}"
    files = {"headrace.yaml": "name: a", "pipelines/a.yaml": pipeline, "tools/a.sql": ""}
    write_files(tmp_path, files)
    for _ in range(2):
        build(Project(tmp_path), tmp_path / folder)
        write_files(tmp_path / folder, {"terraform.tfstate": "private"})
    assert set(map(str, contents(tmp_path / folder / "files"))) == {"tools/a.sql"}


def test_a_file_that_no_build_wrote_is_never_overwritten(tmp_path):
    write_files(tmp_path, {"infra/main.tf": "mine"})
    with pytest.raises(UsageError, match=r"main\.tf is not from an earlier build"):
        build(project_in(tmp_path, "shop"), tmp_path / "infra")
    assert list(contents(tmp_path / "infra").values()) == [b"mine"]


def test_an_invalid_project_is_not_built(tmp_path):
    write_files(tmp_path, {"headrace.yaml": "name: a", "pipelines/a.yaml": "stepz: {}"})
    with pytest.raises(UsageError, match="stepz"):
        build(Project(tmp_path), tmp_path / "build")
    assert not (tmp_path / "build").exists()


@pytest.mark.parametrize(
    ("patterns", "folder"),
    [
        (["a/b/{day}/*.csv"], "a/b/"),
        (["a/part-*.csv"], "a/"),
        (["a/bc/*", "a/bd/*"], "a/"),
        (["a/*", "**"], ""),
        (["a/e\u0301/*"], "a/"),
    ],
)
def test_a_notification_covers_the_folder_of_every_pattern(tmp_path, patterns, folder):
    write_files(tmp_path, {"headrace.yaml": "name: a"})
    for number, pattern in enumerate(patterns):
        trigger = f'trigger: {{upload: {{bucket: b, match: "{pattern}"}}}}\n'
        write_files(tmp_path, {f"pipelines/p{number}.yaml": trigger + _sql("SELECT 1")})
    assert needs_of(Project(tmp_path).manifest()).watches == {"b": folder}


def _sql(query):
    return f"steps: {{one: {{sql: {{query: {query}}}}}}}"


def test_the_manual_lists_every_terraform_variable():
    variables = (REPOSITORY / "terraform/variables.tf").read_text()
    names = re.findall(r'variable "(\w+)"', variables)
    manual = (REPOSITORY / "docs/deploy.md").read_text()
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_alerts_are_deployed_with_all_that_they_need_even_without_a_pipeline(tmp_path):
    settings = """
        name: a
        connections: {team: {type: slack, webhook: {secret: hook}}}
        alerts:
          slack: {connection: team}
          expect: {orders: {file: inbox/*.csv, by: "0 7 * * *"}}
    """
    write_files(tmp_path, {"headrace.yaml": settings})
    build(Project(tmp_path), tmp_path / "build")
    needs = json.loads((tmp_path / "build/headrace.json").read_text())
    assert (needs["secrets"], needs["buckets"]) == (["hook"], {"inbox": False})
    installed = packages(tmp_path / "build", "worker")
    assert installed >= {"cronsim", "pydantic", "requests", "google-cloud-secret-manager"}
