"""What the builder keeps, tries and says."""

import io
import re

import pytest
import xlsxwriter

from headrace.console.builder import drafts, messages
from headrace.local.web import local_console
from tests.console.conftest import Visitor

FORM = {"name": "a", "table": "raw.a", "bucket": "landing", "match": "*", "mode": "append"}


def sampled(console, content, name="a.csv"):
    return console.post("/build/file", file=(name, content)).request.full_path


def errors(page):
    return dict(re.findall(r'id="error-(\w+)" data-live>([^<]+)<', page.text))


def test_a_draft_and_its_sample_outlast_a_restart_until_they_are_saved(site, console):
    path = sampled(console, "id\n1\n")
    console.post(path, FORM | {"description": "typed"})
    console.post("/build/query", {"query": "SELECT 'typed'"})
    again = Visitor(local_console(site.workspace, site.app))
    assert all("typed" in again.get(each).text for each in (path, "/build/query"))
    assert "Go on with a.csv" in again.get("/build").words
    again.post(path, FORM | {"save": ""})
    assert "Go on with" not in again.get("/build").words
    assert "typed" not in again.post("/build/query", {"discard": ""}).text


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"type:n": "INT64"}, "max_rejected"),
        ({"mode": "merge", "keys": "gap"}, "max_rejected"),
        ({"unique": "id"}, "unique"),
        ({"not_null": "gap"}, "not_null"),
        ({"table": "a"}, "table"),
        ({"name": "1"}, "name"),
        ({"mode": "merge"}, "keys"),
        ({"header_row": "x"}, "header_row"),
        ({"timezone": "Mars"}, "timezone"),
        ({"max_rejected": "many"}, "max_rejected"),
    ],
)
def test_what_would_not_load_the_sample_is_not_valid_and_stands_at_its_field(console, typed, field):
    path = sampled(console, "id,n,gap\n1,2,a\n1,x,\n")
    assert "It is valid" in console.post(path, FORM).words
    page = console.post(path, FORM | typed | {"save": ""}, 400)
    assert list(errors(page)) == [field]
    assert "`" not in errors(page)[field]


def test_a_message_names_a_field_by_its_label_and_no_setting_that_the_form_lacks():
    said = "It is odd. Set read.date_format, or `keys`. Or give the column `formats`."
    assert messages.in_form_words(said, drafts.FIELDS["file"]) == (
        "It is odd. Set “Date format”, or “Keys”. "
        "This form has no field for that. You can set it in the saved file."
    )


def test_the_sample_s_conventions_settle_the_next_file(site, console):
    sample = "us;eu;amount\n03/25/2026;25/03/2026 10:00;12,5\n"
    console.post(sampled(console, sample), FORM | {"save": ""})
    run = site.upload("landing/b.csv", "us;eu;amount\n03/04/2026;03/04/2026 10:00;1,250\n")
    assert run.state == "succeeded", run.error
    assert site.tuples("SELECT us, DATE(eu), amount = 1.25 FROM raw.a") == [
        ("2026-03-04", "2026-04-03", True)
    ]


def test_sheets_are_a_list(console):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        for name in ("North", "South & co"):
            book.add_worksheet(name).write_column(0, 0, [name[:5], 1])
    path = sampled(console, data.getvalue(), "a.xlsx")
    assert '<option value="South &amp; co"' in console.get(path).text
    assert "south: INT64" in console.post(path, FORM | {"sheet": "South & co"}).words


def test_the_new_triggers_and_checks_are_offered(site, console):
    common = {"mode": "append", "not_null": "id", "window": "1m", "save": ""}
    for path, typed in (
        ("events", {"name": "a", "table": "raw.a", "topic": "clicks"}),
        ("events", {"name": "b", "table": "raw.b", "sender": "stripe", "secret": "hook"}),
        (
            "query",
            {"name": "c", "table": "raw.c", "query": "SELECT 1 id", "tables": "raw.a, raw.b"},
        ),
    ):
        console.post(f"/build/{path}", common | typed)
    a, b, c = (site.app.manifest().pipeline(name) for name in "abc")
    assert (a.triggers.is_batched, b.triggers.webhook.signature.provider) == (True, "stripe")
    assert c.triggers.tables.all == ("raw.a", "raw.b")
    assert c.plan.steps[0].settings["checks"] == [{"not_null": ["id"]}]
    asked = console.post("/build/query", {"name": "d", "table": "raw.d", "query": "SELECT 1 n"})
    assert "Still needed: Mode" in asked.words
