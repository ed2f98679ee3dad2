"""The manual against the code."""

import re

import pytest
import typer

from headrace.cli.main import app
from headrace.handlers.on_request import ROUTES
from headrace.project.folder import Project, schemas
from headrace.project.pipeline_tests import PipelineTest
from headrace.spec.document import Document
from tests.docs.pages import ALL_PAGES, PAGES, blocks, name_of
from tests.harness.files import REPOSITORY, write_files

MANUAL = "\n".join(page.read_text() for page in PAGES)
# What the manual shows as code: in a span, or in a block.
CODE_WORDS = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", MANUAL, re.DOTALL))))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_yaml_block_is_a_valid_project_or_pipeline(page, tmp_path):
    write_files(tmp_path, {"headrace.yaml": "name: manual"})
    for _, language, text in blocks(page):
        if language == "yaml" and re.search("^when:", text, re.M):
            PipelineTest.model_validate(Document(tmp_path, "t.yaml", text).data)
        elif language == "yaml":
            name = "pipelines/p.yaml" if re.search("^steps:", text, re.M) else "headrace.yaml"
            named = re.findall(r"(?<![\w/.-])[\w/]+\.(?:sql|py|R)\b", text)
            code = [text for _, language, text in blocks(page) if language == "python"]
            called = dict(zip(re.findall(r"call: (\S+):", text), code, strict=False))
            write_files(tmp_path, dict.fromkeys(named, "SELECT 1") | called | {name: text})
            assert [str(problem) for problem in Project(tmp_path).read().errors] == [], text
            (tmp_path / "pipelines/p.yaml").unlink(missing_ok=True)


def test_every_yaml_key_is_described():
    models = [
        model for schema in schemas().values() for model in (schema, *schema["$defs"].values())
    ]
    keys = {key for model in models for key in model.get("properties", ())}
    assert len(keys) > 100
    assert keys - CODE_WORDS == set()


def test_the_commands_and_flags_that_are_described_are_those_that_exist():
    page = (REPOSITORY / "docs/commands.md").read_text()
    shared = {"--deployment", "--env"}
    described = {
        row[0]: set(re.findall(r"--[a-z-]+", row[1])) - shared
        for row in re.findall(r"^\| `(\w+)(.*?)` \|", page, re.MULTILINE)
    }
    existing = {
        name: {
            flag
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
            if flag.startswith("--") and flag not in shared
        }
        for name, command in typer.main.get_command(app).commands.items()
    }
    assert described == existing


def test_the_routes_that_are_described_are_those_that_exist():
    page = (REPOSITORY / "docs/http.md").read_text()
    described = re.findall(r"^\| `(GET|POST) (/[^`]*)` \|", page, re.MULTILINE)
    assert {(method, re.sub("[A-Z]+", "*", path)) for method, path in described} == {
        (method, re.sub("<.*?>", "*", rule.rule))
        for rule in ROUTES.iter_rules()
        for method in rule.methods - {"HEAD"}
    }


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_example():
    listed = re.findall(r"\]\(([^)#]*)", PAGES[0].read_text())
    assert {name_of(page) for page in ALL_PAGES[1:]} - set(listed) == set()
