import json
import re

import jsonschema
import msgspec
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from headrace.cli.main import app
from headrace.core.errors import UsageError
from headrace.project.folder import LiveProject, Project, invalid_in, schemas
from tests.harness.files import write_files

SETTINGS = """\
name: shop
vars: {stage: prod, limits: {low: 1, high: 9}, regions: [eu, us]}
connections:
  mail: {type: smtp, host: mx.example.com, from: a@example.com, username: a, password: {secret: pw}}
environments:
  prod:
  staging:
"""
PIPELINES = {
    "pipelines/orders.yaml": """\
trigger: {schedule: "0 6 * * *", http: {}}
steps:
  total:
    sql: {query: "SELECT '{{ vars.stage }}' AS stage FROM raw.orders", table: marts.total}
  tell:
    needs: total
    email: {connection: mail, to: [a@example.com, b@example.com], subject: Done}
""",
    "pipelines/load.yaml": """\
trigger: {upload: {bucket: landing}}
steps:
  s: {load: {table: raw.orders, columns: {id: INT64, n: INT64}}}
""",
}
FIRST_LINE = SETTINGS.count("\n") + 1


@pytest.fixture
def staging(tmp_path, monkeypatch):
    """From the lines of the patch to the project in that environment."""
    monkeypatch.chdir(tmp_path)

    def patched(*lines, **files):
        settings = SETTINGS + "".join(f"    {line}\n" for line in lines)
        write_files(tmp_path, PIPELINES | {"headrace.yaml": settings})
        write_files(tmp_path, {f"pipelines/{name}.yaml": text for name, text in files.items()})
        return Project(tmp_path, "staging")

    return patched


def validate(*arguments):
    result = CliRunner().invoke(app, ["validate", *arguments])
    assert isinstance(result.exception, UsageError | None), result.exception
    return result.exception is None, result.stdout.splitlines()


def test_maps_merge_lists_are_replaced_and_null_removes(staging):
    project = staging(
        "vars: {stage: staging, limits: {high: null, top: 3}, regions: [eu]}",
        "connections: {mail: {host: test.example.com}}",
        "pipelines:",
        "  orders: {trigger: {schedule: null}, steps: {tell: {email: {to: c@example.com}}}}",
        "  load: null",
    )
    [orders] = project.manifest().pipelines.values()
    assert orders.plan.vars == {
        "stage": "staging",
        "limits": {"low": 1, "top": 3},
        "regions": ["eu"],
    }
    assert (orders.triggers.schedule, orders.triggers.http is not None) == (None, True)
    assert orders.plan.connections["mail"]["host"] == "test.example.com"
    assert orders.plan.connections["mail"]["username"] == "a"
    assert orders.plan.steps[1].settings["to"] == ["c@example.com"]
    unpatched = Project(project.root).manifest()
    assert Project(project.root, "prod").manifest().pipelines == unpatched.pipelines
    assert unpatched.pipelines["orders"].triggers.schedule == "0 6 * * *"
    written = YAML(typ="safe").load(project.root / "headrace.yaml")
    jsonschema.validate(written, schemas()["project.json"])


def test_a_patch_keeps_the_order_of_columns(staging):
    project = staging("pipelines: {load: {steps: {s: {load: {columns: {a: DATE, id: STRING}}}}}}")
    [step] = project.manifest().pipelines["load"].plan.steps
    assert list(step.settings["columns"]) == ["id", "n", "a"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["timezone: Mars"], 'staging.timezone: "Mars" is not a time zone'),
        (["dataset: x"], 'Did you mean "datasets"'),
        (["environments: {}"], 'unknown key "environments"'),
        (["connections:", "  mail:", "    port: many"], "staging.connections.mail.port: "),
        (["pipelines:", "  order: {}"], 'no pipeline "order". Did you mean "orders"'),
        (["pipelines:", "  orders: off"], "expected `key: value` lines"),
        (["pipelines:", "  orders:", "    trigger: {schedule: daily}"], "write five fields"),
        (["pipelines:", "  orders:", "    trigger: {shedule: null}"], 'Did you mean "schedule"'),
        (["pipelines:", "  orders:", "    retrys: 1"], 'unknown key "retrys"'),
        (["pipelines:", "  load:", "    steps: {s: {load: {mode: merge}}}"], "keys"),
        (
            ["pipelines:", "  orders:", "    steps: {total: null}"],
            "orders.yaml:6: steps.tell.needs",
        ),
        (["vars:", "  other: 1", "  stage: null"], "pipelines/orders.yaml:4: steps.total"),
        (["connections:", "  mail: null"], 'no smtp connection "mail"'),
        (["datasets:", "  raw: raw-staging"], "no - in the dataset"),
        (["datasets:", "  '*': staging"], "put one * where the name goes"),
        (["datasets:", "  raw_*: x"], "write a whole name"),
        (["datasets:", "  marts: same", "  raw: same"], "marts and raw would both be same"),
        (["topics: goog-*"], "cannot be used"),
        (["buckets:", "  landing: gs://inbox"], "with no gs://"),
    ],
)
def test_validate_reports_an_environments_error_once_at_the_line_of_its_patch(
    staging, lines, message
):
    staging(*lines)
    is_valid, [error] = validate()
    assert not is_valid
    assert error.startswith(f"headrace.yaml:{FIRST_LINE + len(lines) - 1}: environments.staging")
    assert message in error
    assert validate("--env", "prod") == (True, ["shop is valid in prod: 2 pipelines."])


