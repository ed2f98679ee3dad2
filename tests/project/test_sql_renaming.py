"""In these statements a § marks each dataset. Every other `raw` has to stay as it is."""

import re

import pytest

from headrace.manifest.renames import Renames
from headrace.manifest.templates import render
from headrace.project.sql_names import names_read
from headrace.project.sql_renaming import renamed_statement, renamed_template
from tests.analysis.test_reads import READS

ALL = {"*": "stg_*"}
STATEMENTS = [
    "SELECT * FROM §raw.t JOIN `§raw.u` USING (id), `§raw`.`v` x, §raw.`w`, §raw . z",
    "SELECT 'raw.t', \"FROM raw.t\", r'''\nFROM raw.t''', b'raw.t' FROM §raw.t -- FROM raw.t",
    "/* FROM raw.t */ SELECT 'it\\'s FROM raw.t', 'é😀' FROM §raw.t # JOIN raw.u\r\n, §raw.v",
    "SELECT raw.id, raw.a.b FROM §raw.t AS raw, raw.items JOIN raw.more WHERE raw.id > 0",
    "WITH raw AS (SELECT * FROM §raw.t) SELECT raw.x FROM raw ORDER BY raw.x, raw.y",
    "SELECT * FROM §a.t JOIN §b.u ON raw > 0 JOIN §raw.v ON t.x = v.x",
    "SELECT EXTRACT(DAY FROM raw.d), a IS DISTINCT FROM raw.b FROM (SELECT 1) raw",
    "SELECT `§raw.t`.id, t.id FROM `§raw.t`",
    "SELECT * FROM other.raw.t, `my-p.raw.t`, my-p.raw.t, `my-p`.raw.t, _SESSION.t",
    "SELECT * FROM `§raw.events_*`, §raw.e_*, `§raw.t$20260301`, §raw.2024_t",
    "SELECT * FROM §raw.INFORMATION_SCHEMA.COLUMNS WHERE table_schema = 'raw'",
    "SELECT * FROM `region-us`.INFORMATION_SCHEMA.JOBS, raw.INFORMATION_SCHEMA.SCHEMATA",
    "SELECT §raw.f(x), SAFE.§raw.g(x), `§raw.h`(x), SAFE.LOG(x), NET.HOST(x) FROM §raw.tvf(1)",
    "SELECT * FROM ML.PREDICT(MODEL §raw.m, TABLE §raw.t)",
    "FROM §raw.t |> JOIN §raw.u USING (x) |> SELECT t.x",
    "INSERT §raw.t (x) VALUES (1); insert into §raw.t SELECT 1; TRUNCATE TABLE §raw.t",
    "UPDATE §raw.t raw SET raw.x = 1 FROM §a.s WHERE TRUE; DELETE FROM §raw.t WHERE TRUE",
    "DELETE §raw.t WHERE EXISTS (SELECT 1 FROM t.items); DELETE §a.t AS o WHERE (FROM o.l)",
    """MERGE INTO §raw.t T USING §raw.s S ON T.x = S.x
    WHEN MATCHED AND EXISTS (SELECT 1 FROM T.items) THEN UPDATE SET T.a = S.a
    WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED THEN INSERT (a) VALUES (S.a)""",
    "CREATE OR REPLACE TABLE §raw.t (x INT64 REFERENCES §raw.u (x) NOT ENFORCED)",
    "CREATE TABLE IF NOT EXISTS §raw.t LIKE §raw.u; CREATE SNAPSHOT TABLE §raw.s CLONE §raw.t",
    "CREATE VIEW §raw.v AS SELECT 1; DROP MATERIALIZED VIEW IF EXISTS §raw.v; ALTER VIEW §raw.v",
    "CREATE TABLE FUNCTION §raw.f() AS SELECT 1; DROP PROCEDURE §raw.p; CALL §raw.p()",
    "CREATE SCHEMA IF NOT EXISTS §raw; DROP SCHEMA `§raw` CASCADE; CREATE SCHEMA other.raw",
    "CREATE SEARCH INDEX IF NOT EXISTS i ON §raw.t (x); DROP ALL ROW ACCESS POLICIES ON §raw.t",
    "GRANT `roles/x` ON TABLE §raw.t TO 'user:raw.t'; GRANT `roles/x` ON SCHEMA §raw TO 'a'",
    "LOAD DATA OVERWRITE §raw.t FROM FILES (uris = ['gs://raw.t/raw.csv'])",
    "EXECUTE IMMEDIATE \"INSERT §raw.t SELECT 'FROM raw.t' FROM §raw.u\" USING raw.x",
    "BEGIN FOR raw IN (SELECT * FROM §raw.t) DO SELECT raw.x; END FOR; END",
]
TEMPLATES = [
    "SELECT '{{ ds }} raw.t' FROM §raw.t_{{ macros.ds_add(ds, 1) }}, `§raw.{{ vars.name }}`",
    "SELECT 1 {# FROM raw.t, it's #} FROM §raw.t {{ vars.name }}",
    "INSERT {% if ds > '2030' %}§raw.t{% elif ds %}§raw.u{% else %}§a.v{% endif %} SELECT 1",
    "{% for n in [1, 2] %}SELECT * FROM §raw.t_{{ n }} UNION ALL {% endfor %} SELECT 1",
]
VARIABLES = {"name": "t", "dataset": "raw", "table": "raw.t", "project": "p", "all": ["a", "b"]}


