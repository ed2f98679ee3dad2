import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from headrace.analysis.validation import sql_problems
from headrace.deploy.bundles import bundle
from headrace.handlers.app import FUNCTIONS
from headrace.project.folder import Project
from tests.harness.files import copy_example, write_files

EXAMPLES = sorted(
    path.parent for path in Path(__file__).parents[2].glob("examples/*/headrace.yaml")
)
PROJECT = """name: shop
vars: {regions: [eu, us], least: 5}
connections:
  mail: {type: smtp, host: localhost, from: a@example.com}
  crm: {type: postgres, host: localhost, database: crm, user: reader}
"""
COLUMNS = "columns: {id: INT64, day: DATE, amount: NUMERIC}"


@pytest.fixture
def warnings(analyzer, tmp_path):
    def of(files):
        write_files(tmp_path, {"headrace.yaml": PROJECT} | files)
        manifest = Project(tmp_path).manifest()
        return [str(problem) for problem in sql_problems(analyzer, tmp_path, manifest)]

    return of


def loading(*settings):
    return (
        "trigger: {upload: {bucket: landing, match: '{region}/*.csv'}}\n"
        f"steps: {{orders: {{load: {{table: raw.orders, {', '.join(settings)}}}}}}}"
    )


def checking(sql):
    return f"steps:\n  look:\n    check:\n      query: {sql}\n"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_no_example_gives_a_warning(analyzer, example):
    assert sql_problems(analyzer, example, Project(example).manifest()) == []


@pytest.mark.parametrize(
    ("settings", "sql", "named"),
    [
        ([COLUMNS], "SELECT amout FROM raw.orders", "Did you mean amount?"),
        ([COLUMNS, "new_columns: fail"], "SELECT amout FROM raw.orders", "amout"),
        ([COLUMNS, "new_columns: add"], "SELECT amout FROM raw.orders", None),
        ([COLUMNS, "new_columns: add"], "SELECT 1 FROM raw.orders WHERE id = '1'", "INT64, STRING"),
        (["columns: {shop: {type: STRING, value: a}}"], "SELECT amout FROM raw.orders", None),
        (["mode: append"], "SELECT amout FROM raw.orders WHERE id = '1'", None),
        (["mode: append"], "SELECT _source_line = '1' FROM raw.orders", "INT64, STRING"),
        (
            [COLUMNS],
            "SELECT _source_uri, _uploaded_at, _run_id FROM raw.orders",
            None,
        ),
        ([COLUMNS], "SELECT _is_current FROM raw.orders", "_is_current"),
        (
            [COLUMNS, "mode: history, keys: id, order_by: day"],
            "SELECT _valid_from = day, _valid_to = day FROM raw.orders WHERE _is_current",
            None,
        ),
        (
            [COLUMNS, "mode: history, keys: id"],
            "SELECT _valid_to = day FROM raw.orders",
            "TIMESTAMP",
        ),
        (
            ["mode: history, keys: id, order_by: day"],
            "SELECT _valid_to = @ds FROM raw.orders",
            None,
        ),
        ([COLUMNS], "SELECT anything FROM raw.orders__log", None),
    ],
)
def test_a_load_tells_as_much_of_its_table_as_is_sure(warnings, settings, sql, named):
    found = warnings({"pipelines/in.yaml": loading(*settings), "pipelines/out.yaml": checking(sql)})
    assert [named in warning for warning in found] == ([True] if named else [])


def test_a_copy_has_the_columns_that_replicate_adds(warnings):
    copying = "{connection: crm, dataset: crm, tables: {people: {mode: delta, deletes: mark}}}"
    files = {
        "pipelines/in.yaml": f"steps: {{copy: {{replicate: {copying}}}}}",
        "pipelines/a.yaml": checking("SELECT name FROM crm.people WHERE _deleted_at IS NULL"),
        "pipelines/b.yaml": checking("SELECT _replicated_at > @ds FROM crm.people"),
    }
    [warning] = warnings(files)
    assert warning.startswith("pipelines/b.yaml:4:")
    assert "TIMESTAMP, DATE" in warning


