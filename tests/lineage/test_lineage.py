import json
import re

import pytest

from headrace.core.errors import UsageError
from headrace.lineage.drawing import mermaid, trees
from headrace.lineage.graph import Graph
from headrace.lineage.tables import lineage_of
from headrace.project.folder import Project
from tests.harness.files import REPOSITORY, write_files

SETTINGS = """
name: shop
vars: {source: crm, regions: [eu, us], live: false}
connections:
  mail: {type: smtp, host: localhost, from: a@example.com}
  chat: {type: slack, webhook: {secret: hook}}
  db: {type: postgres, host: localhost, database: d, user: u}
  air: {type: airflow, url: "http://localhost:1"}
"""


@pytest.fixture
def graph_of(tmp_path):
    def read(**pipelines):
        files = {f"pipelines/{name}.yaml": text for name, text in pipelines.items()}
        write_files(tmp_path, {"headrace.yaml": SETTINGS} | files)
        return Graph(Project(tmp_path).manifest())

    return read


def script(sql):
    return json.dumps({"steps": {"s": {"sql": {"query": sql}}}})


def names(nodes):
    return list(map(str, nodes))


def test_it_leads_from_a_service_through_files_and_pipelines_to_mail(graph_of):
    graph = graph_of(
        pull="""
        steps:
          get: {fetch: {url: "https://example.com/o?page=1", to: "landing/o/{{ ds }}.jsonl"}}
        """,
        orders="""
        trigger: {upload: {bucket: landing, match: "o/*.jsonl"}}
        steps:
          load: {load: {table: raw.orders}}
          sum:
            sql: {table: marts.sums, query: "WITH c AS (SELECT * FROM raw.orders o) FROM c, c.x"}
          out: {export: {table: marts.sums, to: "share/sums/{{ ds }}.csv"}}
        """,
        partner="""
        trigger: {upload: {bucket: share, match: "sums/{day}.csv"}}
        steps:
          load: {load: {table: partner.sums}}
          send:
            email:
              {connection: mail, to: b@example.com, subject: S,
               attachments: [{name: a.xlsx, sheets: {One: {table: partner.sums}}}]}
        """,
        other="""
        steps: {load: {load: {table: other.total, from: share/sums/total.csv}}}
        """,
    )
    first, last = lineage_of(graph, "raw.orders"), lineage_of(graph, "partner.sums")
    assert (first.upstream, first.downstream) == ([], ["marts.sums", "partner.sums"])
    assert (names(first.written_by), names(first.read_by)) == (["orders.load"], ["orders.sum"])
    assert names(first.destinations) == ["file share/sums/{{ ds }}.csv", "mail b@example.com"]
    assert (last.upstream, last.downstream) == (["marts.sums", "raw.orders"], [])
    assert "url https://example.com/o" in names(last.sources)
    assert first.unknown == last.unknown == []