def test_a_problem_that_no_patch_causes_is_reported_once_at_its_own_line(staging):
    patch = "pipelines: {bad: {steps: {s: {retries: 1}}}}"
    staging(patch, "datasets: stg_*", bad="steps:\n  s: {sql: {query: SELECT 1, mod: x}}")
    _, [error] = validate()
    assert error.startswith("pipelines/bad.yaml:2: ")
    staging(patch, "datasets: stg_*", bad="steps:\n  s: {sql: {query: SELECT m FROM raw.orders}}")
    _, [error] = validate("--strict")
    assert error.startswith("pipelines/bad.yaml:2: ")


def test_the_sql_is_checked_in_every_environment(staging):
    staging(
        "pipelines:", "  orders:", "    steps: {total: {sql: {query: SELECT m FROM raw.orders}}}"
    )
    is_valid, [error] = validate("--strict")
    assert not is_valid
    assert error.startswith(f"headrace.yaml:{FIRST_LINE + 2}: environments.staging.pipelines")
    assert "Unrecognized name: m" in error


@pytest.mark.parametrize(
    ("line", "step", "warning"),
    [
        ("datasets: {raw: r, marts: m, crm: c}", None, 'no pipeline is seen to use "crm"'),
        ("datasets: {raw: r}", None, '"marts" keeps its name'),
        ("datasets: stg_*", "sql: {query: SELECT * FROM acme.raw.t}", '"acme.raw" keeps its name'),
        ("datasets: stg_*", "command: {run: [./a, --table=raw.t]}", "a table of raw as text"),
        (
            "datasets: stg_*",
            """sql: {query: "EXECUTE IMMEDIATE 'SELECT 1 FROM raw.' || 't'"}""",
            "makes SQL from text",
        ),
        ("topics: {abc: xyz}", None, 'no pipeline is seen to use "abc"'),
        ("pipelines: {load: {trigger: {http: }}}", None, "To add it empty, write {}"),
    ],
)
def test_what_a_patch_leaves_as_it_was_by_mistake_gets_a_warning(staging, line, step, warning):
    staging(line, **{"other": f"steps:\n  s:\n    {step}"} if step else {})
    is_valid, (found, *verdicts) = validate()
    assert (is_valid, len(verdicts)) == (True, 3)
    assert found.startswith(f"headrace.yaml:{FIRST_LINE}: warning: ")
    assert warning in found


def test_an_error_in_a_pipelines_patch_stops_that_pipeline_alone(staging):
    project = staging("pipelines: {orders: {trigger: {schedule: daily}}}")
    manifest = LiveProject(project.root, "staging").manifest()
    assert (list(manifest.pipelines), list(invalid_in(manifest))) == (["load"], ["orders"])


def test_no_setting_of_any_step_keeps_a_renamed_dataset_or_secret(staging, tmp_path):
    write_files(tmp_path, {"q.sql": "SELECT * FROM raw.orders"})
    project = staging(
        "datasets: stg_*",
        "secrets: stg-*",
        "connections: {db: {type: mysql, host: h, database: d, user: u, password: {secret: pw}}}",
        "pipelines:",
        "  load: {steps: {copy: {replicate: {connection: db, dataset: raw, tables: [t]}}}}",
        every="""
        steps:
          a: {check: {file: q.sql}}
          b: {export: {table: "raw.t_{{ ds_nodash }}", to: out/t.csv}}
          c: {command: {run: [./a], datasets: [raw], secrets: {PW: {secret: pw}}}}
          d: {fetch: {url: "https://example.com", auth: {bearer: {secret: pw}}, to: out/t.jsonl}}
          e: {sql: {query: "CREATE TABLE marts.t (n INT64)"}}
          f:
            email:
              connection: mail
              to: b@example.com
              subject: Report
              attachments: [{name: b.xlsx, sheets: {One: {table: raw.t}, Two: {file: q.sql}}}]
        """,
    )
    pipelines = msgspec.json.encode(project.manifest().pipelines).decode()
    assert set(re.findall(r"[\w-]*(?:raw|marts|pw)\b", pipelines)) == {
        *("stg_raw", "stg_marts", "stg-pw")
    }


def test_each_environment_has_its_own_runs_and_tables_on_a_laptop(headrace, monkeypatch):
    headrace.write(
        {
            "headrace.yaml": """
                name: shop
                vars: {stage: none, source: crm.names}
                environments: {staging: {vars: {stage: staging}, datasets: "*_staging"}}
            """,
            "pipelines/p.yaml": """
                trigger: {upload: {bucket: landing}}
                steps:
                  load: {load: {table: raw.orders}}
                  total:
                    needs: load
                    sql:
                      table: marts.total
                      query: |
                        SELECT '{{ vars.stage }}' AS stage, 'raw.orders' AS source, name
                        FROM raw.orders JOIN {{ vars.source }} USING (id)
                  fail: {needs: total, check: {query: SELECT FALSE}}
            """,
            "local_tables/crm.names.csv": "id:INT64,name\n1,one\n",
            "a.csv": "id\n1\n",
        }
    )
    shown = headrace("upload", "a.csv", "landing/", "--env", "staging", status=1).stdout
    assert re.search(r"headrace retry \S+ --env staging", shown)
    assert headrace.runs() == []
    assert not (headrace.root / ".headrace/buckets/landing").exists()
    monkeypatch.setenv("HEADRACE_ENV", "staging")
    assert len(headrace.runs()) == 1
    either = (
        f"SELECT stage, source, name FROM {each}.total" for each in ("marts", "marts_staging")
    )
    for line in headrace("query", "--json", *either).stdout.splitlines():
        assert json.loads(line) == [{"stage": "staging", "source": "raw.orders", "name": "one"}]