def test_columns_are_followed_through_the_sql_of_several_pipelines(warnings):
    [warning] = warnings(
        {
            "pipelines/a.yaml": checking("SELECT totl FROM mart.view"),
            "pipelines/b.yaml": "steps: {s: {sql: {file: view.sql}}}",
            "view.sql": "CREATE VIEW mart.view AS SELECT * FROM mart.daily_{{ ds_nodash }}",
            "pipelines/c.yaml": "steps: {s: {sql: {table: 'mart.daily_{{ ds_nodash }}', "
            "query: SELECT SUM(amount) AS total FROM raw.orders}}}",
            "pipelines/d.yaml": loading(COLUMNS),
        }
    )
    assert warning == (
        "pipelines/a.yaml:4: warning: steps.look.check.query: "
        "Unrecognized name: totl; Did you mean total?"
    )


@pytest.mark.parametrize(
    "other",
    [
        "load: {table: raw.orders, from: landing/a.csv, columns: {note: STRING}}",
        "load: {table: raw.orders, from: landing/a.csv}",
        "load: {table: 'raw.{{ item }}', from: landing/a.csv}, for_each: [orders]",
        "sql: {table: raw.orders, query: SELECT 'a' AS note}",
        "sql: {table: raw.orders, query: SELECT * FROM other.unknown}",
        "sql: {query: ALTER TABLE raw.orders ADD COLUMN note STRING}",
        "sql: {query: CREATE TABLE IF NOT EXISTS raw.orders (note STRING)}",
        "sql: {query: UNDROP TABLE ?; ALTER TABLE raw.orders ADD COLUMN note STRING}",
    ],
)
def test_a_column_that_another_step_may_add_raises_no_alarm(warnings, other):
    files = {
        "pipelines/a.yaml": checking("SELECT note FROM raw.orders"),
        "pipelines/b.yaml": loading(COLUMNS),
    }
    assert len(warnings(files)) == 1
    assert warnings(files | {"pipelines/c.yaml": f"steps: {{s: {{{other}}}}}"}) == []


@pytest.mark.parametrize(
    ("condition", "named"),
    [
        ("day = @ds AND _uploaded_at < @ts AND _run_id = @run_id AND id = @n AND id = @item", None),
        ("_source_uri IN (@file_uri, @file_name, @region, @text) AND id IN UNNEST(@ids)", None),
        ("id = @least AND day = @earlier AND id = @earlier", None),
        ("day = @ts", "DATE, TIMESTAMP"),
        ("id = @region", "INT64, STRING"),
        ("day = @n", "DATE, INT64"),
        ("day = @item", "DATE, INT64"),
        ("day = @least", "DATE, INT64"),
        ("id = @text", "INT64, STRING"),
        ("idd = @earlier", "idd"),
        ("day = @earlier AND id = '1'", "INT64, STRING"),
    ],
)
def test_parameters_have_the_types_that_a_run_binds(warnings, condition, named):
    pipeline = f"""
trigger: {{upload: {{bucket: landing, match: "{{region}}/*.csv"}}}}
params: {{n: {{type: integer, default: 1}}}}
steps:
  orders: {{load: {{table: raw.orders, {COLUMNS}}}}}
  look:
    needs: [orders]
    for_each: [1, 2]
    check:
      query: SELECT 1 FROM raw.orders WHERE {condition}
      parameters:
        ids: [1, 2]
        least: "{{{{ vars.least }}}}"
        earlier: "{{{{ steps.orders.output.rows }}}}"
        text: "run {{{{ run_id }}}}"
"""
    found = warnings({"pipelines/p.yaml": pipeline})
    assert [named in warning for warning in found] == ([True] if named else [])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("sql", "line"),
    [
        ("-- é\n\nSELECT id,\n\tamout\nFROM raw.orders\n", 4),
        ("SELECT 1;\nSELECT id\nFROM raw.orders WHERE\n\n\n", 3),
        ("DECLARE n DEFAULT (\n  SELECT amout FROM raw.orders);\n", 2),
        (
            "SELECT\n{% for r in vars.regions %}\n'{{ r }}',\n\n{% endfor %}\nnope",
            6,
        ),
        ("SELECT\n{% for r in vars.regions -%}\n\n  amout,\n{%- endfor %} FROM raw.orders", 4),
        ("{# a\nb #}{% if false %}\namout\n{% endif %}SELECT\n{{ '1,\\n\\n' }}\nnope", 6),
        ("{% set c %}\n1\n{% endset %}\nSELECT {{ c | int }},\n{{ 'nope' }},\n2", 5),
        ("{% macro m() %}\nnope\n{% endmacro %}\nSELECT\n{{ m() | trim }}", 5),
    ],
)
def test_a_finding_names_the_line_of_the_sql_file_as_it_is_written(warnings, sql, line, line_end):
    [warning] = warnings(
        {
            "pipelines/in.yaml": loading(COLUMNS),
            "pipelines/out.yaml": "steps:\n  s:\n    sql:\n      file: sql/q.sql\n",
            "sql/q.sql": ("\ufeff" + sql.replace("\n", line_end)).encode(),
        }
    )
    assert warning.startswith(
        f"pipelines/out.yaml:4: warning: steps.s.sql.file: sql/q.sql line {line}: "
    )


