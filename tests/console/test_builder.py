import json
import re
import sys
import textwrap

import pytest
from flask import Flask, request
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.console.builder.tidy import as_yaml
from headrace.local.web import serving
from headrace.spec.document import Document
from tests.harness.files import REPOSITORY

SAMPLE = ("Orders 2026-03.csv", "Id,Zip,Amount\n1,007,1.50\n2,120,3\n")
FILE_FORM = {"name": "orders", "bucket": "landing", "match": "orders/*", "table": "raw.orders"}
MAIL = "name: test\nconnections: {mail: {type: smtp, host: localhost, from: a@example.com}}"


def dropped(console, sample=SAMPLE):
    page = console.post("/build/file", file=sample)
    return FILE_FORM | {"sample": re.search('name="sample" value="(.*?)"', page.text)[1]}


def saved(site, name):
    return (site.root / "pipelines" / f"{name}.yaml").read_text()


def test_a_sample_becomes_a_tidy_pipeline_that_loads_it(site, console):
    choices = {"mode": "merge", "keys": ["id"], "type:id": "STRING", "max_rejected": "5"}
    console.post("/build/file", dropped(console) | choices | {"save": ""})
    assert saved(site, "orders") == textwrap.dedent("""\
        trigger:
          upload:
            bucket: landing
            match: "orders/*"

        steps:
          load:
            load:
              table: raw.orders
              mode: merge
              keys: [id]
              max_rejected: 5
              columns:
                id: STRING
                zip: STRING
                amount: NUMERIC
        """)
    site.upload("landing/orders/a.csv", SAMPLE[1])
    assert site.tuples("SELECT id, zip FROM raw.orders ORDER BY id") == [("1", "007"), ("2", "120")]


def test_the_suggestions_for_a_sample_are_valid_and_nothing_is_written_before_saving(site, console):
    words = console.post("/build/file", file=SAMPLE).words
    assert 'match: "orders/*.csv"' in words
    assert "It is valid." in words
    assert not (site.root / "pipelines").exists()


@pytest.mark.parametrize(
    "case", ["csv_day_first_dates", "csv_preamble", "csv_utf16", "ndjson_awkward_nesting",
             "xlsx_title_and_blank_tail"],
)  # fmt: skip
def test_a_built_pipeline_loads_what_inference_alone_would(site, console, case):
    [path] = (REPOSITORY / "tests/files/cases" / case).glob("input.*")
    read = json.loads(path.with_name("case.json").read_text()).get("load", {}).get("read", {})
    console.post("/build/file", dropped(console, (path.name, path)) | read | {"save": ""})
    steps = {"load": {"load": {"table": "raw.plain", "read": read}}}
    site.pipeline("plain", json.dumps({"trigger": {"upload": {"bucket": "plain"}}, "steps": steps}))
    for folder in ("landing/orders", "plain"):
        assert site.upload(f"{folder}/{path.name}", path).state == "succeeded"
    columns = ", ".join(f"`{name}`" for name in site.types("raw.plain"))
    built, plain = (
        site.query(f"SELECT {columns} FROM raw.{table} ORDER BY _source_line")
        for table in ("orders", "plain")
    )
    assert built == plain


def test_a_sample_that_cannot_be_read_says_why_until_it_is_read_differently(console):
    form = dropped(console, ("a.csv", "name;price\nCafé;1,50\n".encode("cp1252")))
    assert "Set “Encoding”" in console.post("/build/file", form | {"save": ""}, 400).words
    words = console.post("/build/file", form | {"encoding": "cp1252", "decimal": ","}).words
    assert "Café 1.5" in words
    assert "It is valid." in words


@pytest.mark.parametrize("content", ["", "\n\n", "id,amount\n"])
def test_a_sample_without_rows_makes_no_pipeline(console, content):
    form = dropped(console, ("a.csv", content)) | {"save": ""}
    assert "has no good rows" in console.post("/build/file", form, 400).words


@pytest.mark.parametrize(
    ("file", "pattern"),
    [("Ventes Été.CSV", "ventes_ete/*.csv"), ("売上.csv.gz", "files/*.csv.gz"), ("a", "a/*")],
)
def test_a_name_is_suggested_for_a_sample_in_any_language(console, file, pattern):
    assert f'name="match" value="{pattern}"' in console.post("/build/file", file=(file, "a")).text


def test_a_sample_may_have_more_than_a_thousand_columns(console):
    form = dropped(console) | {f"type:c{number}": "" for number in range(1500)}
    page = console.client.post(
        "/build/file", data=form | {"token": console.token}, content_type="multipart/form-data"
    )
    assert "It is valid." in page.text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"mode": "merge"}, "needs “Keys”"),
        ({"table": "orders"}, " table: "),
        ({"table": ""}, "Still needed: Table"),
        ({"header_row": "first"}, "Header row: "),
        ({"name": "../headrace"}, "A name has"),
        ({"name": "/tmp/x"}, "A name has"),
        ({"name": "taken"}, "exists"),
        ({"name": "other"}, "has the same name"),
        ({"sample": "gone"}, "Choose it again"),
    ],
)
def test_a_draft_with_an_error_changes_no_file(site, console, change, reason):
    pipeline = "steps: {a: {sql: {query: SELECT 1}}}"
    site.write({"pipelines/taken.yaml": pipeline, "pipelines/other.yml": pipeline})

    def files():
        return {path: path.read_bytes() for path in site.root.parent.rglob("*.y*ml")}

    before, form = files(), dropped(console) | change | {"save": ""}
    assert reason in console.post("/build/file", form, 400).words
    assert files() == before


