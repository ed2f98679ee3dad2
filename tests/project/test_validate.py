import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from headrace.project.folder import LiveProject, Project, schemas
from tests.harness.files import REPOSITORY, write_files
from tests.harness.terminal import eventually

EXAMPLES = sorted(path.parent for path in REPOSITORY.glob("examples/*/headrace.yaml"))
STEP = "sql: {query: SELECT 1}"
STEPS = f"steps: {{a: {{{STEP}}}}}"


def problems(root, pipeline, project="name: test"):
    write_files(root, {"headrace.yaml": project, "pipelines/p.yaml": pipeline})
    return [str(problem) for problem in Project(root).read().problems]


def test_every_error_is_reported_at_once_with_its_line(tmp_path):
    found = problems(
        tmp_path,
        """
        trigger:
          upload: {buckett: landing}
        steps:
          a:
            needs: [b]
            load: {table: raw.t, mode: merg}
          b:
            needs: [a, cc]
            sql:
              query: "SELECT '{{ dss }}'"
          c:
            retrys: 1
            sql: {file: nowhere.sql}
        """,
        project="name: test\ntimezone: Europe/Pariss",
    )
    for where, what in [
        ("headrace.yaml:2:", "Europe/Paris"),
        ("pipelines/p.yaml:2:", 'Did you mean "bucket"'),
        ("pipelines/p.yaml:5:", "cycle"),
        ("pipelines/p.yaml:6:", 'Did you mean "merge"'),
        ("pipelines/p.yaml:8:", 'no step "cc"'),
        ("pipelines/p.yaml:10:", 'Did you mean "ds"'),
        ("pipelines/p.yaml:12:", 'Did you mean "retries"'),
        ("pipelines/p.yaml:13:", "nowhere.sql does not exist"),
    ]:
        assert any(line.startswith(where) and what in line for line in found), (what, found)
    assert len(found) == 8


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("", "expected `key: value`"),
        (f'trigger: {{schedule: "{{{{ vars.cron }}}}"}}\n{STEPS}', "cannot be a template"),
        (f'trigger: {{schedule: "0 {{{{vars.hour}}}} * * *"}}\n{STEPS}', "under `environments`"),
        ("steps:\n\ta: 1", "spaces, not tabs"),
        (f"steps:\n  a: {{{STEP}}}\n  a: {{{STEP}}}", "appears twice"),
        ("steps: {a: {}}", "say what the step does"),
        (f"steps: {{a: {{timeout: soon, {STEP}}}}}", "not a duration"),
        ("steps:\n  a:\n    if: {{ ds }}", "needs quotes"),
        ("steps: {a: {load: {table: t}}}", "dataset.table"),
        ("steps: {a: {load: {table: d.t, mode: merge}}}", "needs `keys`"),
        ("steps: {a: {sql: {query: SELECT @nobody}}}", 'no parameter "@nobody"'),
        ("steps: {a: {sql: {file: ../secret.sql}}}", "outside the project"),
        ("steps: {a: {sql: {query: 'SELECT {{ vars.x }}'}}}", '"vars.x" is not defined'),
        ("params: {x: {}}\nsteps: {a: {sql: {query: 'SELECT {{ params.x }}'}}}", "write @name"),
        (f"steps: {{a: {{{STEP}}}, b: {{if: '{{{{ steps.a.output }}}}', {STEP}}}}}", "`needs`"),
        (f"params: {{n: {{type: integer, default: x}}}}\nsteps: {{a: {{{STEP}}}}}", "whole number"),
        ("steps: {a: {sql: {query: SELECT a, b, c FROM t}}}", "a comma ends a value"),
        ("steps: {a: {sql: {query: SELECT id, file}}}", "a comma ends a value"),
        (f"steps: {{a: {{retries:1, {STEP}}}}}", "space after its colon"),
        ("a: 1\nb:\xa02\nc: 3", ":2: this line has a no-break space"),
        ("a:\n\xa0\xa0b: 2", ":2: this line has a no-break space"),
        ("a: 1\nb: 'x\nc: 3\n", ":2: this is not valid YAML"),
        (f"{STEPS}\n---\n{STEPS}", "one document"),
        ("a: !!bool x", "is no bool"),
        ('a: "\\ud800"', "escapes"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
        ("steps: {}", "cannot be empty"),
        (f"orchestrator:\n{STEPS}", "has no value"),
        (f"trigger:\n  upload:\n{STEPS}", '"bucket" is missing'),
        (f"trigger:\n  schedule:\n{STEPS}", "five fields"),
        (f"trigger: {{upload: {{bucket: b, match: a/}}}}\n{STEPS}", 'write "a/**"'),
        (f"trigger: {{upload: {{bucket: b, match: 'gs://b/*'}}}}\n{STEPS}", "after the bucket"),
        (f"steps: {{a: {{if: '{{{{ ds }}}} > 0', {STEP}}}}}", "whole condition"),
        (f"steps: {{a: {{for_each: '[{{{{ ds }}}}]', {STEP}}}}}", "single template"),
        (f"steps: {{a: {{timeout: 99999999d, {STEP}}}}}", "too long"),
        ("steps: {a: {list: {prefixes: b/*/}}}", "no pattern"),
        (f"steps: {{a: {{sql: {{file: {'a' * 300}}}}}}}", "cannot be read"),
        ("steps: {a: {sql: SELECT 1}}", "Its keys are: "),
        ("steps: {a: {command: {run: [x], env: {A: {secret: a}}}}}", "under `secrets`"),
        ("steps: {a: {fetch: {url: 'http://a', to: b/c, query: {k: {env: K}}}}}", "under `auth`"),
        (
            f"steps: {{a: {{{STEP}}}, b: {{needs: a, if: '{{{{ steps.a.rows }}}}', {STEP}}}}}",
            "under steps.a.output",
        ),
        (
            f"trigger: {{upload: {{bucket: b, match: '{{m}}'}}}}\nparams: {{m: , n: }}\n{STEPS}",
            "warning: params.n: an upload has no value",
        ),
        ("a: &a [*a]", "contains itself"),
        ("steps: !!python/name:os.getcwd", "tag"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, pipeline, message):
    [found] = problems(tmp_path, pipeline)
    assert message in found


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_yaml_reads_alike_however_it_was_saved(tmp_path, start, end):
    variables = b"vars: {country: NO, zip: 007, day: 2026-03-01, cap: 12345678901234567.89}"
    lines = [variables, b"steps:", b"  a:"]
    assert problems(tmp_path, start + end.join([*lines, f"    {STEP}".encode()])) == []
    plan = Project(tmp_path).manifest().pipeline("p").plan
    assert plan.vars == {
        "country": "NO",
        "zip": "007",
        "day": "2026-03-01",
        "cap": "12345678901234567.89",
    }


@pytest.mark.parametrize(
    ("typed", "value"),
    [("+6221", "+6221"), ("-07", "-07"), (".nan", ".nan"), ("-7", -7), ('"\\ud83d\\ude00"', "😀")],
)
def test_a_value_is_never_changed_silently(tmp_path, typed, value):
    assert problems(tmp_path, f"vars: {{v: {typed}}}\n{STEPS}") == []
    assert Project(tmp_path).manifest().pipeline("p").plan.vars == {"v": value}


def test_a_block_whose_lines_are_commented_out_is_empty(tmp_path):
    pipeline = f"params:\n  # a: {{}}\nsteps:\n  a:\n    needs:\n    {STEP}"
    assert problems(tmp_path, pipeline, project="name: test\nvars:\nconnections:") == []


def test_a_project_that_runs_notices_the_file_that_fixes_it(tmp_path):
    problems(tmp_path, STEPS)
    project = LiveProject(tmp_path)
    project.manifest()
    write_files(tmp_path, {"pipelines/q.yaml": "steps: {a: {sql: {file: q.sql}}}"})
    assert list(project.manifest().pipelines) == ["p"]
    write_files(tmp_path, {"q.sql": "SELECT 1"})
    eventually(lambda: "q" in project.manifest().pipelines)


def test_the_nearest_default_wins(tmp_path):
    problems(
        tmp_path,
        f"defaults: {{retries: 2}}\nsteps: {{a: {{{STEP}}}, b: {{retries: 0, {STEP}}}}}",
        project="name: test\ndefaults: {retries: 1, retry_delay: 5m}",
    )
    steps = Project(tmp_path).manifest().pipeline("p").plan.steps
    assert [(step.retries, step.retry_delay) for step in steps] == [(2, 300), (0, 300)]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_are_valid_and_fit_the_json_schema(example):
    assert Project(example).read().errors == []
    yaml, published = YAML(typ="safe"), schemas()
    for path in [
        example / "headrace.yaml",
        *example.glob("pipelines/*.yaml"),
        *example.glob("tests/*.yaml"),
    ]:
        kinds = {"pipelines": "pipeline.json", "tests": "test.json"}
        schema = published[kinds.get(path.parent.name, "project.json")]
        jsonschema.validate(json.loads(json.dumps(yaml.load(path), default=str)), schema)


def test_the_json_schema_refuses_an_unknown_key():
    with pytest.raises(jsonschema.ValidationError, match="tabel"):
        jsonschema.validate(
            {"steps": {"a": {"load": {"table": "d.t", "tabel": "d.t"}}}}, schemas()["pipeline.json"]
        )


def test_the_published_json_schemas_are_current():
    folder = REPOSITORY / "docs" / "schema"
    published = {path.name: json.loads(path.read_text()) for path in folder.iterdir()}
    assert published == schemas(), "Run `make schema`."


def test_a_pipeline_in_a_subfolder_is_not_passed_over_in_silence(tmp_path):
    write_files(tmp_path, {"pipelines/sales/q.yaml": STEPS})
    [found] = problems(tmp_path, STEPS)
    assert found.startswith("pipelines/sales/q.yaml:1: warning: only files directly in pipelines/")


@pytest.mark.parametrize(
    "step",
    [
        "fetch: {url: 'https://example.com/%s', to: lake/a.jsonl}",
        "load: {table: raw.t, from: 'lake/%s.csv'}",
        "sql: {query: SELECT 1, table: 'raw.%s'}",
    ],
)
@pytest.mark.parametrize(
    ("template", "error"),
    [("{{ ds | }}", "is malformed"), ("{{ " + "ds + " * 2000 + "ds }}", "is nested too deeply")],
    ids=["malformed", "deep"],
)
def test_a_template_that_cannot_be_read_gives_one_clear_error(tmp_path, step, template, error):
    [problem] = problems(tmp_path, f"steps: {{a: {{{step % template}}}}}")
    assert f"the template {error}" in problem