@pytest.mark.parametrize("style", ["|", "> # nope", "", '"'])
def test_a_finding_in_inline_sql_names_its_line_in_the_pipeline(warnings, style):
    pipeline = f"""steps:
  mail:
    email:
      connection: mail
      to: b@example.com
      subject: Report
      attachments:
        - name: a.xlsx
          sheets:
            One:
              query: {style}
                SELECT 'nope', '{{{{ ds }}}}',

                  nope,
                  2{style if style == '"' else ""}
"""
    assert warnings({"pipelines/p.yaml": pipeline}) == [
        "pipelines/p.yaml:14: warning: steps.mail.email.attachments.0.sheets.One.query: "
        "Unrecognized name: nope."
    ]


def writing(query, *settings):
    lines = ["table: mart.t", f"query: {query}", *settings]
    return "steps:\n  s:\n    sql:\n" + "".join(f"      {line}\n" for line in lines)


MERGE = ("mode: merge", "keys: id")
FUNCTION = "CREATE TEMP FUNCTION f(x INT64) AS ([x]);"


@pytest.mark.parametrize(
    ("step", "start"),
    [
        (
            ["SELECT id, [1] AS v FROM raw.orders", *MERGE, "order_by:", "  - V"],
            "8: steps.s.sql.order_by: V is ARRAY",
        ),
        (
            [f"{FUNCTION} SELECT 1 AS id, f(1) AS v", *MERGE, "order_by: v"],
            "8: steps.s.sql.order_by: v is ARRAY",
        ),
        (["SELECT 1.5 AS id", *MERGE], "7: steps.s.sql.keys: id is FLOAT64"),
        (["SELECT CURRENT_TIME() AS c", "cluster_by: c"], "6: steps.s.sql.cluster_by: c is TIME"),
        (
            ["SELECT *, b'a' AS c FROM raw.open", "cluster_by: c"],
            "6: steps.s.sql.cluster_by: c is BYTES",
        ),
        (["SELECT * FROM raw.orders", "partition_by: id"], "6: steps.s.sql.partition_by: "),
        (["SELECT day FROM raw.orders", *MERGE], '7: warning: steps.s.sql.keys: keys names "id"'),
        (["SELECT id, id + 1 FROM raw.orders"], "5: warning: steps.s.sql.query: Column 2 of"),
        (["SELECT *, 1 AS ID FROM raw.orders"], "5: warning: steps.s.sql.query: The query gives"),
        (["DELETE other.unknown WHERE TRUE"], "4: warning: steps.s.sql.table: "),
        (["SELECT 1 AS a; SELECT 2 AS a"], "4: warning: steps.s.sql.table: "),
        (["BEGIN SELECT 1 AS a; END"], "4: warning: steps.s.sql.table: "),
        (["SELEC 1", *MERGE], "5: warning: steps.s.sql.query: Syntax error"),
        (["(SELECT * FROM raw.orders);", *MERGE, "partition_by: day", "cluster_by: amount"], None),
        (["SELECT * FROM raw.open", *MERGE], None),
        (["SELECT * FROM raw.open JOIN raw.open b USING (_run_id, _source_uri)"], None),
        (["SELECT * FROM other.unknown", *MERGE], None),
        (["SELECT AS STRUCT 1 AS id", *MERGE], None),
        (["SELECT @p AS d", "partition_by: d", "parameters: {p: '{{ run_id | length }}'}"], None),
        (["SELECT nope AS id FROM mart.t", *MERGE], None),
    ],
)
def test_a_result_that_a_run_would_not_write_is_reported_at_its_setting(warnings, step, start):
    found = warnings(
        {
            "pipelines/in.yaml": loading(COLUMNS),
            "pipelines/open.yaml": "steps: {s: {load: {table: raw.open, from: landing/a.csv}}}",
            "pipelines/p.yaml": writing(*step),
        }
    )
    expected = [f"pipelines/p.yaml:{start}"] if start else []
    assert [problem[: len("".join(expected)) or None] for problem in found] == expected