UPSTREAM_OF_M_T = {
    "INSERT m.u SELECT * FROM r.b; INSERT m.t SELECT * FROM r.a": "r.a",
    "CREATE TEMP TABLE x AS FROM r.a; CREATE TEMP TABLE y AS FROM r.b; INSERT m.t FROM x": "r.a",
    "CREATE TEMP TABLE x (n INT64); INSERT INTO x FROM r.a; INSERT m.t FROM _SESSION.x": "r.a",
    "DECLARE n DEFAULT (SELECT MAX(n) FROM r.a); INSERT m.t SELECT n": "r.a",
    "ASSERT EXISTS (SELECT 1 FROM r.b); INSERT m.t SELECT 1": "",
    "FOR x IN (SELECT * FROM r.a) DO SELECT 1; INSERT m.t SELECT x.n; END FOR": "r.a",
    "CREATE VIEW m.v AS FROM r.a; CREATE OR REPLACE TABLE `m.t` AS FROM m.v": "m.v r.a",
    "MERGE m.t T USING r.a S ON T.n = S.n WHEN MATCHED THEN UPDATE SET T.x = S.x": "r.a",
    "CREATE TABLE FUNCTION m.f(n INT64) AS FROM r.a; INSERT m.t (n) FROM m.f(1)": "r.a",
    "EXECUTE IMMEDIATE 'INSERT m.t SELECT * FROM r.a'": "r.a",
    "CREATE TABLE m.new AS FROM r.a; ALTER TABLE m.new RENAME TO t": "m.new r.a",
    "INSERT m.t SELECT 'FROM r.b' FROM {{ vars.source }}.a -- JOIN r.c": "crm.a",
    "{% for r in vars.regions %}INSERT m.t FROM {{ r }}.a;{% endfor %}": "eu.a us.a",
    "INSERT m.t FROM {% if vars.live %}r.a{% else %}r.b{% endif %}": "r.b",
    "{% if ds < '2020' %}INSERT m.t FROM r.a;{% else %}INSERT m.t FROM r.b;{% endif %}": "r.a r.b",
    "{% set d = macros.ds_add(ds, 1) %}INSERT m.t FROM r.a_{{ d[:4] }}{{ ds_nodash }}": "r.a_*",
    "{% macro f(d) %}FROM r.a_{{ d }}{% endmacro %}INSERT m.t {{ f(ds_nodash) }}": "r.a_*",
    "INSERT r.a_1 FROM r.b; INSERT m.t FROM `r.a_*`": "r.a_* r.a_1 r.b",
}


@pytest.mark.parametrize("sql", UPSTREAM_OF_M_T)
def test_a_script_is_followed_statement_by_statement(graph_of, sql):
    assert lineage_of(graph_of(p=script(sql)), "m.t").upstream == UPSTREAM_OF_M_T[sql].split()


def test_each_item_and_each_replicated_table_has_its_own_lineage(graph_of):
    graph = graph_of(
        p="""
        steps:
          each:
            for_each: "{{ vars.regions }}"
            load: {from: "landing/{{ item }}/**/*.csv", table: "raw.t_{{ item }}"}
          copy: {replicate: {connection: db, dataset: raw, tables: [a, public.b]}}
          out: {export: {table: raw.a, to: "landing/eu/x/{{ ds }}.csv"}}
        """
    )
    assert graph.tables == ["raw.a", "raw.b", "raw.t_eu", "raw.t_us"]
    assert names(lineage_of(graph, "raw.b").sources) == ["database db.public.b"]
    assert lineage_of(graph, "raw.a").downstream == ["raw.t_eu"]


def test_a_name_that_only_a_run_knows_counts_as_all_that_it_could_be(graph_of):
    graph = graph_of(
        p="""
        trigger: {upload: {bucket: landing, match: "{kind}/*.csv"}}
        steps:
          load: {load: {table: "raw.t_{{ match.kind }}"}}
          a: {sql: {table: m.a, query: FROM raw.t_eu}}
          b: {sql: {table: m.b, query: FROM raw.other}}
        """
    )
    assert lineage_of(graph, "raw.t_*").downstream == ["m.a"]
    assert names(lineage_of(graph, "raw.t_us").written_by) == ["p.load"]
    assert names(lineage_of(graph, "m.a").sources) == ["file landing/{kind}/*.csv"]
    assert "raw.t_*" in lineage_of(graph, "m.a").unknown[0]
    assert lineage_of(graph, "m.b").unknown == []


def test_outputs_and_messages_carry_lineage(graph_of):
    graph = graph_of(
        p="""
        steps:
          top: {check: {query: SELECT MAX(n) AS n FROM raw.a}}
          post: {needs: top, slack: {connection: chat, text: "{{ steps.top.output.n }}"}}
          tell: {needs: top, publish: {topic: tops, data: {n: "{{ steps.top.output.n }}"}}}
        """,
        q="""
        trigger: {message: {topic: tops}}
        params: {n: {type: integer}}
        steps: {keep: {sql: {table: m.tops, query: SELECT @n AS n}}}
        """,
    )
    found = lineage_of(graph, "raw.a")
    assert found.downstream == ["m.tops"]
    assert names(found.destinations) == ["slack chat", "topic tops"]