def test_a_query_gets_a_schedule_a_table_and_recipients(site, console):
    site.write({"headrace.yaml": MAIL})
    form = {"name": "sales", "query": "SELECT\r\n  @ds AS day", "schedule": "0 8 * * 1"}
    form |= {"to": "a@example.com; b@example.com"}
    form |= {"table": "out.sales", "mode": "replace"}
    words = console.post("/build/query", form).words
    assert "It gives day DATE" in words
    assert re.search(r"Next Mon [\d-]+ 08:00", words)
    console.post("/build/query", form | {"save": ""})
    assert "query: |\n        SELECT\n          @ds AS day\n" in saved(site, "sales")
    mail = site.app.manifest().pipeline("sales").plan.steps[1]
    assert (mail.needs, mail.settings["to"]) == (("query",), ["a@example.com", "b@example.com"])
    site.run("sales", day="2026-03-02", step="query")
    assert site.tuples("SELECT day FROM out.sales") == [("2026-03-02",)]


def test_checking_a_query_warns_of_its_faults_and_runs_nothing(site, console):
    site.pipeline("make", "steps: {a: {sql: {query: SELECT 1 AS n, table: out.kept}}}")
    site.run("make")
    for query in ("DELETE FROM out.kept WHERE true", "SELECT 1; DROP TABLE out.kept"):
        console.post("/build/query", {"name": "q", "query": query})
    assert site.tuples("SELECT n FROM out.kept") == [(1,)]
    page = console.post("/build/query", {"name": "q", "query": "SELECT nope FROM out.kept"})
    assert "It can be saved, but: The query does not run on this machine" in page.words


def test_a_service_a_script_and_a_table_become_a_pipeline_that_runs(site, console):
    service = Flask(__name__)
    service.get("/")(lambda: {"data": [{"n": 1}, {"n": 2}][request.args.get("at", type=int) :][:1]})
    script = """
        import json, sys
        rows = [str(json.loads(line)["n"] * 10) for line in open(sys.argv[1])]
        open(sys.argv[2], "w").write("\\n".join(["tens", *rows]))
        """
    with serving(service, 0) as url:
        form = {"name": "pull", "url": url, "records": "data", "table": "raw.tens"}
        form |= {"paging": "offset", "page_param": "at", "script": f"{sys.executable} tens.py"}
        assert "no file tens.py yet" in console.post("/build/service", form).words
        site.write({"tens.py": script})
        console.post("/build/service", form | {"save": ""})
        assert site.run("pull").error is None
    assert site.tuples("SELECT tens FROM raw.tens ORDER BY 1") == [(10,), (20,)]


@pytest.mark.parametrize("auth", ["bearer", "header", "query", "basic"])
@pytest.mark.parametrize("paging", ["next_link", "link_header", "cursor", "page"])
def test_every_choice_for_a_service_is_valid(console, auth, paging):
    form = {"name": "a", "url": "https://example.com", "table": "raw.a", "secret": "key"}
    form |= {"auth": auth, "auth_name": "k", "paging": paging, "page_path": "n", "page_param": "p"}
    form |= {"page_start": "0"}
    assert "It is valid." in console.post("/build/service", form).words
    bare = form | dict.fromkeys(("secret", "auth_name", "page_path", "page_param"), "")
    assert "Still needed: " in console.post("/build/service", bare).words


def test_numbered_pages_need_their_start_to_be_chosen(site, console):
    form = {"name": "a", "url": "https://example.com", "table": "raw.a", "save": ""}
    form |= {"paging": "page", "page_param": "p"}
    assert "Number of the first page." in console.post("/build/service", form, 400).words
    console.post("/build/service", form | {"page_start": "0"})
    assert "start: 0" in saved(site, "a")


def test_a_credential_in_a_draft_is_warned_of_and_masked_in_its_yaml(console):
    form = {"name": "a", "url": "https://example.com?token=t0ken4711", "table": "raw.a"}
    words = console.post("/build/service", form).words
    assert "seems to hold a credential" in words
    assert "token=[secret]" in words
    assert "t0ken4711" not in words


@settings(max_examples=150)
@given(st.text(st.sampled_from(" \n\t\r:#-'\"{}*|>%&0é\x85a")) | st.sampled_from(["no", "007"]))
def test_typed_text_stays_text_in_the_file(text):
    text = text.strip()
    steps = {"a": {"x": text}, "b": {"y": [text]}}
    written = Document(REPOSITORY, "", as_yaml({"description": text, "steps": steps})).data
    read = [written["description"], written["steps"]["a"]["x"], *written["steps"]["b"]["y"]]
    assert [each.removesuffix("\n") for each in read] == [text] * 3, json.dumps(written)