def test_a_type_that_bigquery_refuses_for_a_setting_fails_without_strict(analyzer, headrace):
    pipeline = writing("SELECT b'a' AS c", "cluster_by: c", *MERGE)
    write_files(headrace.root, {"headrace.yaml": "name: shop", "pipelines/p.yaml": pipeline})
    result = headrace("validate", status=2)
    assert "p.yaml:6: steps.s.sql.cluster_by: c is BYTES" in result.stdout
    assert "p.yaml:8: warning: " in result.stdout
    assert "1 error" in result.stderr


def test_a_finding_is_a_warning_and_with_strict_an_error(analyzer, headrace):
    copy_example("shop", headrace.root)
    sql = headrace.root / "sql/daily_sales.sql"
    sql.write_text(sql.read_text().replace("status", "staus"))
    finding = "steps.daily_sales.sql.file: sql/daily_sales.sql line 3: Unrecognized name: staus"
    lenient, strict = headrace("validate"), headrace("validate", "--strict", status=2)
    assert f": warning: {finding}" in lenient.stdout
    assert "is valid" in lenient.stdout
    assert "Compiling" not in lenient.stderr
    assert finding in strict.stdout
    assert "warning" not in strict.stdout
    assert "1 error" in strict.stderr


def test_without_the_extra_validate_says_so_and_strict_fails(tmp_path):
    copy_example("shop", tmp_path)
    without = "import sys; sys.modules['zetasql'] = None; import headrace.cli.main as m; m.main()"

    def validate(*flags):
        command = [sys.executable, "-c", without, "validate", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    lenient, strict = validate(), validate("--strict")
    assert (lenient.returncode, strict.returncode) == (0, 2)
    [notice, verdict] = lenient.stdout.splitlines()
    assert notice.startswith("SQL was not checked")
    assert "is valid" in verdict
    assert "SQL was not checked" in strict.stderr


def test_no_other_command_loads_the_analyzer():
    script = "import sys, headrace.cli.main, headrace.deploy.build; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"zetasql", "wasmtime"} & {*loaded}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_bundle_holds_the_analyzer(tmp_path, function):
    copy_example("shop", tmp_path)
    archive = zipfile.ZipFile(io.BytesIO(bundle(function, Project(tmp_path).manifest())))
    assert not [name for name in archive.namelist() if "/analysis/" in name]
    pins = {line.partition("==")[0] for line in archive.read("requirements.txt").decode().split()}
    assert not pins & {"zetasql", "wasmtime", "sqlglot"}


def test_the_first_start_says_that_it_compiles(headrace, tmp_path):
    copy_example("shop", headrace.root)
    (tmp_path / "cache").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "headrace", "validate"],
        cwd=headrace.root,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
    ) as first:
        notice = first.stderr.readline()
        first.kill()
    assert notice.startswith("Compiling the SQL analyzer")
    assert str(tmp_path / "cache") in notice