@pytest.mark.parametrize("marked", STATEMENTS + TEMPLATES)
def test_every_dataset_is_renamed_and_nothing_else_changes(marked):
    assert renamed_template(marked.replace("§", ""), ALL, VARIABLES) == marked.replace("§", "stg_")


@pytest.mark.parametrize("sql", READS)
def test_what_is_read_after_renaming_is_what_was_read_before_under_its_new_name(sql):
    expected = {f"stg_{name}" if name.count(".") == 1 else name for name in READS[sql].split()}
    assert names_read(renamed_template(sql, ALL, {})) == expected


@pytest.mark.parametrize(
    ("template", "sql"),
    [
        ("FROM {{ vars.dataset }}.t", "FROM stg_raw.t"),
        ("FROM `{{ vars.table }}` JOIN {{ vars.name }}", "FROM `stg_raw.t` JOIN t"),
        ("INSERT {{ vars.table }} FROM {{ vars.project }}.raw.t", "INSERT stg_raw.t FROM p.raw.t"),
        ("FROM raw_{{ vars.name }}.t_{{ vars.name }}", "FROM stg_raw_t.t_t"),
        ("{% for d in vars.all %}FROM {{ d }}.t;{% endfor %}", "FROM stg_a.t;FROM stg_b.t;"),
    ],
)
def test_a_dataset_that_a_template_gives_is_renamed_as_it_is_filled_in(template, sql):
    # The values of a run may be other than those with which it was compiled.
    compiled = renamed_template(template, ALL, VARIABLES | {"dataset": "other"})
    assert render(compiled, {"vars": VARIABLES}) == sql


def test_a_table_inside_a_variable_of_sql_is_refused_rather_than_left_as_it_is():
    with pytest.raises(ValueError, match=r"puts raw\.t into the SQL"):
        renamed_template("SELECT {{ vars.n }}", ALL, {"n": "(SELECT 1 FROM raw.t)"})


def test_listed_names_come_before_the_pattern_and_are_renamed_once():
    datasets = {"a": "b", "b": "a", "crm": "crm", "my-p.a": "my-p.c", "d": "my-q.d", "*": "*_x"}
    sql = "FROM a.t, b.t, crm.t, my-p.a.t, `my-p.a.t`, d.t, `d.t`, e.t, A.t"
    assert renamed_template(sql, datasets, {}) == (
        "FROM b.t, a.t, crm.t, `my-p.c`.t, `my-p.c.t`, `my-q.d`.t, `my-q.d.t`, e_x.t, A_x.t"
    )


def test_a_typed_query_may_have_either_name():
    renames = Renames(datasets={"crm": "people", **ALL})
    sql = "FROM raw.t, stg_raw.t, crm.t, people.t"
    assert re.findall(r"\w+(?=\.)", renamed_statement(sql, renames)) == [
        *("stg_raw", "stg_raw", "people", "people")
    ]
