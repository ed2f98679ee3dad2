import json

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from headrace.cli.main import app
from headrace.core.errors import UsageError
from tests.harness.files import write_files

FILES = {
    "headrace.yaml": """
        name: shop
        timezone: Pacific/Auckland
        defaults: {retries: 2}
        vars: {days: 7}
        connections:
          mail: {type: smtp, host: localhost, from: a@example.com, username: a, password: {env: PW}}
    """,
    "sql/sales.sql": "SELECT @ds AS day, @region AS region\n  FROM raw.t_{{ ds_nodash }} \n"
    "WHERE d > '{{ macros.ds_add(ds, -vars.days) }}'\n",
    "pipelines/p.yaml": """
        trigger: {upload: {bucket: landing}}
        params: {region: {default: north}, who: {}}
        steps:
          sales: {sql: {file: sql/sales.sql, table: "marts.sales_{{ ds_nodash }}"}}
          tell:
            needs: sales
            email:
              connection: mail
              to: b@example.com
              subject: "{{ file.name | default('none') }} on {{ ds }}"
              body: "For {{ params.who | default('you') }}"
              attachments: [{name: a.xlsx, sheets: {One: {query: "SELECT {{ vars.days }} AS n"}}}]
    """,
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)


def render(*arguments):
    result = CliRunner().invoke(app, ["render", "p", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_sql_that_is_shown_is_what_a_run_submits(site, monkeypatch):
    sql = "SELECT '{{ ts }}' AS at_, {{ vars.n + 1 }} AS n, @ds AS day"
    site.pipeline("p", json.dumps({"vars": {"n": 1}, "steps": {"s": {"sql": {"query": sql}}}}))
    monkeypatch.chdir(site.root)
    shown = json.loads(render("--date", "2026-03-01", "--json"))["steps"]["s"]["sql"]
    assert site.runs() == []
    assert shown["query"] == site.run("p", day="2026-03-01").steps["s"].sql
    assert shown["parameters"] == {"ds": "2026-03-01"}


def test_a_step_is_shown_with_its_defaults_and_its_sql_file_filled_in(tmp_path):
    text = render("--date", "2026-03-08", "--step", "sales", "--var", "days=1")
    assert "  FROM raw.t_20260308 \n" in text
    [step] = YAML(typ="safe").load(text)["steps"].values()
    assert (step["retries"], step["retry_delay"]) == (2, "30s")
    assert step["sql"]["table"] == "marts.sales_20260308"
    assert step["sql"]["query"].endswith("WHERE d > '2026-03-07'\n")
    assert step["sql"]["parameters"] == {"ds": "2026-03-08", "region": "north"}
    assert not (tmp_path / ".headrace").exists()


def test_what_only_a_run_knows_stays_as_it_is_written_and_no_secret_is_read(monkeypatch):
    monkeypatch.setenv("PW", "hunter22")
    assert "hunter22" not in render()
    mail = json.loads(render("--json"))["steps"]["tell"]["email"]
    assert mail["subject"] == "{{ file.name | default('none') }} on {{ ds }}"
    assert mail["body"] == "For {{ params.who | default('you') }}"
    assert mail["attachments"][0]["sheets"]["One"]["query"] == "SELECT 7 AS n"
    assert "For Ops" in render("--param", "who=Ops")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--step", "sale"], "sales"),
        (["--date", "March"], "is not a date"),
        (["--param", "nope=1"], "Unknown parameter"),
        (["--var", "nope=1"], "no variable"),
        (["--var", 'days="x"'], "Step sales: The template"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        render(*arguments)