def test_a_program_may_feed_the_tables_of_its_datasets_that_no_step_writes(graph_of):
    graph = graph_of(
        p="""
        steps:
          load: {load: {from: landing/a.csv, table: raw.a}}
          dbt: {command: {run: [dbt], image: dbt, datasets: [raw, marts]}}
          copy: {sql: {table: out.t, query: FROM marts.model}}
        """
    )
    found = lineage_of(graph, "raw.a")
    assert "out.t" in found.downstream
    assert names(found.written_by) == ["p.load"]
    assert found.unknown == ["p.dbt: The program may read and write any table of raw, marts."]


@pytest.mark.parametrize(
    "step",
    [
        "sql: {query: CALL a.p()}",
        "sql: {query: \"EXECUTE IMMEDIATE 'DROP TABLE a.' || @run_id\"}",
        "composer: {connection: air, dag: d}",
        "dataproc: {main: 'gs://code/job.py'}",
    ],
)
def test_a_step_that_may_touch_any_table_is_named(graph_of, step):
    graph = graph_of(p=script("INSERT m.t SELECT 1"), q=f"steps: {{s: {{{step}}}}}")
    [sentence] = lineage_of(graph, "m.t").unknown
    assert sentence.startswith("q.s: ")


def test_a_circle_and_a_long_chain_end(graph_of):
    graph = graph_of(
        p=script(";".join(f"INSERT m.t{(n + 1) % 1200} FROM m.t{n}" for n in range(1200)))
    )
    found = lineage_of(graph, "m.t0")
    assert len(found.upstream) == len(found.downstream) == 1199
    assert sum("see above" in line for line in trees(graph, found)) == 2


def test_an_unknown_table_is_refused_with_the_nearest(graph_of):
    with pytest.raises(UsageError, match=r"m\.orders"):
        lineage_of(graph_of(p=script("INSERT m.orders SELECT 1")), "m.order")


def test_in_mermaid_a_name_stays_text(graph_of):
    name = 'landing/a"]; click n1 <b>`x`|#1;\n%%.csv'
    graph = graph_of(end=json.dumps({"steps": {"s": {"load": {"from": name, "table": "a.b"}}}}))
    _, file, table, edge = mermaid(graph)
    label = re.fullmatch(r'  n1\[/"((?:[\w ./]|#\d+;)*)"/\]', file)[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == f"file {name}"
    assert (table, edge) == ('  n2[("a.b")]', '  n1 -->|"end.s"| n2')


@pytest.mark.parametrize(
    "file", sorted(REPOSITORY.glob("examples/*/headrace.yaml")), ids=lambda file: file.parent.name
)
def test_every_step_of_an_example_that_touches_data_is_drawn(file):
    manifest = Project(file.parent).manifest()
    drawing = re.sub(r"#95;", "_", "\n".join(mermaid(Graph(manifest))))
    for pipeline in manifest.pipelines.values():
        for step in pipeline.plan.steps:
            assert f'"{pipeline.name}.{step.name}"' in drawing


def test_the_command_prints_json(headrace):
    headrace.write({"headrace.yaml": "name: x", "pipelines/p.yaml": script("INSERT m.t FROM r.a")})
    assert json.loads(headrace("lineage", "m.t", "--json").stdout) == {
        "table": "m.t",
        "upstream": ["r.a"],
        "downstream": [],
        "written_by": [{"pipeline": "p", "step": "s", "kind": "sql"}],
        "read_by": [],
        "sources": [],
        "destinations": [],
        "unknown": [],
        "checks": [],
        "starts": [],
    }
